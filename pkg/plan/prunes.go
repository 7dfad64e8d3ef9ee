package plan

import (
	"math"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func rolledBack(status *v1alpha1.BundleStatus) bool {
	return status.Rollout != nil && status.Rollout.Phase == v1alpha1.RolloutRolledBack
}

// TargetRevision returns the revision that all members are to end up with.
func TargetRevision(status *v1alpha1.BundleStatus) int64 {
	if rolledBack(status) {
		return status.LastGoodRevision
	}
	return status.Revision
}

// carryPruneApproval keeps the approval while its revision is the target. An automatic rollback approves itself.
func (d *decision) carryPruneApproval() {
	status := &d.plan.Status
	if approval := d.stored.PruneApproval; approval != nil && approval.Revision == TargetRevision(status) {
		status.PruneApproval = approval
	}
	limited := d.spec.MaxPrunes != nil || slices.ContainsFunc(d.members, func(m *memberPlan) bool {
		return m.entry.PruneHold != nil
	})
	if limited && rolledBack(status) && !rolledBack(d.stored) {
		status.PruneApproval = &v1alpha1.PruneApproval{
			User: v1alpha1.FieldManager, Time: metav1.NewTime(d.Now).Rfc3339Copy(),
			Revision: status.LastGoodRevision, Objects: math.MaxInt32,
		}
	}
}

// prunesApproved returns how many objects a member may lose, whatever maxPrunes says.
func (d *decision) prunesApproved(m *memberPlan) int32 {
	approval := d.plan.Status.PruneApproval
	if approval == nil || !appliesTo(approval, &m.entry) {
		return 0
	}
	if !isAutomatic(approval) && d.awaitsWindow(m) {
		return 0
	}
	return approval.Objects
}

func isAutomatic(approval *v1alpha1.PruneApproval) bool { return approval.Objects == math.MaxInt32 }

// appliesTo reports whether an approval counts for a member. That of an automatic rollback
// is for what the failed revision brought, and so not for a member that may have more.
func appliesTo(approval *v1alpha1.PruneApproval, entry *v1alpha1.ClusterStatus) bool {
	return approval.Revision == entry.Revision && (!isAutomatic(approval) || !entry.MayBeAhead)
}

// dropUsedPruneApproval ends an approval once all members have used it, so that it covers no later loss.
func (d *decision) dropUsedPruneApproval() {
	approval := d.plan.Status.PruneApproval
	if approval != nil && !slices.ContainsFunc(d.placed(), func(m *memberPlan) bool {
		return m.entry.Revision != approval.Revision || m.result == nil || !m.result.Exact
	}) {
		d.plan.Status.PruneApproval = nil
		d.plan.DecideAgain = true
	}
}

// PrunesApproved reports whether an approval covers all prunes that members say they hold.
func PrunesApproved(status *v1alpha1.BundleStatus) bool {
	approval := status.PruneApproval
	return approval != nil && !slices.ContainsFunc(status.Clusters, func(c v1alpha1.ClusterStatus) bool {
		return c.Reason == v1alpha1.ReasonPrunesHeld &&
			(!appliesTo(approval, &c) || c.PruneHold != nil && c.PruneHold.Objects > approval.Objects)
	})
}
