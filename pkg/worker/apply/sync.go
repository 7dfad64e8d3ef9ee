package apply

import (
	"context"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Sync makes the member match the assignment as far as it can. It sends one request
// for each object that must change and none for the others. It prunes only once
// every assigned object is applied. Calls that share a Memory must not overlap.
func Sync(ctx context.Context, cluster *member.Cluster, in Input, memory *Memory) Output {
	p := newParts(cluster, in, memory)
	defer p.recycle()

	// A crash at any later point loses track of nothing once the hub has the kinds, and the member the record.
	if kinds := in.ChartKinds(); !in.HasKinds(kinds) {
		out := p.reporter.stopped(outcome{state: v1alpha1.StatePending, reason: v1alpha1.ReasonApplying})
		out.Kinds = kinds
		return out
	}
	if err := p.ledger.open(ctx); err != nil {
		return p.reporter.stopped(outcomeOfError(manifest.ID{}, err))
	}

	for _, step := range stepsOf(&in.Rendering) {
		p.waves.enter(step.wave)
		if step.chart != nil {
			p.hooks.runStep(ctx, step)
			continue
		}
		tasks := p.waves.admit(ctx, step.objects)
		p.deliverer.deliverAll(ctx, tasks)
		p.pods.awaitSettling(ctx, tasks)
		p.pods.awaitWorkloadRefs(ctx, p.roster.tasks)
		p.deliverer.recordJobs(ctx, tasks)
	}

	p.pods.diagnose(ctx, p.roster.tasks)
	explainHooks(p.roster.tasks)
	explainWaits(p.roster.tasks)

	applied := p.roster.allApplied()
	leftovers := p.pruner.prune(ctx, applied)
	remarks := append(p.keptFields.overruledAutoscalers(ctx, p.roster.tasks), p.ledger.remarks()...)
	out := p.reporter.output(summary{
		applied:   applied,
		leftovers: leftovers,
		remarks:   remarks,
		jobs:      p.ledger.status(p.roster.tasks),
		pruneHold: p.pruneLimit.hold,
		hookKinds: p.inventory.hookKinds,
	})
	memory.shrink(cluster.Lookup)
	return out
}
