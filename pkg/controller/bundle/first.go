package bundle

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxFirstStatusSpec is the size up to which compiling a spec once more costs less than a write.
const maxFirstStatusSpec = 32 << 10

// Planner gives the registry the first status of a new Bundle, while a controller runs in this process.
type Planner struct {
	running atomic.Pointer[Controller]
}

// FirstStatus returns the first decision about a Bundle that is being created, if that
// needs no request and has nothing to warn of. Otherwise the controller writes it itself.
func (p *Planner) FirstStatus(ctx context.Context, bundle *v1alpha1.Bundle) *v1alpha1.BundleStatus {
	c, spec := p.running.Load(), &bundle.Spec
	if c == nil || spec.Suspend || spec.Rollout != nil || len(spec.Charts)+len(spec.FromHost)+len(spec.DependsOn)+len(spec.Replicas) > 0 || spec.Size() > maxFirstStatusSpec {
		return nil
	}
	c.updateFleet()
	// Heavy work would have to wait for a turn, which a request must not do for something that it can leave to the controller.
	meter := budget.NewLightMeter(ctx)
	in, err := c.gather(ctx, &snapshot{entry: &entry{}, bundle: bundle, wanted: assignment.WantedBy(bundle), meter: meter, early: true})
	if err != nil || len(in.Deliveries)+len(in.Strays) > 0 {
		return nil
	}
	decided, err := plan.Decide(in)
	if err != nil || len(decided.Problems) > 0 ||
		slices.ContainsFunc(decided.Status.Clusters, func(entry v1alpha1.ClusterStatus) bool { return !applying(entry) }) {
		return nil
	}
	return &decided.Status
}
