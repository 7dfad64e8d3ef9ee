package apply

import (
	"cmp"
	"context"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// hookRunner runs the hooks of charts. A hook's object carries a mark of the event that it was created for.
// So after a crash, one that has the mark is waited for, and one that lacks it is replaced.
// The ledger says which need not be looked at again.
type hookRunner struct {
	*scope
	roster    *roster
	ledger    *ledger
	waves     *waves
	tenants   *tenantGuard
	judge     *judge
	examiner  *examiner
	pods      *podWatcher
	writer    *writer
	deliverer *deliverer
	sweeper   *sweeper
	earlier   *earlierHooks
}

// hookStage says what a hook is run for.
type hookStage struct {
	chart, event string
	stage        record.Stage
}

// runStep runs the hooks that are due at a step. One that has not passed joins the roster.
func (h *hookRunner) runStep(ctx context.Context, at step) {
	chart := at.chart.Name
	if h.Held.HasChart(chart) {
		return
	}
	stage := record.After
	var unpassed *task
	if at.rank == rankHooksBefore {
		stage = record.Before
		unpassed = h.awaitEarlier(ctx, at.chart)
	}
	if unpassed == nil && h.Record.Get().Charts[chart].Stage == stage {
		unpassed = h.runStage(ctx, chart, h.earlier.besideFailed(at.chart), h.waves.predecessorOfHooks(chart))
	}
	if unpassed == nil {
		return
	}
	h.roster.tasks = append(h.roster.tasks, unpassed)
	if stage == record.Before {
		h.waves.awaitHook(chart, unpassed)
	}
}

// awaitEarlier returns the task of a hook of an earlier event that all of a chart has to wait for, or nil.
func (h *hookRunner) awaitEarlier(ctx context.Context, chart *prepare.Chart) *task {
	if failure := h.earlier.awaitWatches(ctx, chart.Name); failure != nil {
		return failure
	}
	if failure := h.earlier.takeBack(ctx, chart); failure != nil {
		return failure
	}
	return h.earlier.stillRunning(chart.Name, h.earlier.besideFailed(chart))
}

// runStage runs the hooks of a chart's stage one at a time, and moves the chart on once all have passed.
// It returns the task of the one that has not, or nil. If first is set, they all wait for that.
func (h *hookRunner) runStage(ctx context.Context, chart string, all []*manifest.Object, first *task) *task {
	state := h.Record.Get().Charts[chart]
	hooks := prepare.HooksAt(all, state)
	passed := max(h.Record.Get().Ledger.HooksPassed(chart, state), h.earlier.passedBefore(ctx, chart, hooks))
	last := len(hooks) - 1
	// The loop always comes to the last hook, because that is where the chart is moved on.
	for i := min(passed, last); i <= last; i++ {
		t := h.roster.locate(ctx, hooks[i])
		t.hookOf = hookStage{chart: chart, event: state.HookEvent(), stage: state.Stage}
		if first != nil {
			t.waitFor(first)
		} else if t.outcome.ok() && i >= passed {
			h.run(ctx, t)
		}
		if !t.outcome.ok() {
			return t
		}
		if h.roster.wanted[t.ID] == nil {
			h.memory.forget(t.ID)
		}
		if i < last && !t.want.RunsToEnd() {
			// Its object shows that it has passed, and creating it again would do no harm.
			continue
		}
		err := h.ledger.update(ctx, func(r *record.Record) {
			if i < last {
				r.Ledger.NoteHooksPassed(chart, state, i+1)
			} else {
				r.Charts[chart] = afterStage(all, state)
			}
		})
		if err != nil {
			t.outcome = outcomeOfError(t.ID, err)
			return t
		}
		if t.want.RunsToEnd() {
			h.tell("HookSucceeded", t.ID, "the "+state.HookEvent()+" hook of chart "+chart+" has succeeded")
		}
	}
	// Pruning sweeps again, and tells of what is left.
	h.sweeper.sweep(ctx)
	return nil
}

// afterStage returns the state of a chart whose hooks have all passed at its present stage.
func afterStage(hooks []*manifest.Object, state record.Chart) record.Chart {
	if state.Event == record.Delete {
		// The objects go between the stages of a removal, so none is skipped.
		return state.Next()
	}
	return prepare.SkipIdleStages(hooks, state.Next())
}

// run gives a task its outcome, which is ok once the hook has passed.
func (h *hookRunner) run(ctx context.Context, t *task) {
	marked, err := h.withMark(t.want, h.Record.Get().HookMark(t.hookOf.chart))
	if err == nil {
		err = h.cluster.Watch(t.Resource)(ctx)
	}
	if err != nil {
		t.outcome = outcomeOfError(t.ID, err)
		return
	}
	t.want = marked
	t.memory = h.memory.of(t.ID)
	if !h.deliverer.failedBefore(t, h.cluster.Lookup(t.ID)) {
		h.deliverer.attempt(ctx, t, h.deliver)
	}
}

// deliver carries out the verdict on a hook, and draws the consequences if the hook has failed.
func (h *hookRunner) deliver(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	refusal, err := h.tenants.check(ctx, t, live)
	if err != nil || !refusal.ok() {
		return refusal, err
	}
	r, err := h.judge.listed(ctx, t, live)
	if err != nil {
		return outcome{}, err
	}
	var result outcome
	switch r.Action {
	case verdict.DiscardHook:
		return h.discard(ctx, t, live)
	case verdict.AwaitHook:
		result, err = h.await(ctx, t, live)
	case verdict.ReplaceHook:
		result, err = h.writer.recreate(ctx, t, live, "")
	default:
		result, err = h.deliverer.carryOut(ctx, t, live, r)
	}
	switch {
	case err != nil || !result.applied():
		return result, err
	case !t.want.RunsToEnd():
		return outcome{}, nil
	case result.reason == v1alpha1.ReasonUnhealthy && t.want.Hook().DeleteIfFailed:
		return h.recordFailure(ctx, t, result.message)
	}
	return result, nil
}

// await returns how a hook that is under way is doing. A hook is not examined for drift.
func (h *hookRunner) await(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if !t.want.RunsToEnd() || h.examiner.isExamined(t, live) {
		return t.health(), nil
	}
	whole, err := t.withBody(ctx, live)
	if err != nil {
		return outcome{}, err
	}
	err = h.examiner.judgeHealth(ctx, h.newMeter(), t, whole, nil)
	return t.health(), err
}

// recordFailure puts in the ledger that a hook with the policy hook-failed has failed, and then deletes it.
func (h *hookRunner) recordFailure(ctx context.Context, t *task, message string) (outcome, error) {
	// The pods go with the Job, so this is the last chance to learn the cause from them.
	if d := t.memory.examined.diagnosis; d != nil {
		h.pods.findCause(ctx, t, d)
		if d.cause != "" {
			message += "; " + d.cause
		}
	}
	if err := h.ledger.noteHookFailure(ctx, t, message); err != nil {
		return outcome{}, err
	}
	return h.discard(ctx, t, cmp.Or(t.latest, h.cluster.Lookup(t.ID)))
}

// discard follows the policy hook-failed, once the ledger has the failure. live may be nil.
func (h *hookRunner) discard(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	isThere := live != nil && live.Hash == t.want.Hash && !live.Terminating
	if isThere && !live.Held && h.Halt == "" {
		if _, err := h.writer.delete(ctx, t, live); err != nil {
			return outcome{}, err
		}
	}
	failure, _ := h.ledger.hookFailure(t)
	message := failure.Message + ". Its policy has deleted it"
	if h.Record.Get().Charts[t.hookOf.chart].Event != record.Delete {
		message += "; to run it again, change the chart or its values"
	}
	return failed(v1alpha1.ReasonHookFailed, message), nil
}

// explainHooks calls explainHook for each hook among some tasks that does not just wait for another object.
func explainHooks(tasks []*task) {
	for _, t := range tasks {
		if t.want.Hook() != nil && t.waitsFor == nil {
			t.explainHook()
		}
	}
}

// explainHook turns the outcome of a hook's object into that of the hook, once it has been diagnosed.
func (t *task) explainHook() {
	o := &t.outcome
	switch o.reason {
	case v1alpha1.ReasonUnhealthy:
		o.reason = v1alpha1.ReasonHookFailed
		o.message += "; to run it again, delete it in the member"
	case v1alpha1.ReasonNotReady, v1alpha1.ReasonTerminating:
		o.reason = v1alpha1.ReasonWaitingForHook
		o.state = v1alpha1.StateProgressing
		if t.hookOf.stage == record.Before {
			// Until the hooks ahead of the objects have passed, the revision is not applied, and so nothing is pruned.
			o.state = v1alpha1.StatePending
		}
	}
	o.message = fmt.Sprintf("%s hook of chart %s: %s", t.hookOf.event, t.hookOf.chart, o.message)
}
