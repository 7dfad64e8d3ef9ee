package bundle

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/controller/workers"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// stoppedPatience is how long a Bundle must have been stopped before its status says so.
	// Most stops last milliseconds.
	stoppedPatience = 3 * time.Second
	// waitRecheck is how soon a decision that waits is tried again, if what it waits for does not come.
	waitRecheck = 2 * time.Second
)

// reconcile makes the next decision about a Bundle, and acts on it.
func (c *Controller) reconcile(ctx context.Context, owner manifest.Owner) error {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	c.updateFleet()
	s := c.cache.beginDecision(owner, abandon)
	if s == nil {
		c.assign(owner, nil, nil)
		c.follower.Retain(owner, nil)
		c.sources.Forget(owner)
		c.sampler.Set(owner, nil)
		c.limits.forget(owner)
		c.statuses.Add(owner)
		return nil
	}
	if damage.Is(s.bundle) {
		// With no assignment, its objects are left alone. They are reserved for it, because the cache has it.
		c.assign(owner, nil, nil)
		c.cache.endDecision(s, true)
		return nil
	}
	if !s.decidedBefore {
		// The checks of an earlier Bundle of this name say nothing of this one.
		c.sampler.Set(owner, nil)
		s.decidedBefore = true
	}
	if s.bundle.Spec.Suspend {
		// This comes before anything that can fail or wait.
		if halted := plan.Suspend(c.deliveries.of(owner), c.cache.tick()); halted != nil {
			c.sendAssignments(owner, halted)
		}
	}
	err := c.decide(ctx, s)
	c.cache.endDecision(s, err == nil)
	if err == nil {
		s.stopped = stoppage{}
		return nil
	}
	return c.stop(s, err)
}

// decide is the path of a decision: follow the sources, gather, decide, store what a restart must know, assign,
// and leave the rest to the status writer.
func (c *Controller) decide(ctx context.Context, s *snapshot) error {
	if err := c.load(ctx, s); err != nil {
		return err
	}
	if err := c.followSources(ctx, s); err != nil {
		return err
	}
	owner := plan.OwnerOf(s.bundle)
	// With a rollout or dependencies, a member may keep a revision after the spec has moved on.
	// Such a revision must be stored before any member gets it, or a restart would lose its content.
	staged := len(s.bundle.Spec.DependsOn) > 0 || s.bundle.Spec.Rollout != nil
	// After an edit, the revisions are stored first as well, so that quick edits cannot pile up in memory.
	if staged || s.unstored.AnySuperseded() {
		if err := c.revisions.Store(ctx, &s.unstored, s.bundle, contentsOf(s.compiled)); err != nil {
			return err
		}
	}
	p, err := c.plan(ctx, s)
	if err != nil {
		return err
	}
	bundle, err := c.storeDecision(ctx, s, p, staged)
	if err != nil {
		c.claims.withdraw(owner, p.Claims)
		return err
	}
	c.assign(owner, p.Assignments, p.Templates)
	c.ask(owner, p.Questions)
	c.sampler.Set(owner, p.Checks)

	if p.StoreFirst && p.DecideAgain {
		c.decisions.Add(owner)
	} else if !p.Recheck.IsZero() {
		c.decisions.AddAfter(owner, time.Until(p.Recheck))
	}
	c.submit(s.entry, &pendingStatus{
		bundle: bundle, status: p.Status, contents: contentsOf(s.compiled), decideAgain: p.DecideAgain,
	})
	return nil
}

// storeDecision checks a decision against its namespace's limits, and stores what a restart must know of it.
// It returns the Bundle as that is stored then.
func (c *Controller) storeDecision(
	ctx context.Context, s *snapshot, p *plan.Plan, staged bool,
) (*v1alpha1.Bundle, error) {
	if err := c.limits.holdDeliveries(plan.OwnerOf(s.bundle), p); err != nil {
		return nil, err
	}
	// A member whose owner may keep the next revision out needs its own stored first, as one in a rollout does.
	// So does a revision that has only now been resolved.
	newPins := !slices.Equal(p.Status.ChartPins, s.bundle.Status.ChartPins)
	if p.Gated || staged && newPins {
		if err := c.storeResolved(ctx, s, p.Status.ChartPins); err != nil {
			return nil, err
		}
	}
	if !p.StoreFirst {
		return s.bundle, nil
	}
	return c.putStatus(ctx, s.entry, s.bundle, &p.Status)
}

// storeResolved stores the revisions ahead of the decision that names them. Their pins go first, so that a revision
// never lists an artifact that status does not have.
func (c *Controller) storeResolved(ctx context.Context, s *snapshot, pins []v1alpha1.ChartPin) error {
	if !slices.Equal(pins, s.bundle.Status.ChartPins) {
		status := s.bundle.Status
		status.ChartPins = pins
		pinned, err := c.putStatus(ctx, s.entry, s.bundle, &status)
		if err != nil {
			return err
		}
		s.bundle = pinned
	}
	return c.revisions.Store(ctx, &s.unstored, s.bundle, contentsOf(s.compiled))
}

// plan is the part of a decision that computes. If that is heavy, it waits for its namespace's turn.
func (c *Controller) plan(ctx context.Context, s *snapshot) (*plan.Plan, error) {
	s.meter = budget.NewMeter(ctx, c.limits.turns, s.bundle.Namespace)
	defer s.meter.Close()
	in, err := c.gather(ctx, s)
	if err != nil {
		return nil, err
	}
	c.retainRevisions(s)
	decide := func(in plan.Input) (*plan.Plan, error) { return hub.Decide(s.meter, in) }
	return c.claims.decideWithinRoom(plan.OwnerOf(s.bundle), &s.contest, in, decide)
}

// assign replaces a Bundle's assignments, and the templates that they name. A worker finds the template of its
// present assignment at every moment.
func (c *Controller) assign(owner manifest.Owner, all []*assignment.Assignment, templates []*template.Template) {
	c.Dispatcher.Templates.Add(owner, templates...)
	c.sendAssignments(owner, all)
	c.Dispatcher.Templates.Retain(owner, templates...)
}

// sendAssignments sends a Bundle's assignments down to the members' workers, and takes away any others.
func (c *Controller) sendAssignments(owner manifest.Owner, assignments []*assignment.Assignment) {
	changed, dropped := c.deliveries.replace(owner, assignments)
	for _, a := range changed {
		c.Dispatcher.Assign(a)
	}
	for _, member := range dropped {
		c.Dispatcher.Unassign(member, owner)
	}
}

// stoppage is for how long something has kept failing. The zero value means that it has not.
type stoppage struct{ since time.Time }

// noteFailure returns how much longer the failures must go on before status is to tell of them.
func (s *stoppage) noteFailure() (untilShown time.Duration) {
	if s.since.IsZero() {
		s.since = time.Now()
	}
	return stoppedPatience - time.Since(s.since)
}

// stop deals with a decision that could not be made or stored. The members keep their last
// assignments, and status gets the cause. It returns the cause unless that is only a wait.
func (c *Controller) stop(s *snapshot, cause error) error {
	if workers.Overtaken(cause) {
		return cause
	}
	owner, status := plan.OwnerOf(s.bundle), &s.bundle.Status
	wait, waiting := errors.AsType[*plan.Wait](cause)
	if waiting {
		c.ask(owner, wait.Questions)
		c.decisions.AddAfter(owner, waitRecheck)
	}
	if problem, ok := errors.AsType[*plan.Problem](cause); ok && problem.Reason == v1alpha1.ReasonLimitExceeded {
		c.decisions.AddAfter(owner, roomRecheck)
		c.submit(s.entry, &pendingStatus{bundle: s.bundle, stoppedBy: cause})
		return nil
	}
	switch remaining := s.stopped.noteFailure(); {
	case remaining > 0:
		c.decisions.AddAfter(owner, remaining)
	case waiting && plan.StatusIsDecided(s.bundle) &&
		meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled):
		// A stalled Bundle measures its members again and again, and is still stalled while it waits for them.
	default:
		c.submit(s.entry, &pendingStatus{bundle: s.bundle, stoppedBy: cause})
	}
	if waiting {
		return nil
	}
	return cause
}
