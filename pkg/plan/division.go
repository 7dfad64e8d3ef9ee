package plan

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file divides one workload of one revision. It finds the members that share it, and lets package placement
// work out their shares.

// divideWorkload returns the placed members' shares of the workload with the index n, which is where members usually
// have their present share.
func (d *decision) divideWorkload(
	revision Revision, n int, workload placement.Workload, placed []*memberPlan,
) ([]v1alpha1.ReplicaShare, error) {
	none := v1alpha1.ReplicaShare{ObjectReference: workload.ID.Reference()}
	if workload.MaxReplicas != nil {
		none.MaxReplicas = new(int32)
	}
	shares := slices.Repeat([]v1alpha1.ReplicaShare{none}, len(placed))
	previous := make([]*v1alpha1.ReplicaShare, len(placed))
	for i, m := range placed {
		previous[i] = shareOf(m.was.Replicas, none.ObjectReference, n)
	}
	able := d.takers(placed, previous, func(m *memberPlan) bool { return !revision.leavesOut(m, workload.ID) })
	if len(able) == 0 {
		// No member is to have the workload, so none of its replicas is missing.
		return shares, nil
	}
	survey := d.surveyOf(revision.Template, workload.ID)
	sharing := d.sharingOf(survey, n, workload, placed)
	isFixed := func(m *memberPlan) bool { return m.fixedShares }
	if slices.ContainsFunc(placed, isFixed) {
		sharing.Workload = restOf(workload, placed)
		able = slices.DeleteFunc(able, func(i int) bool { return isFixed(placed[i]) })
		if len(able) == 0 {
			sharing.Workload.Replicas = 0
		}
	}
	takers, division, err := divideAmong(&sharing, able, placed, previous)
	if err := cmp.Or(err, survey.err); err != nil {
		return nil, err
	}
	d.reportDivision(&sharing, &division, survey.unmeasured)
	for n, i := range takers {
		shares[i] = division.Shares[n]
		d.promiseRoom(survey, placed[i], shares[i].Replicas)
		if shares[i].Replicas > cmp.Or(previous[i], &noShare).Replicas {
			placed[i].gains = true
		}
	}
	for _, n := range division.Moved {
		m := placed[takers[n]]
		if !d.moves.again && m.template.Shared() == revision.Template {
			m.moved = true
		}
	}

	beginsToMove := len(takers) < len(able) && slices.ContainsFunc(able, func(i int) bool {
		return placed[i].Member.Maintenance && placed[i].was.Maintenance != v1alpha1.MaintenanceMoving
	})
	if sharing.Still && !beginsToMove && d.restsBetweenRevisions(placed) {
		for _, i := range takers {
			placed[i].keepPrevious(&shares[i], previous[i])
		}
	}
	return shares, nil
}

// sharingOf returns all that the division of the workload with the index n needs, but for the members that share it.
func (d *decision) sharingOf(s *survey, n int, workload placement.Workload, placed []*memberPlan) placement.Sharing {
	sharing := placement.Sharing{
		Owner: d.owner, Placement: &d.spec.Placement, Workload: workload, Survey: s,
		Evening: d.eveningOf(workload.Rule), Now: d.Now,
	}
	if placement.Remembers(sharing.Placement, workload.Rule) {
		d.noteDivided(workload, n)
		mayMove := placement.Moves(sharing.Placement, workload.Rule) || sharing.Evening != placement.Leave
		sharing.Still = !mayMove || !d.revisionsAgree(s.template, workload, placed)
	}
	return sharing
}

// divideAmong divides a workload among the placed members with some indexes, and returns the indexes of those that
// share it. Members in maintenance are left out, unless their replicas fit nowhere else.
func divideAmong(
	sharing *placement.Sharing, able []int, placed []*memberPlan, previous []*v1alpha1.ReplicaShare,
) (takers []int, _ placement.Division, _ error) {
	divide := func() (placement.Division, error) {
		sharing.Takers = make([]placement.Taker, len(takers))
		for n, i := range takers {
			sharing.Takers[n] = placed[i].asTaker(previous[i])
		}
		return placement.Divide(*sharing)
	}
	takers = slices.DeleteFunc(slices.Clone(able), func(i int) bool { return placed[i].Member.Maintenance })
	division, err := divide()
	if len(takers) < len(able) && (len(takers) == 0 || division.Unplaced > 0) {
		takers = able
		division, err = divide()
	}
	return takers, division, err
}

// takers returns the indexes of the members that share a workload, among those that get it. One that has none
// of it, and could not start any, must not take replicas from those that run them.
func (d *decision) takers(placed []*memberPlan, previous []*v1alpha1.ReplicaShare, gets func(*memberPlan) bool) []int {
	var all, able []int
	for i, m := range placed {
		if !gets(m) {
			continue
		}
		all = append(all, i)
		late := m.entry.Revision == 0 && (d.stored.LastGoodRevision != 0 || m.entry.Gate != nil)
		if previous[i] != nil && previous[i].Replicas > 0 || m.Member.Available() && !late && !d.lacksOwn(m) {
			able = append(able, i)
		}
	}
	if len(able) == 0 {
		return all
	}
	return able
}

// restOf returns a workload without the replicas of the members whose gates keep their shares as they are.
func restOf(workload placement.Workload, placed []*memberPlan) placement.Workload {
	var replicas, maxReplicas int32
	for _, m := range placed {
		for _, share := range m.entry.Replicas {
			if m.fixedShares && manifest.ID(share.ObjectReference) == workload.ID {
				replicas += share.Replicas
				maxReplicas += ptr.Deref(share.MaxReplicas, share.Replicas)
			}
		}
	}
	workload.Replicas = max(0, workload.Replicas-replicas)
	if workload.MaxReplicas != nil {
		workload.MaxReplicas = new(max(workload.Replicas, *workload.MaxReplicas-maxReplicas))
	}
	return workload
}

func (m *memberPlan) asTaker(previous *v1alpha1.ReplicaShare) placement.Taker {
	return placement.Taker{
		Member: m.Member, Group: m.Group, Previous: previous,
		Returns: m.returns(), Running: m.isRunning(), Troubled: m.isTroubled(), GainsOther: m.gains,
	}
}

// noteDivided adds a workload to those whose shares have details. It most likely has the index n there already.
func (d *decision) noteDivided(workload placement.Workload, n int) {
	divided := d.moves.divided
	if n >= len(divided) || divided[n].ID != workload.ID {
		n = slices.IndexFunc(divided, func(w placement.Workload) bool { return w.ID == workload.ID })
	}
	if n < 0 {
		d.moves.divided = append(divided, workload)
	} else {
		divided[n].Replicas = min(divided[n].Replicas, workload.Replicas)
	}
}

// reportDivision says what does not fit, and notes when to divide again.
func (d *decision) reportDivision(sharing *placement.Sharing, division *placement.Division, unmeasured string) {
	workload := sharing.Workload
	d.recheck(division.Recheck)
	d.moves.deferred = d.moves.deferred || division.Deferred
	if division.Unplaced > 0 {
		d.problem(v1alpha1.ReasonReplicasDoNotFit, "%d replicas of %s fit in no member%s",
			division.Unplaced, workload.ID, unmeasured)
		if workload.Rule.Strategy == v1alpha1.ReplicasCapacity {
			d.recheckIn(remeasureAfter)
		}
	}
	var replicas int32
	var members []string
	for i := range division.Shares {
		if stuck := detailOf(&division.Shares[i]).Unschedulable; stuck > 0 {
			replicas += stuck
			members = append(members, sharing.Takers[i].Member.Name)
		}
	}
	// The second division leaves out the members with closed gates, which may well have room.
	if replicas > 0 && !d.moves.again {
		d.problem(v1alpha1.ReasonReplicasDoNotFit,
			"%d replicas of %s cannot be scheduled in %s, and stay there because no other member has room%s",
			replicas, workload.ID, message.Some(members), unmeasured)
	}
}
