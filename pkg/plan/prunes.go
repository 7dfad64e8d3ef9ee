package plan

import (
	"math"
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// prunesApproved returns how many objects a member may lose, whatever maxPrunes says.
func (d *decision) prunesApproved(m *memberPlan) int32 {
	if m.entry.PruneHold == nil && d.spec.MaxPrunes == nil {
		return 0
	}
	if rollout := d.plan.Status.Rollout; rollout != nil && rollout.Phase == v1alpha1.RolloutRolledBack {
		return math.MaxInt32
	}
	if approval := d.stored.PruneApproval; approval != nil && approval.Revision == m.entry.Revision {
		return approval.Objects
	}
	return 0
}

// keepPruneApproval keeps an approval until it has been used in all members, so that it covers no later loss.
func (d *decision) keepPruneApproval() {
	if approval := d.stored.PruneApproval; approval != nil && approval.Revision == d.stored.Revision && slices.ContainsFunc(d.placed(), func(m *memberPlan) bool {
		return m.entry.Revision != approval.Revision || m.result == nil || !m.result.Exact
	}) {
		d.plan.Status.PruneApproval = approval
	}
}
