package resolve

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/archives"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// fromSources returns what status has pinned for a revision of its sources.
// The error is a *plan.Wait while they are being read for the first time, and else a *plan.Problem.
func fromSources(bundle *v1alpha1.Bundle, revision int64, content *v1alpha1.Content) ([]v1alpha1.Artifact, error) {
	status := &bundle.Status
	artifacts, _, complete := artifact.FromSources(status.SourcePins, revision, content)
	switch {
	case complete:
		return artifacts, nil
	case revision != status.Revision:
		return nil, unavailable("status does not say what revision %d took from its sources; "+
			"the member is left as it is until it gets another", revision)
	case bundle.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete:
		return nil, unavailable("the restore has not come to the Bundle's sources yet")
	case bundle.DeletionTimestamp != nil:
		return nil, unavailable("the Bundle was deleted before its sources had been read")
	}
	for _, source := range status.Sources {
		if source.Failure != nil {
			return nil, unavailable("%s", source.Failure.Message)
		}
	}
	return nil, &plan.Wait{For: "its sources to be read"}
}

func unavailable(format string, arguments ...any) error {
	return &plan.Problem{Reason: v1alpha1.ReasonSourceUnavailable, Message: fmt.Sprintf(format, arguments...)}
}

// SourcePins returns those that a Bundle's status still needs. stored returns the numbers of its stored revisions.
func SourcePins(bundle *v1alpha1.Bundle, stored func(manifest.Owner) []int64) []v1alpha1.SourcePin {
	pins := bundle.Status.SourcePins
	isRestoring := bundle.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete
	if len(pins) == 0 || bundle.DeletionTimestamp != nil || isRestoring {
		return pins
	}
	// All revisions within the history limit count as stored, because the informer may not have seen them yet.
	from := bundle.Status.Revision - int64(ptr.Deref(bundle.Spec.RevisionHistoryLimit, 0))
	inUse := append(plan.RevisionsOf(bundle), bundle.Status.LastGoodRevision)
	return artifact.RetainSources(pins, from, stored(plan.OwnerOf(bundle)), inUse)
}

// Store keeps what was built from a source in the hub. A pin must follow soon, or it is collected.
func (r *Resolver) Store(ctx context.Context, data []byte) error { return r.collector.store(ctx, data) }

// OpenBuilt gives an artifact of a source its bytes or, if it is a chart, the way to them.
// The error is a *plan.Problem if the hub has lost them.
func (r *Resolver) OpenBuilt(
	ctx context.Context, owner manifest.Owner, a v1alpha1.Artifact,
) (template.Artifact, error) {
	opened := template.Artifact{Artifact: a}
	if a.Kind == v1alpha1.ArtifactChart {
		opened.Read = func(ctx context.Context) ([]byte, error) { return r.readBuilt(ctx, owner, a) }
		return opened, nil
	}
	var err error
	opened.Data, err = r.readBuilt(ctx, owner, a)
	if errors.Is(err, archives.ErrMissing) {
		return opened, unavailable("the hub has lost what was built for %s, "+
			"and its source does not yield that now", a.Name)
	}
	return opened, err
}

// readBuilt returns the bytes of an artifact. If the hub has lost them, and the source still yields the same,
// it stores them again.
func (r *Resolver) readBuilt(ctx context.Context, owner manifest.Owner, a v1alpha1.Artifact) ([]byte, error) {
	data, err := archives.Read(ctx, r.Parts, a.Digest, a.Bytes)
	if !errors.Is(err, archives.ErrMissing) {
		return data, err
	}
	data = r.Built(owner, a.Digest)
	if data == nil {
		return nil, err
	}
	return data, r.collector.store(ctx, data)
}
