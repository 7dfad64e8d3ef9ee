package plan

import (
	"errors"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/render"
	"github.com/flotilla-dev/flotilla/pkg/rollout"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Dependencies returns the Bundles that a Bundle waits for.
func Dependencies(bundle *v1alpha1.Bundle) []manifest.Owner {
	if bundle == nil {
		return nil
	}
	var owners []manifest.Owner
	for _, dependency := range bundle.Spec.DependsOn {
		owner := manifest.Owner{Name: dependency.Name}
		if dependency.Kind == v1alpha1.KindBundle {
			owner.Namespace = bundle.Namespace
		}
		owners = append(owners, owner)
	}
	return owners
}

// stage decides which revision each placed member runs.
func (d *decision) stage() error {
	placed := d.placed()
	d.awaitDependencies(placed)
	members := make([]rollout.Member, len(placed))
	for i, s := range placed {
		members[i] = rollout.Member{
			Name: s.Member.Name, Labels: s.Member.Labels, Revision: s.entry.Revision, ProgressingSince: s.was.ProgressingSince,
			Reachable: s.Member.Reachable(), Waiting: s.waitingFor != "", Untried: d.untried(s),
		}
		members[i].Health, members[i].Detail = d.healthOf(s)
	}
	result, err := rollout.Decide(rollout.Input{
		Policy: d.spec.Rollout, Revision: d.stored.Revision, LastGood: d.stored.LastGoodRevision,
		Status: d.stored.Rollout, Members: members, Now: d.Now,
	})
	if err != nil {
		return err
	}
	for i, s := range placed {
		a := result.Assignments[i]
		s.entry.Revision, s.entry.Stage, s.entry.ProgressingSince = a.Revision, a.Stage, a.ProgressingSince
	}
	d.plan.Status.Rollout, d.plan.Status.LastGoodRevision = result.Status, result.LastGood
	d.recheck(result.Recheck)

	if result.Status != nil {
		reason := map[v1alpha1.RolloutPhase]string{
			v1alpha1.RolloutBlocked:    result.Status.Reason,
			v1alpha1.RolloutPaused:     v1alpha1.ReasonRolloutPaused,
			v1alpha1.RolloutRolledBack: v1alpha1.ReasonRolledBack,
		}[result.Status.Phase]
		if reason != "" {
			d.problem(reason, "%s", result.Status.Message)
		}
	}
	return nil
}

// healthOf says how a member is doing on the revision that status assigns to it.
func (d *decision) healthOf(s *seat) (rollout.Health, string) {
	progress := d.Progress[s.Member.Name]
	a, report := progress.Assignment, progress.Report
	switch {
	case a == nil || a.Remove || a.Policy.Halt != "" || s.entry.Revision == 0 || !s.Member.Ready:
		return rollout.Unreported, ""
	case a.Idle() && s.was.State == v1alpha1.StateFailed:
		return rollout.Failed, s.was.Message
	case a.Idle():
		return rollout.Progressing, s.was.Message
	}
	if template, _ := d.Facts.Template(s.entry.Revision); report == nil || a.Template != template {
		return rollout.Unreported, ""
	}
	switch {
	case report.Running:
		return rollout.Ready, ""
	case report.Reason == v1alpha1.ReasonOwnedByOther:
		// An object is moved by listing it here first, so its owner has until the deadline to drop it.
	case report.State == v1alpha1.StateFailed || report.State == v1alpha1.StateConflict:
		return rollout.Failed, report.Message
	}
	return rollout.Progressing, report.Message
}

// untried names the divided workloads that the rollout changes and that run only in
// other members. With no replica, a workload is Ready whatever its image.
func (d *decision) untried(s *seat) []string {
	a, lastGood := d.Progress[s.Member.Name].Assignment, d.stored.LastGoodRevision
	if d.spec.Rollout == nil || lastGood == 0 || lastGood == d.stored.Revision || s.was.Revision != d.stored.Revision || a == nil || a.Template == nil {
		return nil
	}
	var names []string
	for _, share := range a.Shares {
		if id := manifest.ID(share.ObjectReference); share.Replicas == 0 && d.runsElsewhere(id) {
			before := *a
			if before.Template, _ = d.Facts.Template(lastGood); d.hashOf(&before, id) != d.hashOf(a, id) {
				names = append(names, id.String())
			}
		}
	}
	return names
}

// runsElsewhere reports whether some member has a replica of the workload, or is yet to hear of it.
func (d *decision) runsElsewhere(id manifest.ID) bool {
	return slices.ContainsFunc(d.seats, func(s *seat) bool {
		return !slices.ContainsFunc(s.was.Replicas, func(share v1alpha1.ReplicaShare) bool {
			return manifest.ID(share.ObjectReference) == id && share.Replicas == 0
		})
	})
}

// hashOf returns the hash of an object as an assignment renders it, or "" if it does not.
func (d *decision) hashOf(a *Assignment, id manifest.ID) string {
	if a.Template == nil {
		return ""
	}
	if order, err := a.Order(d.owner, nil); err == nil {
		if i := slices.IndexFunc(order.Objects, func(o *manifest.Object) bool { return o.ID == id }); i >= 0 {
			return order.Objects[i].Hash
		}
	}
	return ""
}

// awaitDependencies notes, for each member, a dependency that is not Ready there.
func (d *decision) awaitDependencies(placed []*seat) {
	for _, owner := range Dependencies(d.Bundle) {
		dependency := d.Dependency(owner)
		if dependency == nil {
			d.problem(v1alpha1.ReasonDependencyMissing, "dependsOn names %s, which does not exist", owner)
		}
		for _, s := range placed {
			if s.waitingFor == "" && !readyIn(dependency, s.Member.Name) {
				s.waitingFor = owner.String()
			}
		}
	}
	if len(d.spec.DependsOn) == 0 {
		return
	}
	if cycle := rollout.Cycle(d.owner, func(o manifest.Owner) []manifest.Owner { return Dependencies(d.Dependency(o)) }); cycle != nil {
		var names []string
		for _, owner := range append(cycle, d.owner) {
			names = append(names, owner.Name)
		}
		d.problem(v1alpha1.ReasonDependencyCycle, "dependsOn goes round: %s", strings.Join(names, " -> "))
	}
}

// readyIn reports whether the latest revision of a Bundle runs in a member.
func readyIn(bundle *v1alpha1.Bundle, member string) bool {
	if bundle == nil || bundle.DeletionTimestamp != nil || bundle.Status.ObservedGeneration != bundle.Generation {
		return false
	}
	entry := Entry(&bundle.Status, member)
	return entry != nil && entry.State == v1alpha1.StateReady && entry.Revision == bundle.Status.Revision
}

// loadTemplates finds the content of each member's revision.
func (d *decision) loadTemplates() error {
	load := func(revision int64) (*render.Template, *Problem, error) {
		template, err := d.Facts.Template(revision)
		if problem, ok := errors.AsType[*Problem](err); ok {
			return nil, problem, nil
		}
		return template, nil, err
	}
	// What is wrong with the latest revision is told before any member has it.
	_, problem, err := load(d.stored.Revision)
	if problem != nil {
		d.problem(problem.Reason, "%s", problem.Message)
	}
	for _, s := range d.seats {
		if err == nil && s.entry.Revision != 0 && s.Placement != v1alpha1.PlacementWithdrawn {
			s.template, s.blocked, err = load(s.entry.Revision)
		}
	}
	return err
}

// templates returns those that members are to have.
func (d *decision) templates() []*render.Template {
	var templates []*render.Template
	for _, s := range d.seats {
		if s.template != nil && !slices.Contains(templates, s.template) {
			templates = append(templates, s.template)
		}
	}
	return templates
}
