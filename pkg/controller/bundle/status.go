package bundle

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/controller/workers"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The status writer stores what no member has to wait for: what was observed, the revisions that
// decide did not have to store first, and the removal of the finalizer. It writes only the latest
// status of a Bundle, so the busier the hub is, the more decisions share one write.

const (
	// statusInterval is the least time between two writes of a status that is still changing.
	statusInterval = time.Second
	// slowMemberPatience is how long status waits for the last member to report, before it tells of the others.
	slowMemberPatience = 3 * time.Second
)

// pendingStatus is what a decision leaves to the status writer.
type pendingStatus struct {
	// bundle is the state of the Bundle that was decided on. The status is written on no other.
	bundle *v1alpha1.Bundle
	status v1alpha1.BundleStatus
	// stoppedBy, if set, is why there was no decision. It takes the place of status.
	stoppedBy error
	// contents are those of the revisions that members run.
	contents    map[int64]*v1alpha1.Content
	decideAgain bool
}

// writeState is what the status writer knows of one Bundle.
type writeState struct {
	mu      sync.Mutex
	pending *pendingStatus
	// wroteAt is when status was last written, or else when the Bundle was first decided.
	wroteAt   time.Time
	writeTook time.Duration

	// stopped belongs to whoever is writing.
	stopped stoppage
}

// submit replaces what is to be written for a Bundle.
func (c *Controller) submit(e *entry, p *pendingStatus) {
	if p.stoppedBy == nil && sameStatus(&p.bundle.Status, &p.status) {
		// In a burst, thousands of statuses wait here for long, and need not be held twice.
		p.status = p.bundle.Status
	}
	e.writes.mu.Lock()
	e.writes.pending = p
	if e.writes.wroteAt.IsZero() {
		e.writes.wroteAt = time.Now()
	}
	wait := e.writes.wait()
	e.writes.mu.Unlock()
	c.statuses.AddAfter(plan.OwnerOf(p.bundle), wait)
}

// wait returns how much longer the pending status is to wait for a later one. It expects the lock to be held.
func (w *writeState) wait() time.Duration {
	status := &w.pending.status
	if w.pending.stoppedBy != nil || !inProgress(status) {
		return 0
	}
	// A write that is slow, because the Bundle is large or the hub is busy, is made less often.
	pause := max(statusInterval, 4*w.writeTook)
	if slices.ContainsFunc(status.Clusters, applying) {
		pause = max(pause, slowMemberPatience)
	}
	return time.Until(w.wroteAt.Add(pause))
}

// take returns the pending status if it is due, or else how long it is until then.
func (w *writeState) take() (*pendingStatus, time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.pending
	if p == nil {
		return nil, 0
	}
	if wait := w.wait(); wait > 0 {
		return nil, wait
	}
	w.pending = nil
	return p, 0
}

// putBack keeps a status that could not be written for the next try, unless there is a later one.
func (w *writeState) putBack(p *pendingStatus) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pending == nil {
		w.pending = p
	}
}

func (w *writeState) wrote(took time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.wroteAt = time.Now()
	w.writeTook = took
}

// writeStatus stores what the last decision about a Bundle left to be stored.
func (c *Controller) writeStatus(ctx context.Context, owner manifest.Owner) error {
	e, bundle := c.cache.get(owner)
	if e == nil {
		return c.revisions.DropOrphans(ctx, owner, nil)
	}
	// Other Bundles decide on the status of one that they depend on, so that one does not yield.
	if !c.cache.atRest(owner) && !c.hasDependents(owner) {
		c.Dispatcher.Pacer().Wait(ctx, pacing.Background, owner.Namespace)
		_, bundle = c.cache.get(owner)
	}
	p, wait := e.writes.take()
	switch {
	case wait > 0:
		c.statuses.AddAfter(owner, wait)
		return nil
	case p == nil || bundle == nil:
		return nil
	case p.bundle.ResourceVersion != bundle.ResourceVersion:
		c.decisions.Add(owner)
		return nil
	case p.stoppedBy != nil:
		return c.writeStopped(ctx, e, bundle, p.stoppedBy)
	}

	bundle, err := c.writeDecided(ctx, e, p)
	if err == nil {
		// Stories that cannot be written and old revisions that cannot be deleted stop nothing, so that is only logged.
		e.writes.stopped = stoppage{}
		err = errors.Join(c.revisions.Tell(ctx, &e.unstored, bundle), c.revisions.Trim(ctx, &e.unstored, bundle, p.contents))
	} else if !workers.Overtaken(err) && e.writes.stopped.noteFailure() <= 0 {
		// The first error is the one to log, and the next try repeats both writes.
		_ = c.writeStopped(ctx, e, p.bundle, err)
	}
	if err != nil {
		e.writes.putBack(p)
	}
	return err
}

// writeDecided returns the Bundle as it is afterwards.
func (c *Controller) writeDecided(ctx context.Context, e *entry, p *pendingStatus) (*v1alpha1.Bundle, error) {
	bundle := p.bundle
	if bundle.DeletionTimestamp != nil && len(p.status.Inventory.Clusters) == 0 {
		return bundle, c.removeFinalizer(ctx, bundle)
	}
	// A status that names a revision is stored after that revision, which begins with the events of that status.
	withEvents := *bundle
	withEvents.Status.Events = p.status.Events
	if err := c.revisions.Store(ctx, &e.unstored, &withEvents, p.contents); err != nil {
		return bundle, err
	}
	if sameStatus(&bundle.Status, &p.status) {
		return bundle, nil
	}
	bundle, err := c.putStatus(ctx, e, bundle, &p.status)
	if err == nil && p.decideAgain {
		c.decisions.Add(plan.OwnerOf(bundle))
	}
	return bundle, err
}

// writeStopped says in status why a Bundle does not go on. If not even that can be written, an Event says it.
func (c *Controller) writeStopped(ctx context.Context, e *entry, bundle *v1alpha1.Bundle, cause error) error {
	if apierrors.IsRequestEntityTooLargeError(cause) {
		cause = &plan.Problem{Reason: v1alpha1.ReasonStatusTooLarge, Message: cause.Error() + "; split the Bundle"}
	}
	if _, hasReason := errors.AsType[*plan.Problem](cause); !hasReason && budget.IsLimit(cause) {
		cause = exceeded("%v", cause)
	}
	status := plan.Stopped(bundle, cause, time.Now())
	if sameStatus(&bundle.Status, &status) {
		return nil
	}
	_, err := c.putStatus(ctx, e, bundle, &status)
	if err != nil && !workers.Overtaken(err) {
		why := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		c.record(bundle, assignment.Event{Warning: true, Reason: why.Reason, Message: why.Message})
	}
	return err
}

// sameStatus compares statuses as they are stored. Reflection would take ten times as long.
func sameStatus(a, b *v1alpha1.BundleStatus) bool {
	if a.Summary != b.Summary {
		return false
	}
	storedA, errA := a.Marshal()
	storedB, errB := b.Marshal()
	return errA == nil && errB == nil && bytes.Equal(storedA, storedB)
}

// inProgress reports whether a status is about to change, or only counts members as they report.
func inProgress(status *v1alpha1.BundleStatus) bool {
	return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReconciling) ||
		slices.ContainsFunc(status.Clusters, func(entry v1alpha1.ClusterStatus) bool {
			return applying(entry) || entry.State == v1alpha1.StateProgressing
		})
}

func applying(entry v1alpha1.ClusterStatus) bool { return entry.Reason == v1alpha1.ReasonApplying }
