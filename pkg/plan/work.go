package plan

import (
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxDivisionWork bounds the work of dividing all workloads of a revision: workloads times weights times members.
const maxDivisionWork = 256 << 20

// placementWork estimates what choosing members from a fleet takes, in the bytes of a budget.Meter.
// It is light for any ordinary placement, however large the fleet.
func placementWork(p *v1alpha1.Placement, fleet int) int {
	return placement.SelectorWork(p.MemberSelector, fleet) + fleet*(len(p.Tolerations)+8*len(p.SpreadBy))
}

// stagesWork estimates what sorting members into stages takes.
func stagesWork(r *v1alpha1.Rollout, members int) (work int) {
	for i := 0; r != nil && i < len(r.Stages); i++ {
		work += placement.SelectorWork(r.Stages[i].MemberSelector, members)
	}
	return work
}

// divisionWork estimates what dividing each of the workloads takes. It fails if they come to too much.
func divisionWork(workloads []placement.Workload, members int) ([]int, error) {
	const perMember, perWeight = 32, 64
	byRule, each, total := map[*v1alpha1.ReplicaRule]int{}, make([]int, len(workloads)), 0
	for i, w := range workloads {
		if byRule[w.Rule] == 0 {
			byRule[w.Rule] = 1 + perMember*members
			for _, weight := range w.Rule.Weights {
				byRule[w.Rule] += perWeight + placement.SelectorWork(weight.MemberSelector, members)
			}
		}
		each[i] = byRule[w.Rule]
		total += each[i]
	}
	if total > maxDivisionWork {
		return nil, budget.Exceeded("spec.replicas: weighing %d workloads for %d members takes too much work; use fewer weights, or split the Bundle", len(workloads), members)
	}
	return each, nil
}
