package bundle

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/metrics"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxEvents is how many Events one delivery or one status write gives rise to at most.
const maxEvents = 5

// Noted implements dispatch.Bundles.
func (c *Controller) Noted(owner manifest.Owner, member string, notes []delivery.Note) {
	bundle := c.catalog.bundle(owner)
	if bundle == nil {
		return
	}
	for _, note := range notes[:min(len(notes), maxEvents)] {
		note.Message = member + ": " + note.Message
		c.record(bundle, note)
	}
}

// announce tells in Events how a status that was just stored differs from the last.
func (c *Controller) announce(before, after *v1alpha1.Bundle) {
	notes := memberNews(&before.Status, &after.Status)
	for _, note := range notes[:min(len(notes), maxEvents)] {
		c.record(after, note)
	}
	if stalled := became(before, after, v1alpha1.ConditionStalled); stalled != nil && len(notes) == 0 {
		c.record(after, delivery.Note{Warning: true, Reason: stalled.Reason, Message: stalled.Message})
	}
	// In a burst, most of these are dropped: they would cost the host more than the Bundles did.
	if ready := became(before, after, v1alpha1.ConditionReady); ready != nil && c.goodNews.Allow() {
		c.record(after, delivery.Note{Reason: "Delivered", Message: ready.Message + ": " + plan.Some(after.Status.Inventory.Clusters)})
	}
}

// became returns a condition if it is true now, and was not or was for another reason.
func became(before, after *v1alpha1.Bundle, conditionType string) *metav1.Condition {
	was, is := meta.FindStatusCondition(before.Status.Conditions, conditionType), meta.FindStatusCondition(after.Status.Conditions, conditionType)
	if is == nil || is.Status != metav1.ConditionTrue || was != nil && was.Status == is.Status && was.Reason == is.Reason {
		return nil
	}
	return is
}

func memberNews(before, after *v1alpha1.BundleStatus) []delivery.Note {
	var notes []delivery.Note
	for i := range after.Clusters {
		is, was := &after.Clusters[i], plan.Entry(before, after.Clusters[i].Name)
		if was == nil {
			was = &v1alpha1.ClusterStatus{}
		}
		switch {
		case is.Placement != was.Placement && was.Placement != "" && is.Placement != v1alpha1.PlacementHeld:
			notes = append(notes, delivery.Note{
				Warning: is.Placement == v1alpha1.PlacementFailedOver, Reason: string(is.Placement),
				Message: fmt.Sprintf("%s: placement went from %s to %s", is.Name, was.Placement, is.Placement),
			})
		case troubled(is.State) && (is.State != was.State || is.Reason != was.Reason):
			notes = append(notes, delivery.Note{Warning: true, Reason: is.Reason, Message: fmt.Sprintf("%s is %s: %s", is.Name, is.State, is.Message)})
		}
	}
	return notes
}

func troubled(state v1alpha1.ClusterState) bool {
	return state == v1alpha1.StateFailed || state == v1alpha1.StateConflict || state == v1alpha1.StateDrifted || state == v1alpha1.StateUnknown
}

func (c *Controller) record(bundle *v1alpha1.Bundle, note delivery.Note) {
	eventType := corev1.EventTypeNormal
	if note.Warning {
		eventType = corev1.EventTypeWarning
	}
	c.Recorder.Event(typed(bundle), eventType, note.Reason, note.Message)
}

// count moves a Bundle in the gauges from one state to the next. Either may be nil.
func count(before, after *v1alpha1.Bundle) {
	states := map[v1alpha1.ClusterState]float64{}
	for i, bundle := range []*v1alpha1.Bundle{before, after} {
		if bundle == nil {
			continue
		}
		sign := float64(2*i - 1)
		metrics.Bundles.WithLabelValues(standing(bundle)).Add(sign)
		for j := range bundle.Status.Clusters {
			states[bundle.Status.Clusters[j].State] += sign
		}
	}
	for state, change := range states {
		metrics.Deliveries.WithLabelValues(string(state)).Add(change)
	}
}

func standing(bundle *v1alpha1.Bundle) string {
	switch {
	case bundle.Spec.Suspend:
		return "suspended"
	case meta.IsStatusConditionTrue(bundle.Status.Conditions, v1alpha1.ConditionStalled):
		return "stalled"
	case meta.IsStatusConditionTrue(bundle.Status.Conditions, v1alpha1.ConditionReady):
		return "ready"
	}
	return "reconciling"
}
