package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var suspended = Problem{v1alpha1.ReasonSuspended, "spec.suspend is set, so nothing is written to members"}

// setConditions gives a status a new list of conditions. Of Ready, Reconciling and Stalled, only holds is true.
func setConditions(
	status *v1alpha1.BundleStatus, applied metav1.ConditionStatus, holds string, why Problem, now time.Time,
) {
	status.Conditions = slices.Clone(status.Conditions)
	set := func(conditionType string, value metav1.ConditionStatus, why Problem) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: conditionType, Status: value, Reason: why.Reason, Message: why.Message,
			ObservedGeneration: status.ObservedGeneration, LastTransitionTime: metav1.NewTime(now).Rfc3339Copy(),
		})
	}

	appliedWhy := Problem{
		why.Reason, fmt.Sprintf("revision %d is applied in %d of %d members", status.Revision,
			status.Summary.Applied, status.Summary.Placed),
	}
	if applied == metav1.ConditionTrue {
		appliedWhy.Reason = v1alpha1.ReasonSucceeded
	}
	set(v1alpha1.ConditionApplied, applied, appliedWhy)
	set(v1alpha1.ConditionReady, truth(holds == v1alpha1.ConditionReady), why)
	for _, conditionType := range []string{v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled} {
		if holds == conditionType {
			set(conditionType, metav1.ConditionTrue, why)
		} else {
			set(conditionType, metav1.ConditionFalse, Problem{Reason: why.Reason})
		}
	}
	setSourcesCondition(status, now)
}

func truth(value bool) metav1.ConditionStatus {
	if value {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

// condition returns the condition that holds, and why.
func (d *decision) condition(excused memberNames) (string, Problem) {
	if d.deleting() {
		return d.conditionWhileDeleting()
	}
	summary, rollout := d.plan.Status.Summary, d.plan.Status.Rollout
	rolling := rollout != nil && rollout.Phase != v1alpha1.RolloutComplete
	unfinished := slices.DeleteFunc(slices.Clone(d.members), func(m *memberPlan) bool {
		// A member that is on its way out and does not answer does not keep the Bundle from being Ready.
		return d.hasLatest(m) || excused.Has(m.Member.Name) || !m.assignment.Placed && !m.Member.Ready
	})
	switch {
	case len(d.plan.Problems) == 0 && len(unfinished) == 0 && summary.Placed > 0 && !rolling && !d.changesOnResume:
		text := fmt.Sprintf("revision %d runs in %s", d.stored.Revision, countMembers(summary.Ready))
		if len(excused) > 0 {
			text += "; in maintenance and not counted: " + message.Some(excused)
		}
		if i := slices.IndexFunc(d.members, hasRemark); i >= 0 {
			text += "; " + explain(d.members[i]).Message
		}
		return v1alpha1.ConditionReady, Problem{v1alpha1.ReasonSucceeded, text}
	case d.spec.Suspend:
		return v1alpha1.ConditionStalled, suspended
	case len(d.plan.Problems) > 0 && awaitsPromotion(d.plan.Problems[0].Reason):
		return v1alpha1.ConditionReconciling, d.plan.Problems[0]
	case len(d.plan.Problems) > 0:
		return v1alpha1.ConditionStalled, d.plan.Problems[0]
	}
	waits := rolling &&
		(rollout.Phase == v1alpha1.RolloutAwaitingApproval || rollout.Phase == v1alpha1.RolloutWaiting)
	for _, m := range unfinished {
		// A member that fails on an earlier revision does not stall the Bundle while the fix is on its way to it.
		fixIsComing := rolling && !waits && m.entry.Gate == nil && m.entry.Revision != d.stored.Revision
		if NeedsAction(&m.entry) && !fixIsComing {
			return v1alpha1.ConditionStalled, explain(m)
		}
	}
	if i := slices.IndexFunc(unfinished, d.failsWhileWaiting); i >= 0 {
		return v1alpha1.ConditionStalled, d.explainFailureWhileWaiting(unfinished[i])
	}
	if i := slices.IndexFunc(unfinished, waitsAndDoesNotRun); i >= 0 {
		return v1alpha1.ConditionReconciling, explain(unfinished[i])
	}
	holdsUpStage := slices.IndexFunc(unfinished, func(m *memberPlan) bool {
		return m.entry.Gate != nil && isHeldByGate(m.entry.Reason)
	})
	switch {
	case rolling && isHeldByGate(rollout.Reason) && holdsUpStage >= 0:
		m := unfinished[holdsUpStage]
		return v1alpha1.ConditionReconciling, Problem{m.entry.Gate.Reason, m.Member.Name + ": " + m.gateMessage()}
	case rolling && rollout.Phase == v1alpha1.RolloutAwaitingApproval:
		return v1alpha1.ConditionReconciling, Problem{v1alpha1.ReasonAwaitingApproval, rollout.Message}
	case rolling && rollout.Phase == v1alpha1.RolloutWaiting:
		return v1alpha1.ConditionReconciling, Problem{rollout.Reason, rollout.Message}
	case rolling:
		return v1alpha1.ConditionReconciling, Problem{v1alpha1.ReasonProgressing, rollout.Message}
	}
	why := Problem{
		v1alpha1.ReasonProgressing, fmt.Sprintf("revision %d runs in %d of %s", d.stored.Revision,
			summary.Ready, countMembers(summary.Placed)),
	}
	// The reason is that of a gate only once nothing else is left to do.
	working := slices.DeleteFunc(slices.Clone(unfinished), onlyWaits)
	if len(working) == 0 && len(unfinished) > 0 {
		first := unfinished[0]
		return v1alpha1.ConditionReconciling, Problem{
			first.entry.Gate.Reason, why.Message + "; " + first.Member.Name + ": " + first.gateMessage(),
		}
	}
	for _, m := range working {
		if m.awaitsScaleDown {
			why.Message += "; " + m.Member.Name + " keeps the replicas that it has given up until its gate opens"
			break
		}
		if m.entry.Message != "" || m.waitingFor != "" && m.entry.Reason == v1alpha1.ReasonWaitingForDependency {
			detail := explain(m)
			return v1alpha1.ConditionReconciling, Problem{detail.Reason, why.Message + "; " + detail.Message}
		}
	}
	return v1alpha1.ConditionReconciling, why
}

// onlyWaits reports whether a member has nothing left to do but to wait at its gate.
func onlyWaits(m *memberPlan) bool {
	return m.entry.Gate != nil && m.entry.Reason != v1alpha1.ReasonApplying
}

func (d *decision) conditionWhileDeleting() (string, Problem) {
	waysOut := ". To go on without it, set spec.deletionPolicy to Orphan"
	if d.owner.Namespaced() {
		waysOut += ", or have the fleet's administrator delete the MemberCluster"
	} else {
		waysOut += ", or delete the MemberCluster"
	}
	var gated []*memberPlan
	for _, m := range d.members {
		if m.entry.Gate != nil && !NeedsAction(&m.entry) {
			gated = append(gated, m)
			continue
		}
		reason := m.entry.Reason
		if m.Placement == v1alpha1.PlacementGated && d.spec.Suspend {
			reason = v1alpha1.ReasonSuspended
		}
		switch reason {
		case v1alpha1.ReasonWithdrawing, v1alpha1.ReasonTerminating, v1alpha1.ReasonAwaitingHandover,
			v1alpha1.ReasonWaitingForDependents,
			v1alpha1.ReasonWaitingForHook, v1alpha1.ReasonAwaitingChart:
		case v1alpha1.ReasonSuspended:
			return v1alpha1.ConditionStalled, Problem{v1alpha1.ReasonDeletionBlocked,
				"the Bundle is suspended. Resume it to delete its objects, or set spec.deletionPolicy to Orphan to leave them"}
		default:
			return v1alpha1.ConditionStalled, Problem{v1alpha1.ReasonDeletionBlocked, explain(m).Message + waysOut}
		}
	}
	if len(gated) > 0 && len(gated) == len(d.members) {
		first := gated[0]
		text := first.Member.Name + ": " + first.gateMessage() + ". To leave its objects, set spec.deletionPolicy to Orphan"
		return v1alpha1.ConditionReconciling, Problem{first.entry.Gate.Reason, text}
	}
	why := Problem{v1alpha1.ReasonWithdrawing, "leaving " + countMembers(int32(len(d.members)))}
	if i := slices.IndexFunc(d.members, func(m *memberPlan) bool { return m.entry.Message != "" }); i >= 0 {
		why.Message += "; " + explain(d.members[i]).Message + waysOut
	}
	return v1alpha1.ConditionReconciling, why
}

// NeedsAction reports whether a member stays as it is until somebody does something.
func NeedsAction(entry *v1alpha1.ClusterStatus) bool {
	switch entry.State {
	case v1alpha1.StateFailed, v1alpha1.StateConflict, v1alpha1.StateDrifted:
		return true
	}
	switch entry.Reason {
	case v1alpha1.ReasonMemberPaused, v1alpha1.ReasonHeld, v1alpha1.ReasonDeleteFailed,
		v1alpha1.ReasonPrunesHeld, v1alpha1.ReasonHookFailed:
		return true
	}
	return false
}

func hasRemark(m *memberPlan) bool { return isRemark(m.entry.Reason) }

func explain(m *memberPlan) Problem {
	text := m.entry.Message
	if text == "" && m.waitingFor != "" {
		text = m.waitingFor + " is not Ready in this member"
	}
	text = m.Member.Name + ": " + cmp.Or(text, string(m.entry.State))
	if m.entry.Gate != nil && m.entry.Reason != m.entry.Gate.Reason {
		text += "; " + m.gateMessage()
	}
	return Problem{cmp.Or(m.entry.Reason, v1alpha1.ReasonProgressing), text}
}

func countMembers(count int32) string {
	if count == 1 {
		return "1 member"
	}
	return fmt.Sprintf("%d members", count)
}

// WaitsAtGate reports whether all that a Bundle has left to do waits for a person or for its time.
func WaitsAtGate(status *v1alpha1.BundleStatus) bool {
	c := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReconciling)
	return c != nil && c.Status == metav1.ConditionTrue && slices.Contains([]string{
		v1alpha1.ReasonAwaitingApproval, v1alpha1.ReasonAwaitingMemberApproval, v1alpha1.ReasonOutsideWindow,
		v1alpha1.ReasonFrozen, v1alpha1.ReasonMaintenance, v1alpha1.ReasonAwaitingPromotion,
	}, c.Reason)
}
