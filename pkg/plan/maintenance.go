package plan

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func hasReplicas(share v1alpha1.ReplicaShare) bool { return share.Replicas > 0 }

// runByOthers returns the workloads of which placed members that are not in maintenance have replicas in their entries.
func (d *decision) runByOthers() sets.Set[v1alpha1.ObjectReference] {
	workloads := sets.New[v1alpha1.ObjectReference]()
	for _, m := range d.placed() {
		for _, share := range m.entry.Replicas {
			if hasReplicas(share) && !m.Member.Maintenance {
				workloads.Insert(share.ObjectReference)
			}
		}
	}
	return workloads
}

// canDoWithout reports whether a member is in maintenance, and other members' word will do for its workloads.
// If it has all the replicas of one, they are Ready on any revision without having tried it.
func (d *decision) canDoWithout(m *memberPlan) bool {
	if !m.Member.Maintenance || !slices.ContainsFunc(m.entry.Replicas, hasReplicas) {
		return m.Member.Maintenance
	}
	others := d.runByOthers()
	return !slices.ContainsFunc(m.entry.Replicas, func(s v1alpha1.ReplicaShare) bool {
		return hasReplicas(s) && !others.Has(s.ObjectReference)
	})
}

// handOver gives members in maintenance back the replicas that they have just lost,
// until the others run their new shares.
func (d *decision) handOver() {
	runByOthers := sync.OnceValue(d.runByOthers)
	takenOver := sync.OnceValue(func() bool {
		return !slices.ContainsFunc(d.placed(), func(m *memberPlan) bool {
			return !m.Member.Maintenance && slices.ContainsFunc(m.entry.Replicas, hasReplicas) &&
				(!m.Member.Ready || m.was.State != v1alpha1.StateReady ||
					m.was.Revision != m.entry.Revision ||
					!assignment.SameShares(m.was.Replicas, m.entry.Replicas))
		})
	})
	for _, m := range d.members {
		if !m.Member.Maintenance || m.fixedShares {
			continue
		}
		for i, share := range m.entry.Replicas {
			at := slices.IndexFunc(m.was.Replicas, func(s v1alpha1.ReplicaShare) bool {
				return s.ObjectReference == share.ObjectReference
			})
			switch {
			case hasReplicas(share) || at < 0 || !hasReplicas(m.was.Replicas[at]):
			case !runByOthers().Has(share.ObjectReference):
				m.entry.Replicas[i] = m.was.Replicas[at]
			case !takenOver():
				// The next decision comes once status says that the others are Ready.
				m.entry.Replicas[i], m.handingOver, d.plan.DecideAgain = m.was.Replicas[at], true, true
			}
		}
	}
}

// maintenanceOf says how far a Bundle has got out of the way of a member's maintenance.
func (d *decision) maintenanceOf(m *memberPlan) v1alpha1.MaintenanceState {
	movable := d.spec.Placement.Count != nil || slices.ContainsFunc(m.entry.Replicas, hasReplicas)
	switch {
	case !m.Member.Maintenance:
		return ""
	case m.Placement == v1alpha1.PlacementHeld || m.Placement == v1alpha1.PlacementGated ||
		d.spec.Suspend && (movable || m.Placement != v1alpha1.PlacementPlaced):
		return v1alpha1.MaintenanceStuck
	case m.Placement == v1alpha1.PlacementDraining || m.Placement == v1alpha1.PlacementWithdrawn || m.handingOver:
		return v1alpha1.MaintenanceMoving
	case keepsReplicas(&m.entry) && m.Placement == v1alpha1.PlacementPlaced:
		return v1alpha1.MaintenanceMoving
	case movable && m.Placement == v1alpha1.PlacementPlaced && m.inInventory:
		return v1alpha1.MaintenanceStuck
	case m.was.Maintenance == v1alpha1.MaintenanceMoving && m.entry.Reason == v1alpha1.ReasonApplying:
		// Its replicas have yet to be taken away.
		return v1alpha1.MaintenanceMoving
	}
	return v1alpha1.MaintenanceSettled
}

// excused returns the members in maintenance that the Bundle is Ready without. If it has no others, there are none.
func (d *decision) excused() (names memberNames) {
	others := false
	for _, m := range d.members {
		if d.canDoWithout(m) && !d.hasLatest(m) {
			names = append(names, m.Member.Name)
		} else {
			others = others || m.Placement == v1alpha1.PlacementPlaced
		}
	}
	if !others {
		return nil
	}
	return names
}

func (d *decision) hasLatest(m *memberPlan) bool {
	return m.Placement == v1alpha1.PlacementPlaced && m.entry.Gate == nil && !keepsReplicas(&m.entry) &&
		m.entry.State == v1alpha1.StateReady && m.entry.Revision == d.stored.Revision
}
