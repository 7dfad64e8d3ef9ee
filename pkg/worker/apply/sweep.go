package apply

import (
	"context"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
)

// sweeper sees to the hooks whose stage is over. It deletes those with the policy hook-succeeded,
// and Jobs and Pods that their chart no longer has. Other Jobs get their TTL.
type sweeper struct {
	*scope
	remover *remover
	writer  *writer
}

// chartOfHook returns the chart that an object was made for as a hook, if that chart is still in the member.
// live may be nil.
func chartOfHook(r *record.Record, live *member.Object) (chart string, found bool) {
	if live == nil || live.Hook == "" {
		return "", false
	}
	chart = record.ChartOfHook(live.Hook)
	return chart, r.Charts[chart].Present()
}

// sweep returns the hooks that could not be dealt with.
func (s *sweeper) sweep(ctx context.Context) []finding {
	if s.Halt != "" || s.Held.HasCharts() {
		return nil
	}
	tasks := s.finishedHooks(ctx)
	s.each(tasks, func(t *task) { s.sweepOne(ctx, t) })
	var leftovers []finding
	for _, t := range tasks {
		if !t.outcome.ok() {
			leftovers = append(leftovers, finding{t.ID, t.outcome})
		} else if s.cluster.Lookup(t.ID) == nil {
			s.memory.forget(t.ID)
		}
	}
	return leftovers
}

// finishedHooks returns a task for each hook whose stage is over, with its manifest if its chart still has one.
func (s *sweeper) finishedHooks(ctx context.Context) []*task {
	var tasks []*task
	// A hook that still runs may need the others of its stage, such as its ServiceAccount.
	var needed []string
	for _, live := range s.runningHooks() {
		if s.policy().Awaits(new(liveOf(live))) {
			needed = append(needed, live.Hook)
		}
	}
	for name := range s.Record.Get().Charts {
		needed = append(needed, s.Record.Get().InterruptedMarks(name)...)
	}
	for _, id := range s.cluster.Owned(s.Owner) {
		live := s.cluster.Lookup(id)
		name, isHook := chartOfHook(s.Record.Get(), live)
		if !isHook || live.Hook == s.Record.Get().HookMark(name) || manifestOf(s.Objects, id) != nil {
			continue
		}
		if slices.Contains(needed, live.Hook) || s.keepsFailed(live) {
			continue
		}
		resource, err := s.cluster.Resolve(ctx, id.GroupKind(), "")
		if err != nil {
			continue
		}
		t := s.newTask(resource, id)
		t.memory = s.memory.of(id)
		t.latest = live
		if chart := s.Chart(name); chart != nil {
			t.want = manifestOf(chart.Hooks, id)
		} else if !live.Fleeting {
			// The chart is leaving, and what is left of its hooks goes last.
			continue
		}
		tasks = append(tasks, t)
	}
	return tasks
}

func (s *sweeper) sweepOne(ctx context.Context, t *task) {
	live := t.latest
	kind := t.ID.GroupKind()
	droppedRun := t.want == nil && (kind == manifest.Job || kind == manifest.Pod)
	switch {
	case live.Fleeting || droppedRun:
		t.want = nil
		// A hook whose deletion would lose data stays until its chart goes, even if the chart asks to have it deleted.
		if !verdict.Protected(t.ID, live.Prune, live.Adopted) {
			s.remover.remove(ctx, t)
		}
	case t.want != nil && t.want.TTL != nil:
		if err := s.writer.letExpire(ctx, t, live); err != nil {
			t.outcome = outcomeOfRemoval(t.ID, err)
		}
	}
}
