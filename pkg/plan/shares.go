package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// maxRecords and maxKinds keep the largest status within what etcd takes beside the largest spec.
	maxRecords = 20000
	maxKinds   = 500

	// remeasureAfter is how soon a division that depends on the members is tried again.
	remeasureAfter = 5 * time.Second
	// maxAsked is how many members are asked about a kind before it counts as unknown.
	maxAsked = 5
)

var errTooManyKinds = &Problem{
	v1alpha1.ReasonStatusTooLarge, fmt.Sprintf("the inventory would have more than %d kinds; split the Bundle",
		maxKinds),
}

// divide gives each placed member its shares. Each revision is divided among all
// placed members, and a member takes its share of the revision that it runs.
// A member on its way out keeps the shares that it has.
func (d *decision) divide() error {
	kinds := len(d.stored.Inventory.Kinds)
	for _, revision := range d.revisionsInUse() {
		template := revision.Template
		err := d.divideRevision(revision)
		if _, waiting := errors.AsType[*Wait](err); waiting {
			return err
		}
		problem, ok := errors.AsType[*Problem](err)
		if err != nil && !ok {
			problem = &Problem{v1alpha1.ReasonDivisionFailed, message.Shorten(err.Error())}
			d.recheck(d.Now.Add(remeasureAfter))
		}
		if kinds+len(template.Kinds()) > maxKinds && len(mergeKinds(d.stored.Inventory.Kinds, template)) > maxKinds {
			problem = errTooManyKinds
		}
		for _, m := range d.members {
			if m.template.Shared() == template && problem != nil {
				m.template = nil
				m.blocked = problem
				m.entry.Replicas = m.was.Replicas
				m.moved = false
			}
		}
	}
	if err := d.awaitAnswers(); err != nil {
		return err
	}
	d.handOver()
	for i := 0; !d.moves.again && i < len(d.members); i++ {
		d.members[i].offered = d.members[i].entry.Replicas
	}
	return nil
}

// revisionsInUse returns the revisions whose templates members are to have, each template once.
func (d *decision) revisionsInUse() []Revision {
	var revisions []Revision
	for _, m := range d.members {
		isIts := func(r Revision) bool { return r.Template == m.template.Shared() }
		if m.template != nil && !slices.ContainsFunc(revisions, isIts) {
			revisions = append(revisions, d.Revisions[m.entry.Revision])
		}
	}
	return revisions
}

// workloadsOf returns those that the rules divide in a template.
func (d *decision) workloadsOf(
	t *template.Template, scale map[schema.GroupKind]manifest.Pointer,
) ([]placement.Workload, error) {
	if len(d.spec.Replicas) == 0 || d.deleting() {
		return nil, nil
	}
	if known, ok := d.workloads[t]; ok {
		return known, nil
	}
	// Work has counted this, so it needs no meter.
	workloads, err := t.Generic().Workloads(nil, d.spec.Replicas, scale)
	if err != nil {
		return nil, err
	}
	if d.workloads == nil {
		d.workloads = map[*template.Template][]placement.Workload{}
	}
	d.workloads[t] = workloads
	return workloads, nil
}

func (d *decision) divideRevision(revision Revision) error {
	template := revision.Template
	scale, err := d.scalePaths(template.Generic())
	if err != nil {
		return err
	}
	workloads, err := d.workloadsOf(template, scale)
	if err != nil {
		return err
	}
	expiring := 0
	for _, m := range d.members {
		if m.template.Shared() == template {
			expiring = max(expiring, m.template.Expiring())
		}
	}
	if records := (len(workloads) + 2*expiring) * len(d.members); records > maxRecords {
		return &Problem{v1alpha1.ReasonStatusTooLarge, fmt.Sprintf(
			"divided workloads plus twice the Jobs with a TTL, times members, come to %d, "+
				"and status holds at most %d; split the Bundle",
			records, maxRecords)}
	}
	for _, m := range d.members {
		if m.template.Shared() == template {
			m.scale = scale
		}
	}
	if d.spec.Suspend || d.deleting() {
		return nil
	}

	placed := d.placed()
	if err := checkDivisionWork(workloads, len(placed)); err != nil {
		return err
	}
	// The shares of all members lie in one list, member after member.
	shares := make([]v1alpha1.ReplicaShare, len(placed)*len(workloads))
	for _, m := range placed {
		m.gains = false
	}
	clear(d.moves.promised)
	for n, workload := range workloads {
		divided, err := d.divideWorkload(revision, n, workload, placed)
		if err != nil {
			return err
		}
		for i := range placed {
			shares[i*len(workloads)+n] = divided[i]
		}
	}
	for i, m := range placed {
		if m.template.Shared() == template && !m.fixedShares {
			m.entry.Replicas = nil
			if len(workloads) > 0 {
				m.entry.Replicas = slices.Clip(shares[i*len(workloads):][:len(workloads)])
			}
		}
	}
	return nil
}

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
	sharing := placement.Sharing{
		Owner: d.owner, Placement: &d.spec.Placement, Workload: workload, Survey: survey,
		Evening: d.eveningOf(workload.Rule), Now: d.Now,
	}
	if placement.Remembers(sharing.Placement, workload.Rule) {
		d.noteDivided(workload, n)
		mayMove := placement.Moves(sharing.Placement, workload.Rule) || sharing.Evening != placement.Leave
		sharing.Still = !mayMove || !d.revisionsAgree(revision.Template, workload, placed)
	}
	isFixed := func(m *memberPlan) bool { return m.fixedShares }
	if slices.ContainsFunc(placed, isFixed) {
		sharing.Workload = restOf(workload, placed)
		able = slices.DeleteFunc(able, func(i int) bool { return isFixed(placed[i]) })
		if len(able) == 0 {
			sharing.Workload.Replicas = 0
		}
	}
	divideAmong := func(takers []int) (placement.Division, error) {
		sharing.Takers = make([]placement.Taker, len(takers))
		for n, i := range takers {
			sharing.Takers[n] = placed[i].asTaker(previous[i])
		}
		return placement.Divide(sharing)
	}
	takers := slices.DeleteFunc(slices.Clone(able), func(i int) bool { return placed[i].Member.Maintenance })
	division, err := divideAmong(takers)
	if len(takers) < len(able) && (len(takers) == 0 || division.Unplaced > 0) {
		// The replicas of a member in maintenance stay there if they fit nowhere else.
		takers = able
		division, err = divideAmong(takers)
	}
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
		if m := placed[takers[n]]; !d.moves.again && m.template.Shared() == revision.Template {
			m.moved = true
		}
	}

	beginsToMove := len(takers) < len(able) && slices.ContainsFunc(able, func(i int) bool {
		return placed[i].Member.Maintenance && placed[i].was.Maintenance != v1alpha1.MaintenanceMoving
	})
	if sharing.Still && !beginsToMove && d.restsBetweenRevisions(placed) {
		for _, i := range takers {
			m := placed[i]
			if previous[i] != nil && m.was.Revision == m.entry.Revision &&
				(previous[i].MaxReplicas == nil) == (workload.MaxReplicas == nil) {
				shares[i].Replicas = previous[i].Replicas
				shares[i].MaxReplicas = previous[i].MaxReplicas
			}
		}
	}
	return shares, nil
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

// scalePaths asks members about the kinds whose scale subresource the template cannot know.
func (d *decision) scalePaths(template *template.Template) (map[schema.GroupKind]manifest.Pointer, error) {
	var kinds []schema.GroupKind
	if len(d.spec.Replicas) > 0 {
		kinds = template.Targets(d.spec.Replicas)
	}
	// A member with a gate may keep shares for which there is no rule any more.
	for _, m := range d.members {
		for i := 0; m.gate != nil && i < len(m.was.Replicas); i++ {
			kind := manifest.ID(m.was.Replicas[i].ObjectReference).GroupKind()
			if !template.KnowsScale(kind) && !slices.Contains(kinds, kind) {
				kinds = append(kinds, kind)
			}
		}
	}
	if len(kinds) == 0 {
		return nil, nil
	}
	scale := map[schema.GroupKind]manifest.Pointer{}
	for _, kind := range kinds {
		path, err := d.scalePath(kind)
		if err != nil {
			return nil, fmt.Errorf("finding the scale subresource of %s: %w", kind, err)
		}
		if path != nil {
			scale[kind] = path
		}
	}
	return scale, nil
}

// scalePath takes the word of the first Ready member that can tell.
func (d *decision) scalePath(kind schema.GroupKind) (manifest.Pointer, error) {
	asked, failure := 0, "no member is Ready to ask"
	for _, m := range d.members {
		if !m.Member.Ready || asked == maxAsked {
			continue
		}
		asked++
		question := assignment.Question{Member: m.Member.Name, ScaleOf: kind}
		answer, ok := d.answer(question)
		if !ok {
			return nil, &Wait{For: m.Member.Name + " to answer", Questions: []assignment.Question{question}}
		}
		if answer.Failure == "" {
			return answer.ScalePath, nil
		}
		failure = answer.Failure
	}
	return nil, errors.New(failure)
}

// answer looks up what a member has replied, and notes that the decision rests on it.
func (d *decision) answer(question assignment.Question) (assignment.Answer, bool) {
	answer, ok := d.Answers[question]
	if ok {
		d.plan.Questions = append(d.plan.Questions, question)
	}
	return answer, ok
}
