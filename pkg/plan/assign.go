package plan

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/render"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// orphanGrace is how long a deleted Bundle keeps trying to release its objects.
// Orphan is the way out of every blocked deletion, so it must not block itself.
const orphanGrace = 10 * time.Second

// assign turns the seats into assignments, and works out the inventory that covers them.
func (d *decision) assign() {
	inventory := &d.plan.Status.Inventory
	inventory.Kinds = mergeKinds(d.stored.Inventory.Kinds, d.templates()...)
	kinds := make([]schema.GroupKind, len(inventory.Kinds))
	for i, kind := range inventory.Kinds {
		kinds[i] = schema.GroupKind(kind)
	}
	d.plan.Ahead = len(inventory.Kinds) > len(d.stored.Inventory.Kinds)
	d.plan.Assignments = make(map[string]*Assignment, len(d.seats))

	exact := true
	d.seats = slices.DeleteFunc(d.seats, func(s *seat) bool {
		d.assignSeat(s, kinds)
		d.plan.Assignments[s.Member.Name] = s.assignment
		if d.finished(s) {
			// Its assignment stays until that is stored, so that the work is not done twice.
			d.plan.Again = true
			return true
		}
		if s.engaged {
			inventory.Clusters = append(inventory.Clusters, s.Member.Name)
			exact = exact && s.report != nil && s.report.Exact
			_, known := slices.BinarySearch(d.stored.Inventory.Clusters, s.Member.Name)
			d.plan.Ahead = d.plan.Ahead || !known
		}
		d.plan.Ahead = d.plan.Ahead || !d.deleting() && !sameDecision(&s.was, &s.entry)
		d.plan.Again = d.plan.Again || s.Placement == v1alpha1.PlacementDraining
		return false
	})
	if exact {
		inventory.Kinds = mergeKinds(nil, d.templates()...)
	}
}

func (d *decision) assignSeat(s *seat, kinds []schema.GroupKind) {
	// A member enters the inventory only once it answers, so one that never did cannot block a deletion.
	s.engaged = s.engaged || s.template != nil && s.Member.Ready
	a := &Assignment{
		Member: s.Member, Placed: s.Placement == v1alpha1.PlacementPlaced, Remove: s.Placement == v1alpha1.PlacementWithdrawn,
		Policy: delivery.Policy{Adoption: d.spec.Adoption, Drift: d.spec.Drift.Mode, ServiceAccount: s.ServiceAccountName},
		Kinds:  kinds,
	}
	switch {
	case a.Remove:
		a.Policy.Orphan = d.orphans(s)
	case s.engaged:
		a.Template, a.Shares, a.Scale = s.template, s.entry.Replicas, s.scale
	}
	switch {
	case d.spec.Suspend && !a.Policy.Orphan:
		a.Policy.Halt = v1alpha1.ReasonSuspended
	case !s.Admitted && !a.Remove:
		a.Policy.Halt = v1alpha1.ReasonTenantNotAdmitted
	}

	progress := d.Progress[s.Member.Name]
	if progress.Report != nil {
		s.entry.Jobs = progress.Report.Jobs
		if progress.Assignment.Covers(a) && s.Member.Ready {
			s.report = progress.Report
		}
	}
	a.Jobs = s.entry.Jobs
	a.Routine = d.stored.ObservedGeneration == d.Bundle.Generation && sameDecision(&s.was, &s.entry) && reported(&s.was)
	s.assignment = a
}

// orphans reports whether a withdrawal leaves the objects. Where two policies disagree, it does.
func (d *decision) orphans(s *seat) bool {
	bundleOrphans := d.spec.DeletionPolicy == v1alpha1.DeletionOrphan
	if s.Member.Leaving {
		return bundleOrphans || d.spec.Suspend || s.Member.DeletionPolicy != v1alpha1.DeletionDelete
	}
	return d.deleting() && bundleOrphans
}

// finished reports whether a withdrawal is over.
func (d *decision) finished(s *seat) bool {
	a := s.assignment
	switch {
	case !a.Remove:
		return false
	case s.report != nil && s.report.Exact:
		return true
	case !a.Policy.Orphan || !d.deleting():
		return false
	case !s.Member.Reachable():
		return true
	}
	deadline := d.Bundle.DeletionTimestamp.Add(orphanGrace)
	if d.Now.Before(deadline) {
		d.recheck(deadline)
		return false
	}
	return s.report != nil
}

// sameDecision compares what was decided for a member, as opposed to observed in it.
func sameDecision(a, b *v1alpha1.ClusterStatus) bool {
	return a.Placement == b.Placement && a.Revision == b.Revision && a.ServiceAccountName == b.ServiceAccountName &&
		sameShares(a.Replicas, b.Replicas)
}

// mergeKinds returns the sorted union of kinds and those of the templates.
func mergeKinds(kinds []metav1.GroupKind, templates ...*render.Template) []metav1.GroupKind {
	kinds = slices.Clone(kinds)
	for _, template := range templates {
		for _, kind := range template.Kinds() {
			kinds = append(kinds, metav1.GroupKind(kind))
		}
	}
	slices.SortFunc(kinds, func(a, b metav1.GroupKind) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Kind, b.Kind))
	})
	return slices.Compact(kinds)
}
