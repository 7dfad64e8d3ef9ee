package plan

import (
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A member refuses to guess whether a password was renamed, and what had run before its record was lost. This file
// passes a person's answers on to the members, and drops each once it has been used, so that it covers no later case.

// drawsApproved returns what a member is to do with random values that have lost their place, or "".
func (d *decision) drawsApproved(m *memberPlan) v1alpha1.DrawsChoice {
	approval := d.stored.DrawsApproval
	if approval == nil || approval.Revision != m.entry.Revision || d.awaitsWindow(m) {
		return ""
	}
	return approval.Draws
}

// lostRecordApproved reports whether a member may go on without its record.
func (d *decision) lostRecordApproved(m *memberPlan) bool {
	approval := d.stored.LostRecordApproval
	return approval != nil && memberNames(approval.Clusters).Has(m.Member.Name) && !d.awaitsWindow(m)
}

// carryDrawsApproval keeps the approval while a member has yet to apply its revision, or to get it.
func (d *decision) carryDrawsApproval() {
	approval := d.stored.DrawsApproval
	if approval == nil {
		return
	}
	mayNeedIt := func(m *memberPlan) bool {
		if m.entry.Revision != approval.Revision {
			return approval.Revision == d.stored.Revision
		}
		return m.result == nil || !m.result.Exact
	}
	if slices.ContainsFunc(d.placed(), mayNeedIt) {
		d.plan.Status.DrawsApproval = approval
		return
	}
	d.plan.DecideAgain = true
}

// carryLostRecordApproval keeps the approval for the members that have not reported a record since.
func (d *decision) carryLostRecordApproval() {
	if d.stored.LostRecordApproval == nil {
		return
	}
	approval := *d.stored.LostRecordApproval
	approval.Clusters = nil
	for _, m := range d.members {
		hasGoneOn := m.result != nil && m.result.Record != nil && m.result.Reason != v1alpha1.ReasonRecordLost
		if memberNames(d.stored.LostRecordApproval.Clusters).Has(m.Member.Name) && !hasGoneOn {
			approval.Clusters = append(approval.Clusters, m.Member.Name)
		}
	}
	if len(approval.Clusters) > 0 {
		d.plan.Status.LostRecordApproval = &approval
	}
	if len(approval.Clusters) < len(d.stored.LostRecordApproval.Clusters) {
		d.plan.DecideAgain = true
	}
}
