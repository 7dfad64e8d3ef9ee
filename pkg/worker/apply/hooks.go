package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A hook's object carries a mark of the event that it was created for. So after a crash, one that has the
// mark is waited for, and one that lacks it is replaced. The record says which need not be looked at again.

// hookMark returns the value of the hook annotation for the stage that a chart is at.
func (s *syncer) hookMark(chart string, state record.Chart) string {
	return chart + "/" + s.Record.Get().Sign([]byte(strconv.Itoa(state.Begun)))[:8] + "-" + state.HookEvent()
}

// stepHooks runs the hooks that are due at a step.
func (s *syncer) stepHooks(ctx context.Context, at step) {
	name, stage := at.chart.Name, record.After
	if at.rank == rankHooksBefore {
		stage = record.Before
	}
	if s.Record.Get().Charts[name].Stage != stage {
		return
	}
	first := s.unready
	for _, t := range s.tasks {
		if origin := t.want.Origin; first == nil && origin != nil && origin.Chart == name && !t.outcome.applied() {
			first = t
		}
	}
	t := s.runHooks(ctx, name, at.chart.Hooks, first)
	if t == nil {
		return
	}
	if s.tasks = append(s.tasks, t); stage == record.Before {
		if s.hooksBefore == nil {
			s.hooksBefore = map[string]*task{}
		}
		s.hooksBefore[name] = t
	}
}

// runHooks runs those of a chart's stage one at a time, and moves the chart on once all have passed.
// It returns the task of the one that has not, or nil. If first is set, they all wait for that.
func (s *syncer) runHooks(ctx context.Context, chart string, all []*manifest.Object, first *task) *task {
	state := s.Record.Get().Charts[chart]
	hooks := prepare.HooksAt(all, state)
	for i := min(state.Passed, len(hooks)-1); i < len(hooks); i++ {
		t := s.locate(ctx, hooks[i])
		t.hookOf = hookStage{chart, state.HookEvent(), state.Stage}
		if first != nil {
			t.waitFor(first)
		} else if t.outcome.ok() && i >= state.Passed {
			s.runHook(ctx, t, state)
		}
		if !t.outcome.ok() {
			return t
		}
		if s.wanted[t.ID] == nil {
			s.memory.forget(t.ID)
		}
		next := state
		switch next.Passed, next.Failure = i+1, nil; {
		case next.Passed < len(hooks) && !runsToEnd(t.want):
			// Its object shows that it has passed, and creating it again would do no harm.
			continue
		case next.Passed == len(hooks) && state.Event == record.Delete:
			next = state.Next()
		case next.Passed == len(hooks):
			next = prepare.SkipIdleStages(all, state.Next())
		}
		if err := s.updateRecord(ctx, func(r *record.Record) { r.Charts[chart] = next }); err != nil {
			t.outcome = outcomeOfError(t.ID, err)
			return t
		}
		if runsToEnd(t.want) {
			s.event(false, "HookSucceeded", t.ID, "the "+state.HookEvent()+" hook of chart "+chart+" has succeeded")
		}
		if next.Stage == state.Stage {
			state = next
		}
	}
	// Pruning sweeps again, and tells of what is left.
	s.sweepHooks(ctx)
	return nil
}

// hookStage says what a hook is run for.
type hookStage struct {
	chart, event string
	stage        record.Stage
}

// runHook gives a task its outcome, which is ok once the hook has passed.
func (s *syncer) runHook(ctx context.Context, t *task, state record.Chart) {
	mark := s.hookMark(t.hookOf.chart, state)
	marked, err := t.want.Edit(manifest.Marks{Hub: s.cluster.Hub(), Owner: s.Owner}, func(content map[string]any) {
		manifest.Annotations(content)[v1alpha1.AnnotationHook] = mark
	})
	if err == nil {
		err = s.cluster.Watch(t.Resource)(ctx)
	}
	if err != nil {
		t.outcome = outcomeOfError(t.ID, err)
		return
	}
	t.want, t.memory = marked, s.memory.of(t.ID)
	if !s.failedBefore(t, s.cluster.Lookup(t.ID)) {
		s.attempt(ctx, t, s.convergeHook)
	}
}

// convergeHook is converge for a hook.
func (s *syncer) convergeHook(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if refusal, err := s.checkTenancy(ctx, t, live); err != nil || !refusal.ok() {
		return refusal, err
	}
	failure := s.Record.Get().Charts[t.hookOf.chart].Failure
	switch regular := slices.ContainsFunc(s.Objects, func(o *manifest.Object) bool { return o.ID.Becomes(t.ID) }); {
	case failure != nil && failure.Hash == t.want.Hash:
		return s.deleteFailedHook(ctx, t, live, failure)
	case live == nil:
		if first := s.prerequisite(t); first != nil {
			return pending(v1alpha1.ReasonWaitingForObject, "waiting for "+first.ID.String()), nil
		}
		return s.judgeHook(ctx, t, s.create)
	case regular:
		// The Bundle has the object anyway, and it must not be deleted for the hook's sake.
		return outcome{}, nil
	case live.Terminating:
		return terminating, nil
	case live.Held:
		return held, nil
	}
	ownership, conflict := s.claimant(t).ownership(live, s.askHandOver)
	if ownership == ownershipOurs && live.Hash == t.want.Hash {
		return s.judgeHook(ctx, t, func(ctx context.Context, t *task) (outcome, error) {
			if t.memory.remember(live); !runsToEnd(t.want) || s.examined(t, live) {
				return outcomeOf(t.memory.examined.verdict), nil
			}
			whole, err := s.withBody(ctx, t, live)
			if err == nil {
				err = s.judgeHealth(ctx, s.newMeter(), t, whole, nil)
			}
			return outcomeOf(t.memory.examined.verdict), err
		})
	}
	if t.memory.foreign = ownership != ownershipOurs; ownership == ownershipConflict {
		return conflict, nil
	}
	replace, err := s.mayReplaceHook(ctx, t, live, ownership)
	if err != nil {
		return outcome{}, err
	}
	return s.judgeHook(ctx, t, func(ctx context.Context, t *task) (outcome, error) {
		if replace {
			return s.recreate(ctx, t, live, "")
		}
		return s.converge(ctx, t, live)
	})
}

// mayReplaceHook reports whether the object that has a hook's name is deleted first. Otherwise the hook is applied over it.
func (s *syncer) mayReplaceHook(ctx context.Context, t *task, live *member.Object, ownership ownership) (bool, error) {
	if !runsToEnd(t.want) && (!t.want.Hook().DeleteBefore || protected(t.ID, live.Prune, false)) {
		return false, nil
	}
	if ownership == ownershipOurs {
		return true, nil
	}
	// Of what is not ours, only what Helm left of a hook may be deleted.
	content, err := s.contentOf(ctx, t, live)
	return manifest.Text(content, "metadata", "annotations", manifest.HelmHook) != "", err
}

// judgeHook does something to a hook, and draws the consequences of the outcome.
func (s *syncer) judgeHook(ctx context.Context, t *task, act func(context.Context, *task) (outcome, error)) (outcome, error) {
	result, err := act(ctx, t)
	switch {
	case err != nil || !result.applied():
		return result, err
	case !runsToEnd(t.want):
		return outcome{}, nil
	case result.reason != v1alpha1.ReasonUnhealthy || !t.want.Hook().DeleteIfFailed:
		return result, nil
	}
	// The pods go with the Job, so this is the last chance to learn the cause from them.
	failure := &record.Failure{Hash: t.want.Hash, Message: result.message}
	if d := t.memory.examined.diagnosis; d != nil {
		s.findCause(ctx, t, d)
		if d.cause != "" {
			failure.Message += "; " + d.cause
		}
	}
	if err := s.updateRecord(ctx, func(r *record.Record) {
		state := r.Charts[t.hookOf.chart]
		state.Failure = failure
		r.Charts[t.hookOf.chart] = state
	}); err != nil {
		return outcome{}, err
	}
	return s.deleteFailedHook(ctx, t, cmp.Or(t.latest, s.cluster.Lookup(t.ID)), failure)
}

// deleteFailedHook follows the policy hook-failed, once the failure is on record. live may be nil.
func (s *syncer) deleteFailedHook(ctx context.Context, t *task, live *member.Object, failure *record.Failure) (result outcome, err error) {
	if live != nil && live.Hash == t.want.Hash && !live.Terminating && !live.Held && s.Halt == "" {
		_, err = s.delete(ctx, t, live)
	}
	result = outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonHookFailed, message: failure.Message + ". Its policy has deleted it"}
	if s.Record.Get().Charts[t.hookOf.chart].Event != record.Delete {
		result.message += "; to run it again, change the chart or its values"
	}
	return result, err
}

// explainHook turns the outcome of a hook's object into that of the hook, once it has been diagnosed.
func (t *task) explainHook() {
	o := &t.outcome
	switch o.reason {
	case v1alpha1.ReasonUnhealthy:
		o.reason, o.message = v1alpha1.ReasonHookFailed, o.message+"; to run it again, delete it in the member"
	case v1alpha1.ReasonNotReady, v1alpha1.ReasonTerminating:
		// Until the hooks ahead of the objects have passed, the revision is not applied, and so nothing is pruned.
		if o.reason, o.state = v1alpha1.ReasonWaitingForHook, v1alpha1.StateProgressing; t.hookOf.stage == record.Before {
			o.state = v1alpha1.StatePending
		}
	}
	o.message = fmt.Sprintf("%s hook of chart %s: %s", t.hookOf.event, t.hookOf.chart, o.message)
}
