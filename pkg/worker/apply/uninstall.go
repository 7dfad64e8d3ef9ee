package apply

import (
	"context"
	"maps"
	"slices"

	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// uninstaller removes the dropped objects of a Bundle that has a record. It runs the delete hooks
// of the charts that leave, and closes the record when the whole Bundle does.
type uninstaller struct {
	*scope
	roster    *roster
	ledger    *ledger
	judge     *judge
	inventory *inventory
	earlier   *earlierHooks
	hooks     *hookRunner
	pods      *podWatcher
	remover   *remover
}

// remove returns what is left. The foundations go last, because the last hooks may need them.
func (u *uninstaller) remove(ctx context.Context, dropped []*task) []finding {
	if leftovers := u.beginRemoval(ctx, dropped); len(leftovers) > 0 {
		return leftovers
	}
	chartsLeave := len(u.leavingCharts()) > 0
	var first, foundations []*task
	for _, t := range dropped {
		if chartsLeave && manifest.TierOf(t.ID.GroupKind()) == manifest.TierFoundations {
			foundations = append(foundations, t)
		} else {
			first = append(first, t)
		}
	}
	if leftovers := u.remover.removeInOrder(ctx, first); len(leftovers) > 0 {
		return leftovers
	}
	if chartsLeave {
		if leftovers := u.endRemoval(ctx, foundations); len(leftovers) > 0 {
			return leftovers
		}
	}
	if u.Remove {
		if err := u.Record.Close(ctx, u.mayWrite); err != nil {
			return u.recordInTheWay(err)
		}
	}
	return nil
}

// leavingCharts returns, sorted, the charts that are in the member and are not assigned.
func (u *uninstaller) leavingCharts() []string {
	var names []string
	for name, state := range u.Record.Get().Charts {
		if state.Present() && u.Chart(name) == nil {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// deleteHooksOf returns the hooks that are to run as a chart leaves, or a finding that says why that cannot be told
// yet. A delete hook may destroy data, so none runs unless the chart's workloads are about to be deleted too.
func (u *uninstaller) deleteHooksOf(ctx context.Context, state record.Chart, dropped []*task) ([]record.Hook, finding) {
	withdrawn := u.Remove && !u.Deleting
	neverInstalled := state.Event == record.Install && state.Stage == record.Before
	if u.SkipDeleteHooks || withdrawn || neverInstalled {
		return nil, finding{}
	}
	for _, id := range state.Workloads {
		stays, unknown := u.workloadStays(ctx, id, dropped)
		if !unknown.ok() {
			return nil, finding{id, unknown}
		}
		if stays {
			return nil, finding{}
		}
	}
	return state.DeleteHooks, finding{}
}

// workloadStays reports whether a workload outlasts its chart. An outcome that is not ok says why that is unknown.
func (u *uninstaller) workloadStays(ctx context.Context, id manifest.ID, dropped []*task) (bool, outcome) {
	isIt := func(t *task) bool { return id.Becomes(t.ID) }
	if i := slices.IndexFunc(dropped, isIt); i >= 0 {
		v := u.judge.dropped(dropped[i], u.cluster.Lookup(dropped[i].ID))
		switch {
		case v.Action == verdict.Prune || v.Reason == v1alpha1.ReasonTerminating:
			return false, outcome{}
		case v.Action == verdict.Release || v.Reason == v1alpha1.ReasonAwaitingHandover:
			return true, outcome{}
		case v.Action != verdict.Skip:
			return false, outcomeOfDropped(v)
		}
	}
	// The workload is gone, or is somebody else's. The cache cannot tell which, as it has only what this hub delivered.
	exists, err := u.cluster.Exists(ctx, id)
	if err != nil {
		return false, outcomeOfRemoval(id, err)
	}
	return exists || slices.ContainsFunc(u.roster.tasks, isIt), outcome{}
}

// beginRemoval does what must be done before any of the dropped objects goes, and returns what is in the way.
func (u *uninstaller) beginRemoval(ctx context.Context, dropped []*task) []finding {
	if running := u.runningHooksOfLeaving(); len(running) > 0 {
		return running
	}
	begun := map[string]record.Chart{}
	for _, name := range u.leavingCharts() {
		state := u.Record.Get().Charts[name]
		if state.Event == record.Delete {
			continue
		}
		if u.Template.DeclaresChart(name) {
			// The chart leaves only this member, as in a withdrawal. A delete hook could destroy what others still use.
			state.DeleteHooks = nil
		}
		hooks, unknown := u.deleteHooksOf(ctx, state, dropped)
		if !unknown.ok() {
			return []finding{unknown}
		}
		state.DeleteHooks = hooks
		begun[name] = state.Begin(record.Delete)
	}
	released := filter(dropped, func(t *task) bool {
		return u.judge.dropped(t, u.cluster.Lookup(t.ID)).Action == verdict.Release
	})
	if len(begun)+len(released) > 0 {
		err := u.ledger.update(ctx, func(r *record.Record) {
			maps.Copy(r.Charts, begun)
			for _, t := range released {
				r.Leave(t.ID)
			}
		})
		if err != nil {
			return u.recordInTheWay(err)
		}
	}
	return u.runDeleteHooks(ctx, record.Before)
}

// runningHooksOfLeaving returns a finding for each leaving chart that has to wait for a hook of an earlier event.
func (u *uninstaller) runningHooksOfLeaving() (findings []finding) {
	for _, name := range u.leavingCharts() {
		var due []*manifest.Object
		if state := u.Record.Get().Charts[name]; state.Event == record.Delete {
			due = state.HookObjects()
		}
		if t := u.earlier.stillRunning(name, due); t != nil {
			t.explainHook()
			t.outcome.state = v1alpha1.StateRemoving
			findings = append(findings, finding{t.ID, t.outcome})
		}
	}
	return findings
}

// endRemoval is called once all dropped objects are gone, but for some foundations that the last hooks may need.
func (u *uninstaller) endRemoval(ctx context.Context, foundations []*task) []finding {
	if leftovers := u.runDeleteHooks(ctx, record.After); len(leftovers) > 0 {
		return leftovers
	}
	// Their charts are gone, so what is left of their hooks is now unwanted like anything else.
	dropped, unknown := u.inventory.dropped(ctx)
	if len(unknown) > 0 {
		return unknown
	}
	hooks := filter(dropped, func(t *task) bool {
		live := u.cluster.Lookup(t.ID)
		return live != nil && live.Hook != ""
	})
	if leftovers := u.beginRemoval(ctx, hooks); len(leftovers) > 0 {
		return leftovers
	}
	return u.remover.removeInOrder(ctx, append(hooks, foundations...))
}

// runDeleteHooks takes the leaving charts through a stage, and returns the hooks that have not passed.
func (u *uninstaller) runDeleteHooks(ctx context.Context, stage record.Stage) (leftovers []finding) {
	for _, name := range u.leavingCharts() {
		state := u.Record.Get().Charts[name]
		if state.Stage != stage {
			continue
		}
		hooks := state.HookObjects()
		if u.SkipDeleteHooks || len(prepare.HooksAt(hooks, state)) == 0 {
			if err := u.ledger.update(ctx, func(r *record.Record) { r.Charts[name] = state.Next() }); err != nil {
				return u.recordInTheWay(err)
			}
			continue
		}
		if unpassed := u.hooks.runStage(ctx, name, hooks, nil); unpassed != nil {
			u.pods.diagnose(ctx, []*task{unpassed})
			unpassed.explainHook()
			leftovers = append(leftovers, u.blockedBy(unpassed))
		}
	}
	return leftovers
}

// blockedBy returns the finding for a delete hook that has not passed, with the way past it.
func (u *uninstaller) blockedBy(hook *task) finding {
	f := finding{hook.ID, hook.outcome}
	if f.state == v1alpha1.StateFailed || f.state == v1alpha1.StateConflict {
		f.reason = v1alpha1.ReasonHookFailed
	}
	f.state = v1alpha1.StateRemoving
	if f.reason != u.Halt {
		f.advice = "To go on without delete hooks, annotate the Bundle " + v1alpha1.AnnotationSkipDeleteHooks + "=true"
	}
	return f
}

func (u *uninstaller) recordInTheWay(err error) []finding {
	id := prepare.RecordID(u.cluster, u.Owner)
	return []finding{{id, outcomeOfRemoval(id, err)}}
}

// abandonRecord notes in the record what an orphaned Bundle leaves in the member. A failure stops nothing.
func (u *uninstaller) abandonRecord(ctx context.Context, released []*task) {
	err := prepare.Abandon(ctx, u.cluster, u.Assignment, u.mayWrite, func(r *record.Record) {
		for _, t := range released {
			noteReleased(r, t.ID, u.cluster.Lookup(t.ID))
		}
	})
	if err != nil {
		klog.V(2).InfoS("The record of an orphaned Bundle stays as it is", "owner", u.Owner.String(), "err", err)
	}
}
