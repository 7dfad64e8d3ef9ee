package bundle

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/render"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxForeseen is the size up to which compiling a spec once more costs less than a write.
const maxForeseen = 32 << 10

// Planner lets the registry ask the controller, while one runs in this process.
type Planner struct {
	running atomic.Pointer[Controller]
}

// FirstStatus returns the first decision about a Bundle that is being created, if that
// needs no request and has nothing to warn of. Otherwise the controller writes it itself.
func (p *Planner) FirstStatus(ctx context.Context, bundle *v1alpha1.Bundle) *v1alpha1.BundleStatus {
	c, spec, owner := p.running.Load(), &bundle.Spec, plan.OwnerOf(bundle)
	if c == nil || spec.Suspend || spec.Rollout != nil || len(spec.FromHost)+len(spec.DependsOn)+len(spec.Replicas) > 0 ||
		spec.Size() > maxForeseen || !c.fleet.surveyed(c.dispatcher, c.started) {
		return nil
	}
	// What is known under this name may be of an earlier Bundle.
	if progress, found := c.dispatcher.Progress(owner); len(progress)+len(found) > 0 {
		return nil
	}
	decided, err := c.decide(ctx, &facts{
		Controller: c, ctx: ctx, owner: owner, bundle: bundle,
		entry: &entry{compiled: map[int64]*compiled{}}, asked: map[int64]answer[*render.Template]{},
	})
	if err != nil || len(decided.Problems) > 0 ||
		slices.ContainsFunc(decided.Status.Clusters, func(entry v1alpha1.ClusterStatus) bool { return !applying(entry) }) {
		return nil
	}
	return &decided.Status
}
