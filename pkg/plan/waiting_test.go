package plan

import (
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAWaitingMemberThatStaysUnreadyStallsItsBundle(t *testing.T) {
	w := newWorld(t, 1)
	w.settle()
	w.change(0, asksForApproval)
	w.edit(deployment(1, "web:2"))
	w.settle()

	crashing := assignment.Result{State: v1alpha1.StateProgressing, Reason: v1alpha1.ReasonNotReady}
	w.step(&crashing)
	deadline := w.step(&crashing).Recheck
	w.expect(v1alpha1.ConditionReconciling, v1alpha1.ReasonNotReady)
	if wait := deadline.Sub(w.Now); wait <= 9*time.Minute || wait > 10*time.Minute {
		t.Fatalf("the next decision is in %s", wait)
	}
	w.Now = deadline
	w.step(&crashing)
	w.expect(v1alpha1.ConditionStalled, v1alpha1.ReasonProgressDeadlineExceeded)

	w.step(&ready)
	w.step(&ready)
	w.expect(v1alpha1.ConditionReconciling, v1alpha1.ReasonAwaitingMemberApproval)
}

func TestAHostValueThatWaitsDuringARolloutIsNoFault(t *testing.T) {
	w := newHostWorld(t, named("a", "one"))
	w.Bundle.Spec.Rollout = &v1alpha1.Rollout{}
	w.edit(deployment(12, "web:2"))
	w.step(&ready)
	w.approveGate("m0")
	w.step(nil)
	w.step(nil)
	w.host = named("a", "two")
	held := &assignment.Result{State: v1alpha1.StatePending, Reason: v1alpha1.ReasonHostValuesHeld}
	for range 3 {
		w.step(held)
	}
	if phase := w.Bundle.Status.Rollout.Phase; phase != v1alpha1.RolloutBlocked {
		t.Fatalf("the rollout is %s", phase)
	}
	w.expect(v1alpha1.ConditionReconciling, v1alpha1.ReasonAwaitingMemberApproval)
}
