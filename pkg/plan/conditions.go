package plan

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// conclude sets the conditions. Exactly one of Ready, Reconciling and Stalled is true.
func (d *decision) conclude() {
	status := &d.plan.Status
	verdict, why := d.verdict()
	status.Conditions = slices.Clone(d.stored.Conditions)
	set := func(conditionType string, holds bool, why Problem) {
		condition := metav1.Condition{
			Type: conditionType, Status: metav1.ConditionFalse, Reason: why.Reason, Message: why.Message,
			ObservedGeneration: d.Bundle.Generation, LastTransitionTime: metav1.NewTime(d.Now).Rfc3339Copy(),
		}
		if holds {
			condition.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	}

	summary := status.Summary
	applied := summary.Placed > 0 && summary.Applied == summary.Placed
	appliedWhy := Problem{why.Reason, fmt.Sprintf("revision %d is applied in %d of %d members", status.Revision, summary.Applied, summary.Placed)}
	if applied {
		appliedWhy.Reason = v1alpha1.ReasonSucceeded
	}
	set(v1alpha1.ConditionApplied, applied, appliedWhy)
	set(v1alpha1.ConditionReady, verdict == v1alpha1.ConditionReady, why)
	for _, conditionType := range []string{v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled} {
		if verdict == conditionType {
			set(conditionType, true, why)
		} else {
			set(conditionType, false, Problem{Reason: why.Reason})
		}
	}
}

// verdict returns the condition that holds, and why.
func (d *decision) verdict() (string, Problem) {
	if d.deleting() {
		return d.deletionVerdict()
	}
	summary, rollout := d.plan.Status.Summary, d.plan.Status.Rollout
	rolling := rollout != nil && rollout.Phase != v1alpha1.RolloutComplete
	// A member that is on its way out and does not answer keeps nothing from running.
	concerned := slices.DeleteFunc(slices.Clone(d.seats), func(s *seat) bool { return !s.assignment.Placed && !s.Member.Ready })
	unfinished := slices.DeleteFunc(slices.Clone(concerned), func(s *seat) bool {
		return s.assignment.Placed && s.entry.State == v1alpha1.StateReady && s.entry.Revision == d.stored.Revision
	})
	switch {
	case len(d.plan.Problems) == 0 && len(unfinished) == 0 && summary.Placed > 0 && !rolling && !d.withheld:
		return v1alpha1.ConditionReady, Problem{v1alpha1.ReasonSucceeded, fmt.Sprintf("revision %d runs in %s", d.stored.Revision, members(summary.Placed))}
	case d.spec.Suspend:
		return v1alpha1.ConditionStalled, Problem{v1alpha1.ReasonSuspended, "spec.suspend is set, so nothing is written to members"}
	case len(d.plan.Problems) > 0:
		return v1alpha1.ConditionStalled, d.plan.Problems[0]
	}
	for _, s := range unfinished {
		// While a fix rolls out, what fails on an earlier revision is expected to.
		if needsAction(&s.entry) && (!rolling || s.entry.Revision == d.stored.Revision) {
			return v1alpha1.ConditionStalled, explain(s)
		}
	}
	switch {
	case rolling && rollout.Phase == v1alpha1.RolloutAwaitingApproval:
		return v1alpha1.ConditionReconciling, Problem{v1alpha1.ReasonAwaitingApproval, rollout.Message}
	case rolling:
		return v1alpha1.ConditionReconciling, Problem{v1alpha1.ReasonProgressing, rollout.Message}
	}
	why := Problem{v1alpha1.ReasonProgressing, fmt.Sprintf("revision %d runs in %d of %s", d.stored.Revision, summary.Ready, members(summary.Placed))}
	for _, s := range unfinished {
		if s.entry.Message != "" || s.waitingFor != "" && s.entry.Reason == v1alpha1.ReasonWaitingForDependency {
			detail := explain(s)
			return v1alpha1.ConditionReconciling, Problem{detail.Reason, why.Message + "; " + detail.Message}
		}
	}
	return v1alpha1.ConditionReconciling, why
}

func (d *decision) deletionVerdict() (string, Problem) {
	const waysOut = ". To go on without it, set spec.deletionPolicy to Orphan, or delete the MemberCluster"
	for _, s := range d.seats {
		switch s.entry.Reason {
		case v1alpha1.ReasonWithdrawing, v1alpha1.ReasonTerminating, v1alpha1.ReasonAwaitingHandover:
		case v1alpha1.ReasonSuspended:
			return v1alpha1.ConditionStalled, Problem{v1alpha1.ReasonDeletionBlocked,
				"the Bundle is suspended. Resume it to delete its objects, or set spec.deletionPolicy to Orphan to leave them"}
		default:
			return v1alpha1.ConditionStalled, Problem{v1alpha1.ReasonDeletionBlocked, explain(s).Message + waysOut}
		}
	}
	why := Problem{v1alpha1.ReasonWithdrawing, "leaving " + members(int32(len(d.seats)))}
	if i := slices.IndexFunc(d.seats, func(s *seat) bool { return s.entry.Message != "" }); i >= 0 {
		why.Message += "; " + explain(d.seats[i]).Message + waysOut
	}
	return v1alpha1.ConditionReconciling, why
}

// needsAction reports whether a member stays as it is until somebody does something.
func needsAction(entry *v1alpha1.ClusterStatus) bool {
	return slices.Contains([]v1alpha1.ClusterState{v1alpha1.StateFailed, v1alpha1.StateConflict, v1alpha1.StateDrifted}, entry.State) ||
		slices.Contains([]string{v1alpha1.ReasonMemberPaused, v1alpha1.ReasonHeld, v1alpha1.ReasonDeleteFailed}, entry.Reason)
}

func explain(s *seat) Problem {
	message := s.entry.Message
	if message == "" && s.waitingFor != "" {
		message = s.waitingFor + " is not Ready in this member"
	}
	return Problem{cmp.Or(s.entry.Reason, v1alpha1.ReasonProgressing), s.Member.Name + ": " + cmp.Or(message, string(s.entry.State))}
}

func members(count int32) string {
	if count == 1 {
		return "1 member"
	}
	return fmt.Sprintf("%d members", count)
}
