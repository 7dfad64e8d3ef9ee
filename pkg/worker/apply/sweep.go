package apply

import (
	"context"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
)

// chartOfHook returns the chart that an object was made for as a hook, if that chart is still in the member. live may be nil.
func (s *syncer) chartOfHook(live *member.Object) (name string, state record.Chart, present bool) {
	if live == nil || live.Hook == "" {
		return "", record.Chart{}, false
	}
	name, _, _ = strings.Cut(live.Hook, "/")
	state = s.Record.Get().Charts[name]
	return name, state, state.Present()
}

// sweepHooks sees to the hooks whose stage is over, and returns those that could not be dealt with. It deletes
// those with the policy hook-succeeded, and Jobs and Pods that their chart no longer has. Other Jobs get their TTL.
func (s *syncer) sweepHooks(ctx context.Context) (leftovers []finding) {
	if s.Halt != "" {
		return nil
	}
	var tasks []*task
	for _, id := range s.cluster.Owned(s.Owner) {
		live := s.cluster.Lookup(id)
		name, state, present := s.chartOfHook(live)
		if !present || live.Hook == s.hookMark(name, state) || slices.ContainsFunc(s.Objects, func(o *manifest.Object) bool { return o.ID.Becomes(id) }) {
			continue
		}
		resource, err := s.cluster.Resolve(ctx, id.GroupKind(), "")
		if err != nil {
			continue
		}
		t := s.newTask(resource, id)
		t.memory, t.latest = s.memory.of(id), live
		if c := s.Chart(name); c != nil {
			if i := slices.IndexFunc(c.Hooks, func(o *manifest.Object) bool { return o.ID.Becomes(id) }); i >= 0 {
				t.want = c.Hooks[i]
			}
		} else if !live.Fleeting {
			// The chart is leaving, and what is left of its hooks goes last.
			continue
		}
		tasks = append(tasks, t)
	}
	s.each(tasks, func(t *task) { s.sweep(ctx, t) })
	for _, t := range tasks {
		if !t.outcome.ok() {
			leftovers = append(leftovers, finding{t.ID, t.outcome})
		} else if s.cluster.Lookup(t.ID) == nil {
			s.memory.forget(t.ID)
		}
	}
	return leftovers
}

func (s *syncer) sweep(ctx context.Context, t *task) {
	live, want, kind := t.latest, t.want, t.ID.GroupKind()
	switch {
	case live.Fleeting || want == nil && (kind == manifest.Job || kind == manifest.Pod):
		// A hook that the chart asks to have deleted, and whose deletion would lose data, stays until the chart goes.
		if t.want = nil; !protected(t.ID, live.Prune, live.Adopted) {
			s.remove(ctx, t)
		}
	case want != nil && want.TTL != nil && t.memory.expiring != live.UID:
		if err := s.letExpire(ctx, t, live, *want.TTL); err != nil {
			t.outcome = outcomeOfRemoval(t.ID, err)
		}
	}
}
