package apply

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxClockSkew is how far a node's clock may be behind the hub's before old pods are taken for settled too early.
const maxClockSkew = 5 * time.Minute

// settling is the wait for the pods of a workload that its own status calls ready, though nothing probes them.
// Each change of the workload's status that is not ready ends the wait, and the next ready one begins another.
type settling struct {
	selector string
	// runs is the key of the runs that were first seen at since, by the hub's clock.
	runs  string
	since time.Time
	// next is when to look at the pods again.
	next time.Time
}

// observe takes in the runs of the workload's pods, and reports whether they have lasted for the settle time.
func (w *settling) observe(runs health.Runs, now time.Time, settleTime time.Duration) bool {
	if runs.AllRunning && now.Sub(runs.LatestStart) > settleTime+maxClockSkew {
		// Either no container lacks a probe, or the change made no new pods.
		return true
	}
	return w.lasted(runs, now, settleTime)
}

func (w *settling) lasted(runs health.Runs, now time.Time, settleTime time.Duration) bool {
	if w.since.IsZero() || runs.Key != w.runs || !runs.AllRunning {
		w.runs = runs.Key
		w.since = now
	}
	w.next = w.since.Add(settleTime)
	return !now.Before(w.next)
}

// beginSettling returns the health of a workload that is Ready by its status, and begins the wait if it needs one.
func (x *examiner) beginSettling(t *task, content map[string]any) health.Verdict {
	e := &t.memory.examined
	ranBefore := e.health.State == health.Ready
	if e.resourceVersion == "" {
		// The object has not been looked at since the server started, or since it was written.
		ranBefore = x.WasRunning && !t.wrote
	}
	if ranBefore || x.SettleTime == 0 || !x.checks.MustSettle(t.ID.GroupKind(), content) {
		e.settling = nil
		return health.Verdict{}
	}
	if e.settling == nil {
		e.settling = &settling{selector: podSelector(content)}
	}
	return health.Verdict{State: health.Progressing, Message: fmt.Sprintf(
		"a container has no readiness probe, so it must first run for %s without a restart", x.SettleTime)}
}

// awaitSettling makes the workloads Ready whose pods have run for long enough, and has the others synced again in time.
func (w *podWatcher) awaitSettling(ctx context.Context, tasks []*task) {
	waiting := filter(tasks, func(t *task) bool { return t.memory.examined.settling != nil && t.outcome.applied() })
	w.each(waiting, func(t *task) {
		e := &t.memory.examined
		if w.now().Before(e.settling.next) || !w.hasSettled(ctx, t, e.settling) {
			t.outcome.retryBy(e.settling.next)
			return
		}
		e.health = health.Verdict{}
		e.settling = nil
		e.diagnosis = nil
		if t.outcome.reason == v1alpha1.ReasonNotReady {
			t.outcome = outcome{}
		}
	})
}

func (w *podWatcher) hasSettled(ctx context.Context, t *task, wait *settling) bool {
	pods, err := t.ownPods(ctx, wait.selector)
	switch {
	case apierrors.IsForbidden(err):
		// A restart also shows in the workload's own status, which then has to do.
		return wait.lasted(health.Runs{AllRunning: true}, w.now(), w.SettleTime)
	case err != nil:
		wait.next = w.now().Add(firstDiagnosis)
		return false
	}
	runs := health.RunsOf(contentsOf(pods))
	if len(t.podList) >= member.MaxPods {
		// The new pods may be beyond the page, so the age of these proves nothing.
		return wait.lasted(runs, w.now(), w.SettleTime)
	}
	return wait.observe(runs, w.now(), w.SettleTime)
}
