package apply

import (
	"cmp"
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// sharedRecheck is for how long a shared CRD that no watch covers is taken to be there still.
const sharedRecheck = time.Minute

// sharing is what is remembered of a CRD that is left as it is, so that it is not read and compared at each sync.
type sharing struct {
	// hash is that of the manifest, and resourceVersion that of the CRD when it was last seen.
	hash, resourceVersion string
	seenAt                time.Time
	// changes are those that the manifest would make, if a dry run has found them.
	changes *[]v1alpha1.FieldChange
}

// isFresh reports whether the CRD was left as it is for this manifest a short while ago. s may be nil.
func (s *sharing) isFresh(t *task, now time.Time) bool {
	return s != nil && s.hash == t.want.Hash && now.Sub(s.seenAt) < sharedRecheck
}

// share leaves a CRD as it is, and tells of that when a change first brings it.
func (d *deliverer) share(t *task, live *member.Object, r ruling) outcome {
	isNews := t.memory.sharing == nil || t.memory.sharing.hash != t.want.Hash
	if isNews && !d.Routine {
		d.tell("SharedCRD", t.ID, r.Message)
	}
	t.memory.sharing = &sharing{
		hash: t.want.Hash, resourceVersion: live.ResourceVersion, seenAt: d.now(), changes: r.on.Facts.Changes,
	}
	return outcome{}
}

// markShared gives the Bundle's marks and a chart version to a CRD whose content it must not write.
func (d *deliverer) markShared(ctx context.Context, t *task, live *member.Object, r ruling) (outcome, error) {
	marks := d.writer.ownMarks(live.Hash, live.Adopted)
	if live.ChartVersion == "" {
		marks.chartVersion = cmp.Or(r.Known.ChartVersion, verdict.UnknownChart)
	}
	marked, err := d.writer.mark(ctx, t, live, marks)
	if err != nil {
		return outcome{}, err
	}
	return d.share(t, marked, r), nil
}

// changesToShared is changes for a shared CRD. A manifest that the member refuses differs, and is no failure.
func (j *judge) changesToShared(ctx context.Context, t *task, live *member.Object) ([]v1alpha1.FieldChange, error) {
	last := t.memory.sharing
	if last != nil && last.changes != nil && last.hash == t.want.Hash && last.resourceVersion == live.ResourceVersion {
		return *last.changes, nil
	}
	changes, err := j.changes(ctx, t, live)
	if refused(err) && !stale(err) {
		return []v1alpha1.FieldChange{{Path: "/spec"}}, nil
	}
	// The verdict needs only to know whether there are any, and a CRD can have thousands.
	return append([]v1alpha1.FieldChange(nil), changes[:min(len(changes), 1)]...), err
}

// withChartVersion returns a manifest as it is to be created. The annotation is no part of the hash, because a CRD
// that a new version of its chart leaves unchanged must not be written.
func withChartVersion(want *manifest.Object) *manifest.Object {
	if !want.SharedCRD() {
		return want
	}
	return want.Annotated(v1alpha1.AnnotationChartVersion, want.Origin.Version)
}
