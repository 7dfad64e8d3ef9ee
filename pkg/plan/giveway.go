package plan

import (
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file looks after a member that gives up replicas or its place. That can last for days, in which its gate may
// close and new revisions may come.

// keepWhileClosed puts off the end of a hand-over in each member that is in a freeze, or outside its windows.
func (d *decision) keepWhileClosed() error {
	for _, m := range d.members {
		if m.gate == nil || m.Placement != v1alpha1.PlacementPlaced || m.was.Placement == v1alpha1.PlacementWithdrawn {
			continue
		}
		if keepsReplicas(m.was) && !m.gate.policy.Allows(v1alpha1.AllowScaling) && d.awaitsWindow(m) {
			m.keepAsBefore()
		}
	}
	return nil
}

// keepAsBefore has a member go on running all the replicas that it has kept so far.
func (m *memberPlan) keepAsBefore() {
	m.entry.Replicas = slices.Clone(m.entry.Replicas)
	for n := range m.was.Replicas {
		was := &m.was.Replicas[n]
		kept, is := detailOf(was).Kept, shareOf(m.entry.Replicas, was.ObjectReference, n)
		if kept == nil || is == nil || toRun(*is).Replicas >= kept.Replicas {
			continue
		}
		detail := *detailOf(is)
		detail.Kept = kept
		is.Detail = &detail
		m.awaitsScaleDown = true
	}
}

// toUpdate returns the members that are given new revisions. Besides the placed ones, those are the members that give
// way in a failback, because each may have the only copy that runs.
func (d *decision) toUpdate() []*memberPlan {
	members := make([]*memberPlan, 0, len(d.members))
	for _, m := range d.members {
		givesWay := m.GivesWay && m.Candidate && m.Placement == v1alpha1.PlacementDraining
		m.takesRevisions = givesWay && d.hasSharesFor(m, d.stored.Revision)
		if m.takesRevisions || m.Placement == v1alpha1.PlacementPlaced {
			members = append(members, m)
		}
	}
	return members
}

// hasSharesFor reports whether a member has a share of each workload that a revision divides. A member on its way out
// gets no new shares, and without one it would run all of a workload's replicas.
func (d *decision) hasSharesFor(m *memberPlan, revision int64) bool {
	template := d.Revisions[revision].Template
	if template == nil {
		return false
	}
	scale, err := d.scalePaths(template.Generic())
	if err != nil {
		return false
	}
	workloads, err := d.workloadsOf(template, scale)
	lacksShare := func(workload placement.Workload) bool {
		share := shareOf(m.was.Replicas, workload.ID.Reference(), 0)
		return share == nil || (share.MaxReplicas == nil) != (workload.MaxReplicas == nil)
	}
	return err == nil && !slices.ContainsFunc(workloads, lacksShare)
}
