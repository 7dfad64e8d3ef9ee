package bundle

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxEvents is how many Events one sync or one status write gives rise to at most.
const maxEvents = 5

// announceSync turns what a sync did in a member into Events.
func (c *Controller) announceSync(bundle *v1alpha1.Bundle, member string, events []assignment.Event) {
	for _, event := range events[:min(len(events), maxEvents)] {
		event.Message = member + ": " + event.Message
		c.record(bundle, event)
	}
}

// announce tells in Events how a status that was just stored differs from the last.
func (c *Controller) announce(before, after *v1alpha1.Bundle) {
	events := memberEvents(&before.Status, &after.Status)
	for _, event := range events[:min(len(events), maxEvents)] {
		c.record(after, event)
	}
	if stalled := became(before, after, v1alpha1.ConditionStalled); stalled != nil && len(events) == 0 {
		c.record(after, assignment.Event{Warning: true, Reason: stalled.Reason, Message: stalled.Message})
	}
	// In a burst, most of these are dropped: they would cost the host more than the Bundles did.
	if ready := became(before, after, v1alpha1.ConditionReady); ready != nil && c.readyEvents.Allow() {
		c.record(after, assignment.Event{
			Reason: "Delivered", Message: ready.Message + ": " + message.Some(after.Status.Inventory.Clusters),
		})
	}
}

// became returns a condition if it is true now, and was not or was for another reason.
func became(before, after *v1alpha1.Bundle, conditionType string) *metav1.Condition {
	was := meta.FindStatusCondition(before.Status.Conditions, conditionType)
	is := meta.FindStatusCondition(after.Status.Conditions, conditionType)
	if is == nil || is.Status != metav1.ConditionTrue ||
		was != nil && was.Status == is.Status && was.Reason == is.Reason {
		return nil
	}
	return is
}

func memberEvents(before, after *v1alpha1.BundleStatus) []assignment.Event {
	var events []assignment.Event
	for i := range after.Clusters {
		is, was := &after.Clusters[i], plan.Entry(before, after.Clusters[i].Name)
		if was == nil {
			was = &v1alpha1.ClusterStatus{}
		}
		switch {
		case is.Placement != was.Placement && was.Placement != "" && is.Placement != v1alpha1.PlacementHeld:
			events = append(events, assignment.Event{
				Warning: is.Placement == v1alpha1.PlacementFailedOver, Reason: string(is.Placement),
				Message: fmt.Sprintf("%s: placement went from %s to %s", is.Name, was.Placement, is.Placement),
			})
		case troubled(is.State) && (is.State != was.State || is.Reason != was.Reason):
			events = append(events, assignment.Event{
				Warning: true, Reason: is.Reason, Message: fmt.Sprintf("%s is %s: %s", is.Name, is.State, is.Message),
			})
		}
	}
	return events
}

func troubled(state v1alpha1.ClusterState) bool {
	return state == v1alpha1.StateFailed || state == v1alpha1.StateConflict ||
		state == v1alpha1.StateDrifted || state == v1alpha1.StateUnknown
}

func (c *Controller) record(bundle *v1alpha1.Bundle, event assignment.Event) {
	eventType := corev1.EventTypeNormal
	if event.Warning {
		eventType = corev1.EventTypeWarning
	}
	c.Recorder.Event(typed(bundle), eventType, event.Reason, event.Message)
}
