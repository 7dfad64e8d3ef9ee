package delivery

import (
	"context"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/health"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// The pods of a workload that becomes ready within firstDiagnosis are never read.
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
func newDiagnosis(t *task, content map[string]any) *diagnosis {
	if !health.RunsPods(t.ID.GroupKind()) {
		return nil
	}
	d := &diagnosis{selector: formatSelector(manifest.Map(content, "spec", "selector"))}
	if d.selector == "" {
		return nil
	}
	if t.wrote {
		d.next = time.Now().Add(firstDiagnosis)
	}
	return d
}

// diagnose adds the cause to the outcome of each workload that is not ready.
func (s *syncer) diagnose(ctx context.Context, tasks []*task) {
	var unready []*task
	for _, t := range tasks {
		if (t.outcome.reason == v1alpha1.ReasonNotReady || t.outcome.reason == v1alpha1.ReasonUnhealthy) && t.memory.examined.diagnosis != nil {
			unready = append(unready, t)
		}
	}
	s.each(unready, func(t *task) {
		d := t.memory.examined.diagnosis
		if !time.Now().Before(d.next) {
			d.look(ctx, t)
		}
		if t.outcome.retryAt = d.next; d.cause != "" {
			t.outcome.message += "; " + d.cause
		}
	})
}

// look reads pods with the rights of whoever delivers. If it may not, the cause stays unknown.
func (d *diagnosis) look(ctx context.Context, t *task) {
	d.next = time.Now().Add(doubled(firstDiagnosis, d.looks, lastDiagnosis))
	d.looks++
	pods, err := t.Pods(ctx, d.selector)
	if err != nil {
		return
	}
	d.cause = ""
	for _, pod := range pods {
		if content, err := pod.Content(); err == nil && !pod.Terminating {
			d.cause = max(d.cause, health.ExplainPod(content, t.want.Confidential().Quotable()))
		}
	}
}

// formatSelector returns "" unless it is given a label selector that selects something.
func formatSelector(fields map[string]any) string {
	var selector metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &selector) != nil {
		return ""
	}
	parsed, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return ""
	}
	return parsed.String()
}

// selectorOf returns the selector of a manifest, or "".
func selectorOf(body []byte) string {
	fields, _ := manifest.Decode([]byte(gjson.GetBytes(body, "spec.selector").Raw)) // Many kinds have none.
	return formatSelector(fields)
}
