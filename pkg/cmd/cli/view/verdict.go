package view

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Verdict is the state of a Bundle or a member in one word, and why.
type Verdict struct {
	Word    string
	Reason  string
	Message string
	Tone    Tone
}

// Why returns the reason and the message on one line.
func (v Verdict) Why() string { return oneLine(explained(v.Reason, v.Message)) }

// Holds reports whether a condition is true of the spec as it is now.
func Holds(b *v1alpha1.Bundle, conditionType string) bool {
	condition := meta.FindStatusCondition(b.Status.Conditions, conditionType)
	isTrue := condition != nil && condition.Status == metav1.ConditionTrue
	return isTrue && b.Status.ObservedGeneration >= b.Generation
}

// OfBundle sums up a Bundle.
func OfBundle(b *v1alpha1.Bundle) Verdict {
	from := func(word string, tone Tone, conditionType string) Verdict {
		verdict := Verdict{Word: word, Tone: tone}
		if condition := meta.FindStatusCondition(b.Status.Conditions, conditionType); condition != nil {
			verdict.Message = condition.Message
			if condition.Reason != word {
				verdict.Reason = condition.Reason
			}
		}
		return verdict
	}
	stalled := Holds(b, v1alpha1.ConditionStalled)
	switch {
	case b.DeletionTimestamp != nil && stalled:
		return from("Deleting", Bad, v1alpha1.ConditionStalled)
	case b.DeletionTimestamp != nil && Holds(b, v1alpha1.ConditionReconciling):
		return from("Deleting", Busy, v1alpha1.ConditionReconciling)
	case b.DeletionTimestamp != nil:
		return Verdict{Word: "Deleting", Tone: Busy}
	case b.Spec.Suspend:
		return Verdict{Word: "Suspended", Tone: Busy}
	case stalled:
		return from("Stalled", Bad, v1alpha1.ConditionStalled)
	case Holds(b, v1alpha1.ConditionReady):
		return Verdict{Word: "Ready", Tone: Good}
	case Waits(b):
		return from("Waiting", Busy, v1alpha1.ConditionReady)
	}
	return from("Progressing", Busy, v1alpha1.ConditionReady)
}

// MemberReady reports whether the member can be used with its spec as it is now.
func MemberReady(member *v1alpha1.MemberCluster) bool {
	condition := meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionReady)
	isTrue := condition != nil && condition.Status == metav1.ConditionTrue
	return isTrue && condition.ObservedGeneration >= member.Generation
}

// Writable reports whether the hub could write to the member when it last looked.
func Writable(member *v1alpha1.MemberCluster) bool {
	return meta.IsStatusConditionTrue(member.Status.Conditions, v1alpha1.ConditionReady) && !member.Spec.Paused
}

// OfMember sums up a member.
func OfMember(member *v1alpha1.MemberCluster) Verdict {
	condition := meta.FindStatusCondition(member.Status.Conditions, v1alpha1.ConditionReady)
	switch {
	case member.DeletionTimestamp != nil:
		return Verdict{Word: "Leaving", Tone: Busy}
	case condition == nil:
		return Verdict{Word: "Unknown", Tone: Busy, Message: "the server has not checked it yet"}
	case member.Spec.Maintenance && condition.Status != metav1.ConditionTrue:
		return Verdict{Word: "Maintenance", Tone: Busy, Reason: condition.Reason, Message: condition.Message}
	case condition.Status != metav1.ConditionTrue:
		return Verdict{Word: "NotReady", Tone: Bad, Reason: condition.Reason, Message: condition.Message}
	case member.Spec.Paused:
		return Verdict{Word: "Paused", Tone: Busy}
	case member.Spec.Maintenance:
		return Verdict{Word: "Maintenance", Tone: Busy}
	}
	return Verdict{Word: "Ready", Tone: Good}
}

// Held returns the members whose withdrawal waits for approval.
func Held(b *v1alpha1.Bundle) []string {
	var held []string
	for _, cluster := range b.Status.Clusters {
		if cluster.Placement == v1alpha1.PlacementHeld {
			held = append(held, cluster.Name)
		}
	}
	return held
}

// PrunesHeld reports whether maxPrunes holds deletions in some member.
func PrunesHeld(b *v1alpha1.Bundle) bool {
	return firstWithReason(b, v1alpha1.ReasonPrunesHeld) != nil
}

// firstWithReason returns a Bundle's status in the first member that has one of some reasons, or nil.
func firstWithReason(b *v1alpha1.Bundle, reasons ...string) *v1alpha1.ClusterStatus {
	for i := range b.Status.Clusters {
		if slices.Contains(reasons, b.Status.Clusters[i].Reason) {
			return &b.Status.Clusters[i]
		}
	}
	return nil
}

func stateCell(state v1alpha1.ClusterState) cell {
	switch state {
	case v1alpha1.StateReady:
		return cell{string(state), Good}
	case v1alpha1.StateConflict, v1alpha1.StateFailed, v1alpha1.StateUnknown:
		return cell{string(state), Bad}
	default:
		return cell{string(state), Busy}
	}
}
