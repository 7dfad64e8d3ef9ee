package plan

import (
	"fmt"
	"iter"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxDivisionWork bounds the work of dividing all workloads of a revision: workloads times weights times members.
const maxDivisionWork = 256 << 20

// Work estimates what Decide will take, as bytes to go through, so that its caller can wait for a turn or refuse.
// It comes in parts, each of which also covers the work of estimating the later ones.
func Work(in *Input) iter.Seq[int] {
	return func(yield func(int) bool) {
		spec, members := &in.Bundle.Spec, expectedMembers(in)
		if !yield(len(in.Dependents) * len(in.Bundle.Status.Clusters)) {
			return
		}
		if in.Bundle.DeletionTimestamp != nil {
			return
		}
		choosing := placementWork(&spec.Placement, in.Fleet.Len()) + stagesWork(spec.Rollout, members)
		if !yield(choosing+dependenciesWork(in, members)) || !yield(gatesWork(in)) {
			return
		}
		for _, revision := range in.Revisions {
			if len(spec.Replicas) == 0 || revision.Template == nil {
				continue
			}
			generic := revision.Template.Generic()
			if !yield(generic.MatchingWork(spec.Replicas)) || !yield(divisionWork(generic, spec.Replicas, members)) {
				return
			}
		}
	}
}

// expectedMembers returns on about how many members the Bundle will be placed.
func expectedMembers(in *Input) int {
	spec := &in.Bundle.Spec.Placement
	switch {
	case spec.Count != nil:
		return min(int(*spec.Count), in.Fleet.Len())
	case len(spec.Clusters) > 0:
		return len(spec.Clusters)
	case StatusIsDecided(in.Bundle):
		// Only the fleet's administrators can make the same selector choose more.
		return len(in.Bundle.Status.Clusters)
	}
	return in.Fleet.Len()
}

// placementWork estimates what choosing members from a fleet takes.
// It is light for any ordinary placement, however large the fleet.
func placementWork(p *v1alpha1.Placement, fleet int) int {
	work := placement.SelectorWork(p.MemberSelector, fleet) + fleet*(len(p.Tolerations)+8*len(p.SpreadBy))
	for i := range p.Preferences {
		work += placement.SelectorWork(p.Preferences[i].MemberSelector, fleet)
	}
	return work
}

// stagesWork estimates what sorting members into stages takes.
func stagesWork(r *v1alpha1.Rollout, members int) (work int) {
	if r == nil {
		return 0
	}
	for i := range r.Stages {
		work += placement.SelectorWork(r.Stages[i].MemberSelector, members)
	}
	return work
}

// dependenciesWork estimates what it takes to see whether each dependency is, or will be, in each member.
func dependenciesWork(in *Input, members int) (work int) {
	for _, owner := range Dependencies(in.Bundle) {
		work += members
		if dependency := in.Dependencies[owner]; dependency != nil {
			work += placement.SelectorWork(dependency.Spec.Placement.MemberSelector, members)
		}
	}
	return work
}

// gatesWork estimates what it takes to ask the gates of the members.
func gatesWork(in *Input) int {
	status := &in.Bundle.Status
	work := len(status.MemberApprovals)*len(status.Clusters) + termsWork(in)
	timed := in.Fleet.Timed()
	if len(timed) == 0 {
		return work
	}
	selector, _ := placement.NewSelector(in.Bundle.Spec.Placement.MemberSelector) // An invalid one matches nobody.
	for _, m := range timed {
		if !selector.Matches(m.Name, m.Labels) {
			continue
		}
		// It is asked about the latest revision, the last good one, and all else.
		work += 3 * m.Changes.Work()
	}
	return work
}

// termsWork estimates what it takes to compare the terms of each member that has a gate with those on offer.
func termsWork(in *Input) int {
	gated := min(in.Fleet.Gated(), expectedMembers(in)+len(in.Bundle.Status.Clusters))
	if gated == 0 {
		return 0
	}
	const passes, perValue = 8, 128
	size := in.Bundle.Spec.Drift.Size()
	for i := range in.Bundle.Status.Terms {
		size = max(size, in.Bundle.Status.Terms[i].Size())
	}
	values := 0
	for _, revision := range in.Revisions {
		values = max(values, countValues(revision.Host))
		for _, variant := range revision.Variants {
			values = max(values, countValues(variant.Host))
		}
	}
	return gated * passes * (size + perValue*values)
}

func countValues(references []HostReference) (count int) {
	for _, reference := range references {
		count += len(reference.Values)
	}
	return count
}

// divisionWork estimates what reading and dividing the workloads of a template takes.
func divisionWork(generic *template.Template, rules []v1alpha1.ReplicaRule, members int) int {
	counts, weight := generic.Matched(rules)
	dividing := 0
	for i, count := range counts {
		dividing += count * ruleWork(&rules[i], members)
	}
	// A division that would take more is refused before it begins.
	return weight + min(dividing, maxDivisionWork)
}

// ruleWork estimates what dividing one workload by a rule takes.
func ruleWork(rule *v1alpha1.ReplicaRule, members int) int {
	const perMember, perWeight = 32, 64
	work := 1 + perMember*members
	for _, weight := range rule.Weights {
		work += perWeight + placement.SelectorWork(weight.MemberSelector, members)
	}
	return work
}

// checkDivisionWork fails if dividing all the workloads would take too much.
func checkDivisionWork(workloads []placement.Workload, members int) error {
	byRule := map[*v1alpha1.ReplicaRule]int{}
	total := 0
	for _, w := range workloads {
		if byRule[w.Rule] == 0 {
			byRule[w.Rule] = ruleWork(w.Rule, members)
		}
		total += byRule[w.Rule]
	}
	if total > maxDivisionWork {
		return fmt.Errorf("spec.replicas: weighing %d workloads for %d members takes too much work; "+
			"use fewer weights, or split the Bundle", len(workloads), members)
	}
	return nil
}
