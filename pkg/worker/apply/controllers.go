package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// overruledRecheck is how often the member is asked whether it still has an autoscaler that a share wins over.
const overruledRecheck = time.Minute

// ignored returns the fields that are left to the member: by the Bundle, and because a controller keeps them.
func (t *task) ignored() []manifest.Ignored {
	if len(t.kept.Fields) == 0 {
		return t.want.Ignored
	}
	return slices.Concat(t.want.Ignored, t.kept.Fields)
}

// findKeptFields notes in the task what controllers keep of an object, which must have its body if it is Controlled.
func (s *syncer) findKeptFields(ctx context.Context, t *task, whole *member.Object) error {
	t.kept = drift.Kept{}
	if !whole.Controlled {
		return nil
	}
	content, err := s.contentOf(ctx, t, whole)
	if err != nil {
		return err
	}
	t.kept = drift.KeptByControllers(t.ID.GroupKind(), content)

	scaled := slices.DeleteFunc(drift.Scaled(content), func(field manifest.Ignored) bool { return !t.enforces(field.Path) })
	if len(scaled) == 0 {
		return nil
	}
	// A person scales through the same subresource, and that is drift unless the workload has an autoscaler.
	autoscaler, err := s.cluster.AutoscalerOf(ctx, t.ID)
	switch {
	case err != nil || autoscaler == "":
	case s.hasShare(t):
		t.memory.overruled = &overruled{autoscaler: autoscaler, next: time.Now().Add(overruledRecheck)}
	default:
		t.kept.Fields = append(t.kept.Fields, scaled...)
	}
	return err
}

// enforces reports whether the manifest sets a field that the Bundle does not ignore.
func (t *task) enforces(path manifest.Pointer) bool {
	ignored := slices.ContainsFunc(t.want.Ignored, func(field manifest.Ignored) bool { return slices.Equal(field.Path, path) })
	return !ignored && gjson.GetBytes(t.want.Body, strings.Join(path, ".")).Exists()
}

func (s *syncer) hasShare(t *task) bool {
	return slices.ContainsFunc(s.Divided().Shares, func(share v1alpha1.ReplicaShare) bool {
		return manifest.ID(share.ObjectReference) == t.want.ID
	})
}

// overruled is an autoscaler that has scaled a workload whose replicas are divided.
type overruled struct {
	autoscaler string
	// next is when to look whether it is still there.
	next time.Time
}

// overruledAutoscalers returns a finding for each of those. The workload runs as declared, so the finding is Ready.
func (s *syncer) overruledAutoscalers(ctx context.Context) []finding {
	var findings []finding
	for _, t := range s.tasks {
		if t.memory == nil || t.memory.overruled == nil {
			continue
		}
		o := t.memory.overruled
		if !time.Now().Before(o.next) {
			o.next = time.Now().Add(overruledRecheck)
			if autoscaler, err := s.cluster.AutoscalerOf(ctx, t.ID); err == nil {
				o.autoscaler = autoscaler
			}
		}
		if o.autoscaler == "" || !s.hasShare(t) || t.ignoresReplicas() {
			t.memory.overruled = nil
			continue
		}
		text := fmt.Sprintf("its share of the divided replicas wins over the autoscaler %s; list that in the Bundle, or delete it", o.autoscaler)
		if t.outcome.reason == v1alpha1.ReasonFieldsContested {
			t.outcome.message = text
			continue
		}
		findings = append(findings, finding{t.ID, outcome{
			state: v1alpha1.StateReady, reason: v1alpha1.ReasonAutoscalerOverruled, message: text, retryAt: o.next,
		}})
	}
	return findings
}

// ignoresReplicas reports whether the Bundle lists the workload's autoscaler beside its share.
func (t *task) ignoresReplicas() bool {
	return slices.ContainsFunc(t.want.Ignored, func(ignored manifest.Ignored) bool { return ignored.UnlessZero })
}
