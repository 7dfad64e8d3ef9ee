package apply

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// No cause is looked for in a workload that becomes ready within firstDiagnosis.
	firstDiagnosis = 3 * time.Second
	lastDiagnosis  = time.Minute
)

// diagnosis is the search, among the pods of a workload that is not ready, for the
// cause. The workload's own status only counts them, and no watch covers them.
type diagnosis struct {
	selector string
	cause    string
	looks    int
	next     time.Time
}

// newDiagnosis returns nil unless the object runs pods.
func newDiagnosis(t *task, content map[string]any, now time.Time) *diagnosis {
	if !health.RunsPods(t.ID.GroupKind()) {
		return nil
	}
	d := &diagnosis{selector: podSelector(content)}
	if d.selector == "" {
		return nil
	}
	if t.wrote {
		d.next = now.Add(firstDiagnosis)
	}
	return d
}

// diagnose adds the cause to the outcome of each workload that is not ready.
func (w *podWatcher) diagnose(ctx context.Context, tasks []*task) {
	var unready []*task
	for _, t := range tasks {
		unhealthy := t.outcome.reason == v1alpha1.ReasonNotReady || t.outcome.reason == v1alpha1.ReasonUnhealthy
		if unhealthy && t.memory.examined.diagnosis != nil {
			unready = append(unready, t)
		}
	}
	w.each(unready, func(t *task) {
		d := t.memory.examined.diagnosis
		// Pods that are settling look well, even between two crashes, so the cause that is known stays.
		if t.memory.examined.settling == nil {
			if !w.now().Before(d.next) {
				w.findCause(ctx, t, d)
			}
			t.outcome.retryBy(d.next)
		}
		if d.cause != "" {
			t.outcome.message += "; " + d.cause
		}
	})
}

// findCause reads the workload's pods. If it may not, the cause stays unknown.
func (w *podWatcher) findCause(ctx context.Context, t *task, d *diagnosis) {
	d.next = w.now().Add(doubled(firstDiagnosis, d.looks, lastDiagnosis))
	d.looks++
	pods, err := t.ownPods(ctx, d.selector)
	if err != nil {
		return
	}
	d.cause = ""
	for _, p := range pods {
		d.cause = max(d.cause, health.ExplainPod(p.content, t.want.Confidential().Quotable()))
	}
	if t.ID.GroupKind() != manifest.StatefulSet {
		return
	}
	if stuck := w.deleteStuckPod(ctx, t, pods); stuck != "" {
		d.cause = stuck
	}
}
