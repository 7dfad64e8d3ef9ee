package plan

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file keeps shares at rest while members run different revisions, each of which is divided by itself.

// revisionsAgree reports whether all revisions in use would divide a workload as one of them does. If they would not,
// a move that one of them makes would be undone by another.
func (d *decision) revisionsAgree(own *template.Template, workload placement.Workload, placed []*memberPlan) bool {
	for _, m := range placed {
		other := m.template.Shared()
		if other == nil || other == own || m.was.Maintenance == v1alpha1.MaintenanceSettled {
			continue
		}
		key := agreement{own, other, workload.ID}
		agrees, known := d.moves.agreements[key]
		if !known {
			agrees = d.dividesAlike(own, other, workload, placed)
			d.moves.agreements[key] = agrees
		}
		if !agrees {
			return false
		}
	}
	return true
}

// agreement names the answer of dividesAlike for two templates and a workload.
type agreement struct {
	own, other *template.Template
	workload   manifest.ID
}

func (d *decision) dividesAlike(own, other *template.Template, workload placement.Workload, placed []*memberPlan) bool {
	scale, err := d.scalePaths(other.Generic())
	if err != nil {
		return false
	}
	// The division of the other revision reports what is wrong with it.
	workloads, _ := d.workloadsOf(other, scale)
	hasSameTotal := func(w placement.Workload) bool {
		return w.ID == workload.ID && w.Replicas == workload.Replicas && ptr.Equal(w.MaxReplicas, workload.MaxReplicas)
	}
	if !slices.ContainsFunc(workloads, hasSameTotal) {
		return false
	}
	if workload.Rule.Strategy != v1alpha1.ReplicasCapacity && workload.Rule.RescheduleAfter == nil {
		return true
	}
	ours, theirs := d.surveyOf(own, workload.ID), d.surveyOf(other, workload.ID)
	return !slices.ContainsFunc(placed, func(m *memberPlan) bool {
		return ours.describe(m.Member) != theirs.describe(m.Member)
	})
}

// restsBetweenRevisions reports whether the same members are placed as before, on
// more than one revision. Their shares then need not sum to any revision's total,
// and a division that starts from them would shift them again at every decision.
func (d *decision) restsBetweenRevisions(placed []*memberPlan) bool {
	before := 0
	for i := range d.stored.Clusters {
		if d.stored.Clusters[i].Placement == v1alpha1.PlacementPlaced {
			before++
		}
	}
	// A member that maintenance has emptied may stay on its revision for days, and has no bearing on the shares.
	sharing := slices.DeleteFunc(slices.Clone(placed), func(m *memberPlan) bool {
		return m.was.Maintenance == v1alpha1.MaintenanceSettled
	})
	return before == len(placed) &&
		!slices.ContainsFunc(placed, func(m *memberPlan) bool { return m.was.Placement != v1alpha1.PlacementPlaced }) &&
		slices.ContainsFunc(sharing, func(m *memberPlan) bool { return m.entry.Revision != sharing[0].entry.Revision })
}

// keepPrevious gives a member back the share that it has, unless it moves to another revision or the workload has
// gained or lost its autoscaler. previous may be nil.
func (m *memberPlan) keepPrevious(share, previous *v1alpha1.ReplicaShare) {
	if previous == nil || m.was.Revision != m.entry.Revision {
		return
	}
	if (previous.MaxReplicas == nil) == (share.MaxReplicas == nil) {
		share.Replicas = previous.Replicas
		share.MaxReplicas = previous.MaxReplicas
	}
}
