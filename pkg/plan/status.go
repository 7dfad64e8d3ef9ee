package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// Only so many members, and so many bytes, explain themselves in status.
	maxDetailed    = 50
	maxDetailBytes = 96 << 10
)

// describe fills in the status of each member, and sums them up.
func (d *decision) describe() {
	status := &d.plan.Status
	for _, s := range d.seats {
		d.observe(s)
		if s.Placement != v1alpha1.PlacementPlaced {
			continue
		}
		status.Summary.Placed++
		if e := &s.entry; e.Revision == status.Revision && delivery.Applied(e.State, e.Reason) {
			status.Summary.Applied++
			if e.State == v1alpha1.StateReady {
				status.Summary.Ready++
			}
		}
	}
	d.conclude()

	detailed, bytes := 0, 0
	status.Clusters = slices.Grow(status.Clusters, len(d.seats))
	for _, s := range d.seats {
		entry := s.entry
		if size := detailSize(&entry); size > 0 {
			if detailed, bytes = detailed+1, bytes+size; detailed > maxDetailed || bytes > maxDetailBytes {
				entry.Message, entry.Objects = "", nil
			}
		}
		status.Clusters = append(status.Clusters, entry)
	}
	d.plan.Ahead = d.plan.Ahead || !equality.Semantic.DeepEqual(status.Rollout, d.stored.Rollout) ||
		!equality.Semantic.DeepEqual(status.Withdrawals, d.stored.Withdrawals)
}

func detailSize(entry *v1alpha1.ClusterStatus) int {
	size := len(entry.Message)
	for i := range entry.Objects {
		size += entry.Objects[i].Size()
	}
	return size
}

// observe sets the state of one member.
func (d *decision) observe(s *seat) {
	e, a := &s.entry, s.assignment
	set := func(state v1alpha1.ClusterState, reason, message string) {
		e.State, e.Reason, e.Message = state, reason, message
	}
	switch {
	case !s.Member.Ready:
		set(v1alpha1.StateUnknown, v1alpha1.ReasonMemberUnreachable, "the member is not Ready; `kubectl get membercluster "+e.Name+"` says why")
	case s.blocked != nil && s.blocked.Reason == v1alpha1.ReasonHostObjectUnavailable:
		set(v1alpha1.StatePending, s.blocked.Reason, s.blocked.Message)
	case s.blocked != nil:
		set(v1alpha1.StateFailed, s.blocked.Reason, s.blocked.Message)
	case a.Idle():
		e.State = v1alpha1.StatePending
		e.Reason, e.Message = d.whyBehind(s)
	case s.report != nil:
		set(s.report.State, s.report.Reason, s.report.Message)
		e.Objects = s.report.Objects
	case a.Routine:
		// The stored state stands until the member has been looked at again, so that a restart writes nothing.
		set(s.was.State, s.was.Reason, s.was.Message)
		e.Objects = s.was.Objects
	case a.Remove:
		set(v1alpha1.StateRemoving, v1alpha1.ReasonWithdrawing, "")
	default:
		set(v1alpha1.StatePending, v1alpha1.ReasonApplying, "")
	}
	if e.State == v1alpha1.StateReady {
		if e.Reason, e.Message = "", ""; e.Revision != d.stored.Revision && a.Placed {
			e.Reason, _ = d.whyBehind(s)
		}
	}
}

// whyBehind says why a member has not been given the latest revision.
func (d *decision) whyBehind(s *seat) (reason, message string) {
	switch {
	case d.spec.Suspend:
		return v1alpha1.ReasonSuspended, "spec.suspend is set"
	case s.Placement != v1alpha1.PlacementPlaced:
		return v1alpha1.ReasonWithdrawing, "it keeps what it has until it is withdrawn"
	case s.waitingFor != "":
		return v1alpha1.ReasonWaitingForDependency, s.waitingFor + " is not Ready in this member"
	}
	return v1alpha1.ReasonWaitingForRollout, fmt.Sprintf("revision %d has not reached stage %s", d.stored.Revision, s.entry.Stage)
}

// reported reports whether an entry tells what was found in the member, rather than why nobody looked.
func reported(entry *v1alpha1.ClusterStatus) bool {
	switch entry.Reason {
	case v1alpha1.ReasonMemberUnreachable, v1alpha1.ReasonHostObjectUnavailable, v1alpha1.ReasonRevisionMissing,
		v1alpha1.ReasonDivisionFailed, v1alpha1.ReasonStatusTooLarge, v1alpha1.ReasonApplying, v1alpha1.ReasonWithdrawing:
		return false
	}
	return entry.State != ""
}
