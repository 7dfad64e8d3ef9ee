package prepare

import (
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
)

// HooksAt returns those of some hooks that run at the stage that a chart is at.
func HooksAt(hooks []*manifest.Object, state record.Chart) []*manifest.Object {
	return slices.DeleteFunc(slices.Clone(hooks), func(o *manifest.Object) bool {
		return !slices.Contains(o.Hook().Events, state.HookEvent())
	})
}

// SkipIdleStages returns a chart at the next stage of an install, an upgrade or a rollback that has hooks,
// or else at its end.
func SkipIdleStages(hooks []*manifest.Object, state record.Chart) record.Chart {
	for state.Stage != record.Done && len(HooksAt(hooks, state)) == 0 {
		state = state.Next()
	}
	return state
}

// proposeInterrupted notes in the record each event that begins again before its first hooks have passed,
// so that those which have run need not run again.
func (r *Rendering) proposeInterrupted(earlier *record.Record) error {
	for _, c := range r.Charts {
		if !r.Record.Get().Interrupts(earlier, c.Name) {
			continue
		}
		if err := r.Record.propose(func(next *record.Record) { next.NoteInterrupted(earlier, c.Name) }); err != nil {
			return err
		}
	}
	return nil
}

// takeHooks gives each chart its hooks, which come last, and returns the other objects.
func (r *Rendering) takeHooks(all []*manifest.Object) []*manifest.Object {
	first := slices.IndexFunc(all, func(o *manifest.Object) bool { return o.Hook() != nil })
	if first < 0 {
		return all
	}
	for _, hook := range all[first:] {
		c := r.Chart(hook.Origin.Chart)
		c.Hooks = append(c.Hooks, hook)
	}
	return all[:first:first]
}

func deleteHooks(hooks []*manifest.Object) (kept []record.Hook) {
	deleting := record.Chart{}.Begin(record.Delete)
	for _, o := range hooks {
		events := o.Hook().Events
		if slices.Contains(events, deleting.HookEvent()) || slices.Contains(events, deleting.Next().HookEvent()) {
			kept = append(kept, record.Hook{ID: o.ID, Version: o.Version, Body: o.Body, Origin: o.Origin})
		}
	}
	return kept
}
