package plan

import (
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/plan/rollout"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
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

// awaitDependencies notes, for each member, a dependency that is not Ready there. A wait that cannot end is a problem.
func (d *decision) awaitDependencies(placed []*memberPlan) {
	for _, owner := range Dependencies(d.Bundle) {
		dependency := d.Dependencies[owner]
		for _, m := range placed {
			if m.waitingFor == "" && !readyIn(dependency, m.Member.Name) {
				m.waitingFor = owner.String()
			}
		}
		if dependency == nil {
			d.problem(v1alpha1.ReasonDependencyMissing, "dependsOn names %s, which does not exist", owner)
		} else if without := d.leftWithout(dependency, placed); len(without) > 0 {
			d.problem(v1alpha1.ReasonDependencyNotPlaced,
				"dependsOn names %s, which is not placed on %s; change the placement of either", owner, message.Some(without))
		}
	}
	if len(d.spec.DependsOn) == 0 {
		return
	}
	cycle := rollout.Cycle(d.owner, func(o manifest.Owner) []manifest.Owner { return Dependencies(d.Dependencies[o]) })
	if cycle != nil {
		var names []string
		for _, owner := range append(cycle, d.owner) {
			names = append(names, owner.Name)
		}
		d.problem(v1alpha1.ReasonDependencyCycle, "dependsOn goes round: %s", strings.Join(names, " -> "))
	}
}

// leftWithout returns the members that wait for a dependency which is not going to be placed on them.
func (d *decision) leftWithout(dependency *v1alpha1.Bundle, placed []*memberPlan) []string {
	if !StatusIsDecided(dependency) {
		return nil
	}
	// One that is invalid matches nobody.
	selector, _ := placement.NewSelector(dependency.Spec.Placement.MemberSelector)
	var names []string
	for _, m := range placed {
		entry := Entry(&dependency.Status, m.Member.Name)
		isThere := entry != nil && entry.Placement != v1alpha1.PlacementWithdrawn
		// A member that has only just joined, or got a label, may not be in the dependency's status yet.
		isComing := len(dependency.Status.Excluded) == 0 && selector.Matches(m.Member.Name, m.Member.Labels)
		if !isThere && !isComing && m.entry.Revision != d.stored.Revision {
			names = append(names, m.Member.Name)
		}
	}
	return names
}

// readyIn reports whether the latest revision of a Bundle runs in a member.
func readyIn(bundle *v1alpha1.Bundle, member string) bool {
	if bundle == nil || bundle.DeletionTimestamp != nil || !StatusIsDecided(bundle) {
		return false
	}
	entry := Entry(&bundle.Status, member)
	return entry != nil && entry.State == v1alpha1.StateReady && entry.Revision == bundle.Status.Revision
}
