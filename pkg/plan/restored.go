package plan

import (
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A Bundle that is back from a backup, or from an older copy of the hub's data, does not know what it has
// delivered since. So each of its members "may be ahead", and loses nothing without an approval, until it has
// been searched and found to have no more than the Bundle lists. From then on the usual limits apply to it.

// MarkRestored changes a status that is out of date, so that nothing is deleted on its word alone.
func MarkRestored(status *v1alpha1.BundleStatus) {
	status.RestoredRevision = status.Revision
	// These approvals were given for what the members had then.
	status.PruneApproval = nil
	status.DrawsApproval = nil
	status.LostRecordApproval = nil
	if status.Promotion != nil {
		status.Promotion.Requested = nil
	}
	if status.Withdrawals != nil && status.Withdrawals.Approval != nil {
		status.Withdrawals.Approval.Clusters = nil
	}
	// What gates had let in then says nothing of what the members have now.
	status.Terms = nil
	status.MemberApprovals = nil
	if status.Emergency != nil {
		status.Emergency.Generation = 0
	}
	for i := range status.GoodRevisions {
		// The revision may have failed since, so the time from the backup until now must not count towards its soak.
		status.GoodRevisions[i].Since = nil
	}
	forgetMoves(status)
	for i := range status.Clusters {
		entry := &status.Clusters[i]
		entry.MayBeAhead = true
		entry.Terms = 0
		entry.Gate = nil
		if entry.Placement == v1alpha1.PlacementWithdrawn || entry.Placement == v1alpha1.PlacementGated {
			// The Bundle may have been placed on the member again since.
			entry.Placement = v1alpha1.PlacementHeld
		}
	}
}

// mayBeAhead reports whether a member may have objects that the Bundle gained after its backup.
func (d *decision) mayBeAhead(member string) bool {
	if d.stored.RestoredRevision == 0 {
		return false
	}
	if entry := Entry(d.stored, member); entry != nil {
		return entry.MayBeAhead
	}
	// A member that status does not know may have got the Bundle after the backup. It can join again at any time.
	return d.Searches[member] == 0 || slices.Contains(d.Strays, member)
}

// clearIfCaughtUp notes in a member's entry that the member has been found to have no more than the Bundle lists.
func (d *decision) clearIfCaughtUp(m *memberPlan) {
	// While the Bundle is suspended, nothing has decided yet whether the member stays.
	stays := !d.spec.Suspend && m.Placement == v1alpha1.PlacementPlaced
	onTarget := m.entry.Revision == TargetRevision(&d.plan.Status)
	// Only a sync that began after the search has seen the objects of every kind.
	exact := m.assignment.Search != 0 && m.result != nil && m.result.Exact
	if m.entry.MayBeAhead && stays && onTarget && exact {
		m.entry.MayBeAhead = false
		d.plan.DecideAgain = true
	}
}

// BeingRestored reports whether a Bundle is as a restore first creates it: suspended, with no revision
// given to any member. The number of its revision is then not final, so none is stored or deleted.
func BeingRestored(bundle *v1alpha1.Bundle) bool {
	return bundle.Spec.Suspend && NeverDelivered(bundle)
}
