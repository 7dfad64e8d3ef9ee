package plan

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/rollout"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// chooseRevisions decides which revision each placed member runs, and each that gives way.
func (d *decision) chooseRevisions() error {
	placed := d.toUpdate()
	d.awaitDependencies(placed)
	runsElsewhere, returns := sync.OnceValue(d.runningSomewhere), d.returnsToLastGood()
	unresolved := d.unresolved() != nil
	members := make([]rollout.Member, len(placed))
	for i, m := range placed {
		members[i] = rollout.Member{
			Name: m.Member.Name, Labels: m.Member.Labels, Revision: m.entry.Revision,
			ProgressingSince: m.was.ProgressingSince, Relapsed: m.was.Relapsed,
			Reachable: m.Member.Reachable(), Waiting: m.waitingFor != "" || unresolved,
			Untried: d.untried(m, runsElsewhere),
		}
		members[i].Health, members[i].Detail = d.healthOf(m)
		members[i].Same = returns && m.entry.Revision == d.stored.LastGoodRevision
		if reason, message := heldBy(m); reason != "" && m.entry.Revision == d.stored.Revision {
			members[i].Held, members[i].Detail = reason, message
		}
		d.gateRevisions(m, &members[i])
	}
	result, err := rollout.Decide(rollout.Input{
		Policy: d.spec.Rollout, Revision: d.stored.Revision, LastGood: d.stored.LastGoodRevision,
		Status: d.stored.Rollout, Members: members, Emergency: InEmergency(d.stored, d.stored.Revision),
		Samples: d.Samples, Now: d.Now,
	})
	if err != nil {
		return err
	}
	if unresolved && result.Status != nil && result.Status.Phase == v1alpha1.RolloutProgressing {
		result.Status.Message = fmt.Sprintf("revision %d does not have all its commits and versions yet", d.stored.Revision)
	}
	d.plan.Status.Rollout = result.Status
	d.plan.Status.LastGoodRevision = result.LastGood
	d.plan.Checks = result.Checks
	for i, m := range placed {
		a := result.Assignments[i]
		m.entry.Revision = a.Revision
		m.entry.Stage = a.Stage
		m.entry.ProgressingSince = a.ProgressingSince
		m.entry.Relapsed = a.Relapsed
		d.noteWayBack(m)
		d.report(m, a.Gate)
	}
	d.recheck(result.Recheck)

	if result.Status != nil {
		reason := map[v1alpha1.RolloutPhase]string{
			v1alpha1.RolloutBlocked:    result.Status.Reason,
			v1alpha1.RolloutPaused:     v1alpha1.ReasonRolloutPaused,
			v1alpha1.RolloutRolledBack: v1alpha1.ReasonRolledBack,
		}[result.Status.Phase]
		if reason != "" && !isHeldByGate(reason) {
			d.problem(reason, "%s", result.Status.Message)
		}
	}
	return nil
}

// noteWayBack gives a member's entry the revision to which an automatic rollback may take it without asking its gate.
func (d *decision) noteWayBack(m *memberPlan) {
	good := d.plan.Status.LastGoodRevision
	hasMovedOn := m.entry.Revision != good && m.entry.Revision != 0
	hadGood := m.was.Placement != v1alpha1.PlacementWithdrawn && (m.was.Revision == good || m.was.ReturnRevision == good)
	if d.spec.Rollout != nil && hasMovedOn && hadGood {
		m.entry.ReturnRevision = good
	}
}

// returnsToLastGood reports whether the latest revision is another one with the content of
// the last good one, as after a rollback.
func (d *decision) returnsToLastGood() bool {
	return d.spec.Rollout != nil && d.stored.LastGoodRevision != d.stored.Revision &&
		d.sameContent(d.stored.LastGoodRevision, d.stored.Revision)
}

// heldBy returns the reason and message of a hold that keeps a member from finishing its revision, if there is one.
func heldBy(m *memberPlan) (reason, message string) {
	reason = m.was.Reason
	message = m.was.Message
	if result := m.last.Result; result != nil {
		if result.Failure != "" {
			return "", ""
		}
		reason = result.Reason
		message = result.Message
	}
	switch reason {
	case v1alpha1.ReasonHeld, v1alpha1.ReasonPrunesHeld, v1alpha1.ReasonHostValuesHeld, v1alpha1.ReasonGateClosed:
		return reason, message
	}
	return "", ""
}

// healthOf says how a member is doing on the revision that status assigns to it.
func (d *decision) healthOf(m *memberPlan) (rollout.Health, string) {
	a, result := m.last.Assignment, m.last.Result
	switch {
	case a == nil || a.Remove || a.Halt != "" || m.entry.Revision == 0 || !m.Member.Ready:
		return rollout.Unreported, ""
	case a.Idle() && m.was.State == v1alpha1.StateFailed:
		return rollout.Failed, m.was.Message
	case a.Idle():
		return rollout.Progressing, m.was.Message
	}
	if result == nil || a.TemplateDigest != d.revisionIn(m, m.entry.Revision).Template.Digest() {
		return rollout.Unreported, ""
	}
	switch {
	case result.Running:
		return rollout.Ready, ""
	case result.Reason == v1alpha1.ReasonHeld && result.Failure != "":
		return rollout.Failed, result.Failure
	case result.Reason == v1alpha1.ReasonOwnedByOther:
		// An object is moved by listing it in its new Bundle first, so this is no failure
		// until the deadline has passed.
	case result.State == v1alpha1.StateFailed || result.State == v1alpha1.StateConflict:
		return rollout.Failed, d.withCommits(m.entry.Revision, result.Reason, result.Message)
	}
	return rollout.Progressing, result.Message
}

// untried names the divided workloads that the rollout changes and that run only in
// other members. With no replica, a workload is Ready whatever its image.
func (d *decision) untried(m *memberPlan, runsElsewhere func() func(manifest.ID) bool) []string {
	changed := d.Changed[m.Member.Name]
	if len(changed) == 0 {
		return nil
	}
	var names []string
	for _, share := range m.last.Assignment.Divided().Shares {
		id := manifest.ID(share.ObjectReference)
		if d.Revisions[d.stored.Revision].leavesOut(m, id) {
			continue
		}
		if share.Replicas == 0 && changed.Has(id) && runsElsewhere()(id) {
			names = append(names, id.String())
		}
	}
	return names
}

// ToCompare returns the assignments for which Input.Changed must be filled in: those that give a member the
// revision that is rolling out, with no replica of some workload. Finding the changes takes renders, which a
// decision leaves to its caller.
func ToCompare(in *Input) []*assignment.Assignment {
	spec, status := &in.Bundle.Spec, &in.Bundle.Status
	rolling := spec.Rollout != nil && status.LastGoodRevision != 0 && status.LastGoodRevision != status.Revision
	if !rolling || spec.Suspend || in.Bundle.DeletionTimestamp != nil {
		return nil
	}
	isEmpty := func(share v1alpha1.ReplicaShare) bool { return share.Replicas == 0 }
	var assignments []*assignment.Assignment
	for _, delivery := range in.Deliveries {
		a := delivery.Assignment
		if a.TemplateDigest.IsZero() || !slices.ContainsFunc(a.Divided().Shares, isEmpty) {
			continue
		}
		if entry := Entry(status, a.Member.Name); entry != nil && entry.Revision == status.Revision {
			assignments = append(assignments, a)
		}
	}
	return assignments
}

// runningSomewhere returns a function that reports whether some member has a replica of a
// workload, or is yet to hear of it.
func (d *decision) runningSomewhere() func(manifest.ID) bool {
	without := map[manifest.ID]int{}
	for _, m := range d.members {
		for _, share := range m.was.Replicas {
			if share.Replicas == 0 {
				without[manifest.ID(share.ObjectReference)]++
			}
		}
	}
	return func(id manifest.ID) bool { return without[id] < len(d.members) }
}

// loadTemplates finds the content of each member's revision.
func (d *decision) loadTemplates() error {
	load := func(number int64, revision Revision) (*template.Template, *Problem, error) {
		if problem, ok := errors.AsType[*Problem](revision.Err); ok {
			return nil, &Problem{problem.Reason, d.withCommits(number, problem.Reason, problem.Message)}, nil
		}
		return revision.Template, nil, revision.Err
	}
	// Status says what is wrong with the latest revision even while no member is to have it yet.
	_, problem, err := load(d.stored.Revision, d.Revisions[d.stored.Revision])
	if err != nil {
		return err
	}
	if problem != nil && !d.deleting() {
		d.problem(problem.Reason, "%s", problem.Message)
	}
	for _, m := range d.members {
		if m.entry.Revision == 0 || m.Placement == v1alpha1.PlacementWithdrawn || d.wouldLoseEarly(m) {
			continue
		}
		m.template, m.blocked, err = load(m.entry.Revision, d.revisionIn(m, m.entry.Revision))
		if err != nil {
			return err
		}
		if d.lacksOwn(m) && m.Placement == v1alpha1.PlacementPlaced && !m.Member.Maintenance {
			d.reportLack(m, m.entry.Revision, m.blocked)
		}
	}
	d.reportUnusedImages()
	return nil
}

// templates returns those that members are to have.
func (d *decision) templates() []*template.Template {
	var templates []*template.Template
	seen := sets.New[*template.Template](nil)
	for _, m := range d.members {
		if !seen.Has(m.template) {
			templates = append(templates, m.template)
			seen.Insert(m.template)
		}
	}
	return templates
}
