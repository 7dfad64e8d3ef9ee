package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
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
	approval := d.stored.PruneApproval
	// An approval was given for what was held then, and so covers no removal that begins later.
	outdated := d.guardsRemovals() && slices.ContainsFunc(d.members, beginsRemoval)
	if approval != nil && approval.Revision == TargetRevision(status) && !outdated {
		status.PruneApproval = approval
	}
	limited := d.spec.MaxPrunes != nil || slices.ContainsFunc(d.members, func(m *memberPlan) bool {
		return m.entry.PruneHold != nil
	})
	if limited && rolledBack(status) && !rolledBack(d.stored) {
		status.PruneApproval = &v1alpha1.PruneApproval{
			User: v1alpha1.FieldManager, Time: metav1.NewTime(d.Now).Rfc3339Copy(),
			Revision: status.LastGoodRevision, Objects: assignment.RollbackPrunes,
		}
	}
}

// guardsRemovals reports whether a member may hold a withdrawal or a deletion, because of the kinds that it has.
func (d *decision) guardsRemovals() bool {
	return slices.ContainsFunc(d.stored.Inventory.Kinds, func(kind metav1.GroupKind) bool {
		return manifest.ActsOnFleet(schema.GroupKind(kind))
	})
}

func isBeingRemoved(m *memberPlan) bool { return m.Placement == v1alpha1.PlacementWithdrawn }

func beginsRemoval(m *memberPlan) bool {
	return isBeingRemoved(m) && m.was.Placement != v1alpha1.PlacementWithdrawn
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

func isAutomatic(approval *v1alpha1.PruneApproval) bool {
	return approval.Objects == assignment.RollbackPrunes
}

// appliesTo reports whether an approval counts for a member. That of an automatic rollback
// is for what the failed revision brought, and so not for a member that may have more.
func appliesTo(approval *v1alpha1.PruneApproval, entry *v1alpha1.ClusterStatus) bool {
	if entry.Placement == v1alpha1.PlacementWithdrawn {
		// A removal belongs to no revision.
		return !isAutomatic(approval)
	}
	return approval.Revision == entry.Revision && (!isAutomatic(approval) || !entry.MayBeAhead)
}

// dropUsedPruneApproval ends an approval once all members have used it, so that it covers no later loss.
func (d *decision) dropUsedPruneApproval() {
	if d.guardsRemovals() && slices.ContainsFunc(d.members, isBeingRemoved) {
		return
	}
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
