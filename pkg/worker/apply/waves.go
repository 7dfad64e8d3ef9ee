package apply

import (
	"cmp"
	"context"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// waves holds back a change until what comes before it is Ready: earlier waves, its chart's hooks, its configuration.
type waves struct {
	*scope
	roster *roster
	ledger *ledger
	// wave is that of the present step, and unready an object of an earlier one that is not Ready.
	wave    int32
	unready *task
	// hooksBefore has, for each chart whose objects must wait, the hook that they wait for.
	hooksBefore map[string]*task
}

// enter notes, at the start of each wave but the first, what keeps changes out of it.
func (w *waves) enter(wave int32) {
	if wave != w.wave && w.unready == nil {
		w.unready = firstUnready(w.roster.tasks)
	}
	w.wave = wave
}

// firstUnready returns the first task that has failed, or else the first that does not run, or nil.
func firstUnready(tasks []*task) *task {
	var first *task
	for _, t := range tasks {
		if t.outcome.state == v1alpha1.StateFailed {
			return t
		}
		if first == nil && !t.runs() {
			first = t
		}
	}
	return first
}

// admit adds a step's objects to the roster, and returns the tasks of those whose kinds are served and watched.
func (w *waves) admit(ctx context.Context, objects []*manifest.Object) []*task {
	var tasks []*task
	awaitWatch := map[*member.Resource]func(context.Context) error{}
	for _, want := range objects {
		t := w.roster.add(ctx, want)
		if t.outcome.state == v1alpha1.StatePending {
			// Its kind may be one that an earlier wave, or a hook, is yet to bring.
			w.holdBack(t)
		}
		if !t.outcome.ok() || t.found {
			continue
		}
		tasks = append(tasks, t)
		if awaitWatch[t.Resource] == nil {
			awaitWatch[t.Resource] = w.cluster.Watch(t.Resource)
		}
	}
	watched := tasks[:0]
	for _, t := range tasks {
		if err := awaitWatch[t.Resource](ctx); err != nil {
			t.outcome = pending(v1alpha1.ReasonRequestFailed, err.Error())
			continue
		}
		t.memory = w.memory.of(t.ID)
		watched = append(watched, t)
	}
	return watched
}

// holdBack reports whether a change has to wait for another object, and then gives the task its outcome.
func (w *waves) holdBack(t *task) bool {
	first := w.predecessor(t)
	if first == nil || !w.isChange(t) {
		return false
	}
	t.waitFor(first)
	return true
}

// predecessor returns an object or a hook that comes before this object and is not done, or nil.
func (w *waves) predecessor(t *task) *task {
	if w.unready != nil {
		return w.unready
	}
	if waitsForHooks(t.want) {
		if hook := w.hooksBefore[t.want.Origin.Chart]; hook != nil {
			return hook
		}
	}
	for _, id := range w.Configuration[t.ID] {
		if config := w.roster.wanted[id]; !config.outcome.applied() {
			return config
		}
	}
	return nil
}

// predecessorOfHooks returns an object that the hooks of a chart have to wait for, or nil.
func (w *waves) predecessorOfHooks(chart string) *task {
	if w.unready != nil {
		return w.unready
	}
	for _, t := range w.roster.tasks {
		ofChart := t.want.Origin != nil && t.want.Origin.Chart == chart
		if ofChart && !t.outcome.applied() {
			return t
		}
	}
	return nil
}

// awaitHook makes the objects of a chart wait for one of its hooks.
func (w *waves) awaitHook(chart string, hook *task) {
	if w.hooksBefore == nil {
		w.hooksBefore = map[string]*task{}
	}
	w.hooksBefore[chart] = hook
}

// isChange reports whether the member has never had this manifest. Any other write to the object is a repair.
func (w *waves) isChange(t *task) bool {
	if t.hadManifest() {
		return false
	}
	live := w.cluster.Lookup(t.ID)
	if live != nil && live.Hash != "" {
		return live.Hash != t.want.Hash
	}
	return !w.ledger.hasRun(t) && !w.Reached
}

// waitFor gives a task an outcome that is not applied. explainWaits completes it.
func (t *task) waitFor(first *task) {
	t.waitsFor = cmp.Or(first.waitsFor, first)
	t.outcome = outcome{state: v1alpha1.StatePending, reason: v1alpha1.ReasonWaitingForWave, secondary: true}
}

// explainWaits tells each object that waits of the cause, once that has been diagnosed.
func explainWaits(tasks []*task) {
	for _, t := range tasks {
		first := t.waitsFor
		if first == nil {
			continue
		}
		o := &t.outcome
		o.message = fmt.Sprintf("waits for %s, of wave %d: %s", first.ID, first.want.Wave, first.outcome.message)
		switch {
		case first.want.Hook() != nil:
			o.reason = v1alpha1.ReasonWaitingForHook
			o.message = "waits for the hook " + first.ID.String()
			if first.outcome.applied() {
				o.message += ": " + first.outcome.message
			}
		case first.want.Wave == t.want.Wave:
			o.reason = v1alpha1.ReasonWaitingForObject
			o.message = "waiting for " + first.ID.String()
		case first.outcome.reason == v1alpha1.ReasonUnhealthy:
			o.state = v1alpha1.StateFailed
			o.reason = v1alpha1.ReasonWaveFailed
		}
	}
}
