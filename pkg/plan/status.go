package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// Status gives messages and objects for at most this many members, and in at most this many bytes.
	maxDetailed    = 50
	maxDetailBytes = 96 << 10
)

// buildStatus fills in the status of each member, and sums them up.
func (d *decision) buildStatus() {
	status := &d.plan.Status
	detailed, bytes := 0, 0
	status.Clusters = slices.Grow(status.Clusters, len(d.members))
	for _, m := range d.members {
		d.observe(m)
		d.timeWaitingMember(m)
		m.entry.Maintenance = d.maintenanceOf(m)
		entry := m.entry
		if size := detailSize(&entry); size > 0 {
			detailed++
			bytes += size
			if detailed > maxDetailed || bytes > maxDetailBytes {
				entry.Message = ""
				entry.Objects = nil
			}
		}
		status.Clusters = append(status.Clusters, entry)
	}
	status.Summary = summarize(status.Clusters, status.Revision)
	status.Conditions = d.stored.Conditions
	excused, needed := d.excused(), status.Summary
	if len(excused) > 0 {
		needed = summarize(slices.DeleteFunc(slices.Clone(status.Clusters), func(e v1alpha1.ClusterStatus) bool {
			return excused.Has(e.Name)
		}), status.Revision)
	}
	holds, why := d.condition(excused)
	setConditions(status, truth(needed.Placed > 0 && needed.Applied == needed.Placed), holds, why, d.Now)
	d.plan.StoreFirst = d.plan.StoreFirst || !equality.Semantic.DeepEqual(status.Rollout, d.stored.Rollout) ||
		!equality.Semantic.DeepEqual(status.Withdrawals, d.stored.Withdrawals) ||
		!slices.Equal(status.ChartPins, d.stored.ChartPins)
}

// summarize counts the placed members, and those of them that have and run a revision.
func summarize(entries []v1alpha1.ClusterStatus, revision int64) (summary v1alpha1.Summary) {
	for i := range entries {
		entry := &entries[i]
		if entry.Placement != v1alpha1.PlacementPlaced {
			continue
		}
		summary.Placed++
		if entry.Revision == revision && assignment.Applied(entry.State, entry.Reason) {
			summary.Applied++
			if entry.State == v1alpha1.StateReady {
				summary.Ready++
			}
		}
	}
	return summary
}

func detailSize(entry *v1alpha1.ClusterStatus) int {
	size := len(entry.Message)
	for i := range entry.Objects {
		size += entry.Objects[i].Size()
	}
	return size
}

// mayPass are the reasons that keep a revision from members, and are no fault of that revision.
var mayPass = []string{
	v1alpha1.ReasonHostObjectUnavailable, v1alpha1.ReasonChartUnavailable, v1alpha1.ReasonLimitExceeded,
	v1alpha1.ReasonSourceUnavailable,
}

// observe sets the state of one member.
func (d *decision) observe(m *memberPlan) {
	e, a := &m.entry, m.assignment
	set := func(state v1alpha1.ClusterState, reason, message string) {
		e.State = state
		e.Reason = reason
		e.Message = message
	}
	switch {
	case !m.Member.Ready:
		set(v1alpha1.StateUnknown, v1alpha1.ReasonMemberUnreachable, d.whyUnknown(e.Name))
	case m.blocked != nil && slices.Contains(mayPass, m.blocked.Reason):
		set(v1alpha1.StatePending, m.blocked.Reason, m.blocked.Message)
	case m.blocked != nil:
		set(v1alpha1.StateFailed, m.blocked.Reason, m.blocked.Message)
	case a.Idle():
		e.State = v1alpha1.StatePending
		e.Reason, e.Message = d.whyBehind(m)
	case a.Halt == v1alpha1.ReasonWaitingForDependents:
		set(v1alpha1.StateRemoving, a.Halt, m.waitingFor+" depends on this Bundle, and leaves first if it leaves too")
	case m.result != nil:
		set(m.result.State, m.result.Reason, d.withCommits(e.Revision, m.result.Reason, m.result.Message))
		e.Objects = m.result.Objects
	case m.routine:
		// The stored state stands until the member has been looked at again, so that a restart writes nothing.
		set(m.was.State, m.was.Reason, m.was.Message)
		e.Objects = m.was.Objects
	case a.Remove:
		set(v1alpha1.StateRemoving, v1alpha1.ReasonWithdrawing, "")
	default:
		set(v1alpha1.StatePending, v1alpha1.ReasonApplying, "")
	}
	if e.State != v1alpha1.StateReady || e.Reason == v1alpha1.ReasonAutoscalerOverruled {
		return
	}
	behind := e.Gate != nil || e.Revision != d.stored.Revision && a.Placed
	switch {
	case behind:
		// What the member waits for matters more than a remark on a revision that it is about to leave.
		e.Reason, _ = d.whyBehind(m)
		e.Message = ""
	case !isRemark(e.Reason):
		e.Reason = ""
		e.Message = ""
	}
}

// isRemark reports whether a reason is one that a member can have while it is Ready, and has nothing to wait for.
func isRemark(reason string) bool {
	switch reason {
	case v1alpha1.ReasonAutoscalerOverruled, v1alpha1.ReasonCapabilitiesChanged, v1alpha1.ReasonCertificateDue:
		return true
	}
	return false
}

// whyBehind says why a member has not been given the latest revision.
func (d *decision) whyBehind(m *memberPlan) (reason, message string) {
	switch {
	case d.spec.Suspend:
		return v1alpha1.ReasonSuspended, "spec.suspend is set"
	case m.entry.Gate != nil:
		return m.entry.Gate.Reason, m.gateMessage()
	case m.Placement != v1alpha1.PlacementPlaced:
		return v1alpha1.ReasonWithdrawing, "it keeps what it has until it is withdrawn"
	case d.unresolved() != nil:
		return d.unresolved().Reason, d.unresolved().Message
	case m.waitingFor != "":
		return v1alpha1.ReasonWaitingForDependency, m.waitingFor + " is not Ready in this member"
	case m.Member.Paused && m.gate != nil && m.gate.policy.Timed():
		return v1alpha1.ReasonMemberPaused, "the member is paused"
	}
	return v1alpha1.ReasonWaitingForRollout, fmt.Sprintf("revision %d has not reached stage %s",
		d.stored.Revision, m.entry.Stage)
}

// reported reports whether an entry tells what was found in the member, rather than why nobody looked.
func reported(entry *v1alpha1.ClusterStatus) bool {
	switch entry.Reason {
	case v1alpha1.ReasonMemberUnreachable, v1alpha1.ReasonHostObjectUnavailable,
		v1alpha1.ReasonRevisionMissing, v1alpha1.ReasonLimitExceeded,
		v1alpha1.ReasonChartUnavailable, v1alpha1.ReasonDivisionFailed, v1alpha1.ReasonStatusTooLarge,
		v1alpha1.ReasonApplying, v1alpha1.ReasonWithdrawing:
		return false
	}
	if isUnresolved(entry.Reason) {
		// A member that runs an earlier revision has such a reason too.
		return entry.State == v1alpha1.StateReady
	}
	return entry.State != ""
}

// whyUnknown speaks to the Bundle's author. A tenant may not read MemberClusters.
func (d *decision) whyUnknown(member string) string {
	if d.owner.Namespaced() {
		return "the member is not Ready; the fleet's administrator can see why with `kubectl get membercluster " + member + "`"
	}
	return "the member is not Ready; `kubectl get membercluster " + member + "` says why"
}
