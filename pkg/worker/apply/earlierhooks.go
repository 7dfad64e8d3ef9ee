package apply

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/record"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// rollbackSuffix ends the name of a hook that runs beside a failed one. maxJobName is what a label can hold.
	rollbackSuffix = "-rollback"
	maxJobName     = 63
)

// earlierHooks deals with the hooks that a chart's earlier events have left in the member.
type earlierHooks struct {
	*scope
	roster *roster
	judge  *judge
	writer *writer
}

// withMark returns a hook with a value for its hook annotation.
func (s *scope) withMark(hook *manifest.Object, mark string) (*manifest.Object, error) {
	return hook.Edit(s.marks(), func(content map[string]any) {
		manifest.Annotations(content)[v1alpha1.AnnotationHook] = mark
	})
}

// keepsFailed reports whether an object is a failed hook that stays, with its log, because the member has gone back.
func (s *scope) keepsFailed(live *member.Object) bool {
	return live != nil && live.Hook != "" && live.Failed && !s.Remove && (s.Outdated || s.Rollback)
}

// obstacle returns the task of a hook that a chart has to wait for, without being one of those that are due.
func (e *earlierHooks) obstacle(chart string, id manifest.ID, why outcome) *task {
	t := e.newTask(nil, id)
	t.want = &manifest.Object{ID: id, Origin: &manifest.Origin{Chart: chart, Hook: &manifest.Hook{}}}
	t.hookOf = hookStage{chart: chart, event: "an earlier", stage: record.Before}
	t.outcome = why
	return t
}

// awaitWatches brings the cache up to date with the hooks that run to an end. It returns nil unless that fails.
func (e *earlierHooks) awaitWatches(ctx context.Context, chart string) *task {
	for _, kind := range []schema.GroupKind{manifest.Job, manifest.Pod} {
		if !slices.Contains(e.Kinds, kind) {
			continue
		}
		resource, err := e.cluster.Resolve(ctx, kind, "")
		if err == nil {
			err = e.cluster.Watch(resource)(ctx)
		}
		if err != nil && !errors.Is(err, member.ErrNotServed) {
			why := pending(v1alpha1.ReasonRequestFailed, "it is unknown whether one still runs: "+err.Error())
			return e.obstacle(chart, manifest.ID{Group: kind.Group, Kind: kind.Kind, Name: "*"}, why)
		}
	}
	return nil
}

// stillRunning returns the task of a hook that runs for an earlier event of a chart, or nil.
// due are the hooks that the chart has now.
func (e *earlierHooks) stillRunning(chart string, due []*manifest.Object) *task {
	var running []manifest.ID
	for _, live := range e.runningHooks() {
		if record.ChartOfHook(live.Hook) != chart {
			continue
		}
		isDue := live.Hook == e.Record.Get().HookMark(chart) && manifestOf(due, live.ID) != nil
		if !isDue && e.judge.policy.Awaits(new(liveOf(live))) {
			running = append(running, live.ID)
		}
	}
	if len(running) == 0 {
		return nil
	}
	id := slices.MinFunc(running, manifest.ID.Compare)
	return e.obstacle(chart, id, outcome{
		state: v1alpha1.StatePending, reason: v1alpha1.ReasonWaitingForHook, message: verdict.StillRuns(id),
	})
}

// runningHooks returns the Bundle's hooks that have not ended.
func (s *scope) runningHooks() (hooks []*member.Object) {
	for _, id := range s.cluster.Owned(s.Owner) {
		if kind := id.GroupKind(); kind != manifest.Job && kind != manifest.Pod {
			continue
		}
		if live := s.cluster.Lookup(id); live != nil && live.Hook != "" && live.Running {
			hooks = append(hooks, live)
		}
	}
	return hooks
}

// passedBefore returns how many of a stage's first hooks have passed just as they are, in an event that an edit
// interrupted. It stops at the first that has changed, because those after it may depend on it.
func (e *earlierHooks) passedBefore(ctx context.Context, chart string, hooks []*manifest.Object) int {
	marks := e.Record.Get().InterruptedMarks(chart)
	if len(marks) == 0 {
		return 0
	}
	for i, hook := range hooks {
		t := e.roster.locate(ctx, hook)
		if !t.outcome.ok() || e.cluster.Watch(t.Resource)(ctx) != nil {
			return i
		}
		live := e.cluster.Lookup(t.ID)
		if live == nil || live.Running || live.Failed || live.Terminating || !slices.Contains(marks, live.Hook) {
			return i
		}
		if marked, err := e.withMark(hook, live.Hook); err != nil || marked.Hash != live.Hash {
			return i
		}
	}
	return len(hooks)
}

// besideFailed returns a chart's hooks. In an automatic rollback, one whose name a failed hook has gets another,
// because the log of that one says why the member went back.
func (e *earlierHooks) besideFailed(chart *prepare.Chart) []*manifest.Object {
	stored := e.Record.Get()
	state := stored.Charts[chart.Name]
	if !e.Outdated || state.Event != record.Rollback || state.Stage == record.Done {
		return chart.Hooks
	}
	mark := stored.HookMark(chart.Name)
	hooks := slices.Clone(chart.Hooks)
	for i, hook := range hooks {
		other := hook.ID
		other.Name = other.Name[:min(len(other.Name), maxJobName-len(rollbackSuffix))]
		other.Name = strings.TrimRight(other.Name, "-.") + rollbackSuffix
		first, second := e.cluster.Lookup(hook.ID), e.cluster.Lookup(other)
		taken := e.keepsFailed(first) && first.Hook != mark
		begun := second != nil && second.Hook == mark
		if !hook.RunsToEnd() || !taken && !begun {
			continue
		}
		renamed, err := hook.Edit(e.marks(), func(content map[string]any) {
			manifest.Map(content, "metadata")["name"] = other.Name
		})
		// A hook that cannot be edited fails when it is run.
		if err == nil {
			renamed.ID = other
			hooks[i] = renamed
		}
	}
	return hooks
}

// takeBack gives their marks back to the hooks that the Bundle released when it left the member. Otherwise one that
// was under way would run again, and the others would outlast their chart. It returns nil unless that fails.
func (e *earlierHooks) takeBack(ctx context.Context, chart *prepare.Chart) *task {
	left := e.Record.Get().LeftBehind
	for _, hook := range chart.Hooks {
		if !slices.ContainsFunc(left, hook.ID.Becomes) {
			continue
		}
		t := e.roster.locate(ctx, hook)
		if !t.outcome.ok() || slices.Contains(e.memory.sought(), t.ID) {
			continue
		}
		err := e.cluster.Watch(t.Resource)(ctx)
		if err == nil && e.cluster.Lookup(t.ID) == nil {
			_, err = e.withFreshest(ctx, t, nil, true, e.markAgain)
		}
		if err != nil {
			return e.obstacle(chart.Name, t.ID, outcomeOfError(t.ID, err))
		}
		e.memory.noteSought(t.ID)
	}
	return nil
}

func (e *earlierHooks) markAgain(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if live == nil || live.Hook == "" || live.Hub != "" {
		return outcome{}, nil
	}
	released, created := verdict.ReadReleaseMark(live.ReleasedBy, e.cluster.Hub(), e.Owner, live.UID)
	if !released {
		return outcome{}, nil
	}
	// The hash went with the marks. Only a hook of the present stage is known to have this manifest.
	hook := t.want
	if live.Hook == e.Record.Get().HookMark(hook.Origin.Chart) {
		var err error
		hook, err = e.withMark(hook, live.Hook)
		if err != nil {
			return outcome{}, err
		}
	}
	_, err := e.writer.mark(ctx, t, live, e.writer.ownMarks(hook.Hash, !created))
	return outcome{}, err
}
