package apply

import (
	"context"
	"maps"
	"slices"

	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// leavingCharts returns, sorted, the charts that are in the member and are not assigned.
func (s *syncer) leavingCharts() []string {
	charts := s.Record.Get().Charts
	return slices.DeleteFunc(slices.Sorted(maps.Keys(charts)), func(name string) bool { return !charts[name].Present() || s.Chart(name) != nil })
}

// deleteHooksOf returns the hooks that are to run as a chart leaves. An outcome that is not ok says why that cannot be told yet.
// A delete hook may destroy data, so none runs unless the chart's workloads are about to be deleted too.
func (s *syncer) deleteHooksOf(ctx context.Context, state record.Chart, dropped []*task) ([]record.Hook, finding) {
	if s.SkipDeleteHooks || s.Remove && !s.Deleting || state.Event == record.Install && state.Stage == record.Before {
		return nil, finding{}
	}
	for _, id := range state.Workloads {
		isIt := func(t *task) bool { return id.Becomes(t.ID) }
		if i := slices.IndexFunc(dropped, isIt); i >= 0 {
			switch action, result := s.disposal(dropped[i], s.cluster.Lookup(dropped[i].ID)); {
			case action == v1alpha1.ActionPrune || result.reason == v1alpha1.ReasonTerminating:
				continue
			case action == v1alpha1.ActionRelease || result.reason == v1alpha1.ReasonAwaitingHandover:
				return nil, finding{}
			case !result.ok():
				return nil, finding{id, result}
			}
		}
		// The workload is gone, or is somebody else's. The cache cannot tell which, because it has only what this hub delivered.
		switch there, err := s.cluster.Exists(ctx, id); {
		case err != nil:
			return nil, finding{id, outcomeOfRemoval(id, err)}
		case there || slices.ContainsFunc(s.tasks, isIt):
			return nil, finding{}
		}
	}
	return state.DeleteHooks, finding{}
}

// beginRemoval does what must be done before any of the dropped objects goes, and returns what is in the way.
func (s *syncer) beginRemoval(ctx context.Context, dropped []*task) []finding {
	begun, released := map[string]record.Chart{}, []manifest.ID(nil)
	for _, name := range s.leavingCharts() {
		if state := s.Record.Get().Charts[name]; state.Event != record.Delete {
			hooks, unknown := s.deleteHooksOf(ctx, state, dropped)
			if !unknown.ok() {
				return []finding{unknown}
			}
			state.DeleteHooks = hooks
			begun[name] = state.Begin(record.Delete)
		}
	}
	for _, t := range dropped {
		if action, _ := s.disposal(t, s.cluster.Lookup(t.ID)); action == v1alpha1.ActionRelease {
			released = append(released, t.ID)
		}
	}
	if len(begun)+len(released) > 0 {
		err := s.updateRecord(ctx, func(r *record.Record) {
			maps.Copy(r.Charts, begun)
			for _, id := range released {
				r.Leave(id)
			}
		})
		if err != nil {
			return s.recordInTheWay(err)
		}
	}
	return s.runDeleteHooks(ctx, record.Before)
}

// runDeleteHooks takes the leaving charts through a stage, and returns the hooks that have not passed.
func (s *syncer) runDeleteHooks(ctx context.Context, stage record.Stage) (leftovers []finding) {
	for _, name := range s.leavingCharts() {
		state := s.Record.Get().Charts[name]
		if state.Stage != stage {
			continue
		}
		hooks := state.HookObjects()
		if s.SkipDeleteHooks || len(prepare.HooksAt(hooks, state)) == 0 {
			if err := s.updateRecord(ctx, func(r *record.Record) { r.Charts[name] = state.Next() }); err != nil {
				return s.recordInTheWay(err)
			}
		} else if t := s.runHooks(ctx, name, hooks, nil); t != nil {
			s.diagnose(ctx, []*task{t})
			t.explainHook()
			leftovers = append(leftovers, s.blockedBy(t))
		}
	}
	return leftovers
}

// blockedBy returns the finding for a delete hook that has not passed, with the way past it.
func (s *syncer) blockedBy(hook *task) finding {
	f := finding{hook.ID, hook.outcome}
	if f.state == v1alpha1.StateFailed || f.state == v1alpha1.StateConflict {
		f.reason = v1alpha1.ReasonHookFailed
	}
	f.state = v1alpha1.StateRemoving
	if f.reason != s.Halt {
		f.advice = "To go on without delete hooks, annotate the Bundle " + v1alpha1.AnnotationSkipDeleteHooks + "=true"
	}
	return f
}

func (s *syncer) recordInTheWay(err error) []finding {
	id := prepare.RecordID(s.cluster, s.Owner)
	return []finding{{id, outcomeOfRemoval(id, err)}}
}

// endRemoval is called once all dropped objects are gone, but for some foundations that the last hooks may need.
func (s *syncer) endRemoval(ctx context.Context, foundations []*task) []finding {
	if len(s.leavingCharts()) > 0 {
		if leftovers := s.runDeleteHooks(ctx, record.After); len(leftovers) > 0 {
			return leftovers
		}
		// Their charts are gone, so what is left of their hooks is now unwanted like anything else.
		tasks, unknown := s.unwanted(ctx)
		if len(unknown) > 0 {
			return unknown
		}
		tasks = slices.DeleteFunc(tasks, func(t *task) bool { live := s.cluster.Lookup(t.ID); return live == nil || live.Hook == "" })
		if leftovers := s.beginRemoval(ctx, tasks); len(leftovers) > 0 {
			return leftovers
		}
		if leftovers := s.removeInOrder(ctx, append(tasks, foundations...)); len(leftovers) > 0 {
			return leftovers
		}
	}
	if s.Remove {
		if err := s.Record.Close(ctx, s.mayWrite); err != nil {
			return s.recordInTheWay(err)
		}
	}
	return nil
}

// leave puts on record that an object stays without its marks.
func leave(r *record.Record, id manifest.ID, live *member.Object) {
	r.Leave(id)
	if id.GroupKind() == manifest.Job && live != nil && live.Hook == "" && live.Hash != "" && !r.HasRun(id.Namespace, live.Hash) {
		r.NoteUnfinished(record.Job{UID: live.UID, Hash: live.Hash})
	}
}

func (s *syncer) abandonRecord(ctx context.Context, released []*task) {
	err := prepare.Abandon(ctx, s.cluster, s.Assignment, s.mayWrite, func(r *record.Record) {
		for _, t := range released {
			leave(r, t.ID, s.cluster.Lookup(t.ID))
		}
	})
	if err != nil {
		klog.V(2).InfoS("The record of an orphaned Bundle stays as it is", "owner", s.Owner.String(), "err", err)
	}
}
