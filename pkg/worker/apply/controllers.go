package apply

import (
	"context"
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

// keptFields finds the fields that autoscalers and well-known controllers keep, which Flotilla leaves to them.
type keptFields struct{ *scope }

// overruled is an autoscaler that has scaled a workload whose replicas are divided.
type overruled struct {
	autoscaler string
	// next is when to look whether it is still there.
	next time.Time
}

// ignored returns the fields that are left to the member: by the Bundle, and because a controller keeps them.
func (t *task) ignored() []manifest.Ignored {
	if len(t.kept.Fields) == 0 {
		return t.want.Ignored
	}
	return slices.Concat(t.want.Ignored, t.kept.Fields)
}

// find notes in the task what controllers keep of an object, which must have its body if it is Controlled.
func (k *keptFields) find(ctx context.Context, t *task, whole *member.Object) error {
	t.kept = drift.Kept{}
	if !whole.Controlled {
		return nil
	}
	content, err := k.contentOf(ctx, t, whole)
	if err != nil {
		return err
	}
	t.kept = drift.KeptByControllers(t.ID.GroupKind(), content)

	scaled := slices.DeleteFunc(drift.Scaled(content), func(field manifest.Ignored) bool {
		return !enforces(t.want, field.Path)
	})
	if len(scaled) == 0 {
		return nil
	}
	// A person scales through the same subresource, and that is drift unless the workload has an autoscaler.
	autoscaler, err := k.cluster.AutoscalerOf(ctx, t.ID)
	if err != nil || autoscaler == "" {
		return err
	}
	if k.hasShare(t) {
		t.memory.overruled = &overruled{autoscaler: autoscaler, next: k.now().Add(overruledRecheck)}
	} else {
		t.kept.Fields = append(t.kept.Fields, scaled...)
	}
	return nil
}

// enforces reports whether a manifest sets a field that the Bundle does not ignore.
func enforces(want *manifest.Object, path manifest.Pointer) bool {
	for _, ignored := range want.Ignored {
		if slices.Equal(ignored.Path, path) {
			return false
		}
	}
	return gjson.GetBytes(want.Body, strings.Join(path, ".")).Exists()
}

// hasShare reports whether the replicas of a workload are divided among members.
func (k *keptFields) hasShare(t *task) bool {
	return slices.ContainsFunc(k.Divided().Shares, func(share v1alpha1.ReplicaShare) bool {
		return manifest.ID(share.ObjectReference) == t.want.ID
	})
}

// overruledAutoscalers returns a finding for each workload whose share wins over an autoscaler.
// The workload runs as declared, so the finding is Ready.
func (k *keptFields) overruledAutoscalers(ctx context.Context, tasks []*task) []finding {
	var findings []finding
	for _, t := range tasks {
		if t.memory == nil || t.memory.overruled == nil {
			continue
		}
		o := t.memory.overruled
		if !k.now().Before(o.next) {
			o.next = k.now().Add(overruledRecheck)
			if autoscaler, err := k.cluster.AutoscalerOf(ctx, t.ID); err == nil {
				o.autoscaler = autoscaler
			}
		}
		if o.autoscaler == "" || !k.hasShare(t) || listsAutoscaler(t.want) {
			t.memory.overruled = nil
			continue
		}
		text := "its share of the divided replicas wins over the autoscaler " + o.autoscaler +
			"; list that in the Bundle, or delete it"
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

// listsAutoscaler reports whether the Bundle lists the workload's autoscaler beside its share.
func listsAutoscaler(workload *manifest.Object) bool {
	return slices.ContainsFunc(workload.Ignored, func(ignored manifest.Ignored) bool { return ignored.UnlessZero })
}
