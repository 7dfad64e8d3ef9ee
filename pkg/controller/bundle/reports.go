package bundle

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// batchPerMember is for how long reports are gathered, for each member of the Bundle, before
// it is decided again. A decision takes time in proportion to the members, so this bounds its share of the CPU.
const batchPerMember = 100 * time.Microsecond

// Receive takes in a report from a member's worker. It only notes it and queues work.
func (c *Controller) Receive(report assignment.Report) {
	switch r := report.(type) {
	case assignment.Synced:
		c.receiveSynced(r)
	case assignment.Strays:
		if c.deliveries.setStrays(r) && !c.expectsObjects(r.Owner, r.Member) {
			c.decisions.AddAfter(r.Owner, fleetDelay)
		}
	case assignment.Answer:
		for _, owner := range c.answers.put(r, time.Now()) {
			c.decisions.Add(owner)
		}
	case assignment.Searched:
		for _, owner := range c.searches.put(r) {
			c.decisions.Add(owner)
		}
	case assignment.Probed:
		// After a restart, probing every member can take longer than one interval. No member is to fail over
		// until that is done, because only then is it known whether most of them are down.
		if r.First {
			c.fleet.beginWatching()
		}
	}
}

func (c *Controller) receiveSynced(r assignment.Synced) {
	owner := r.Assignment.Owner
	if r.NeedsBacklog {
		c.backlog.request()
	}
	bundle := c.cache.bundle(owner)
	if bundle == nil {
		return
	}
	c.announceSync(bundle, r.Assignment.Member.Name, r.Events)
	if r.Assignment.Division != nil && r.Result != nil && r.Result.State == v1alpha1.StateReady {
		c.claims.end(r.Assignment, time.Now())
	}
	news, outstanding, members := c.deliveries.setResult(r)
	batch := time.Duration(members) * batchPerMember
	switch {
	case !news:
	case outstanding == 0 || bundle.Spec.Rollout != nil || r.Result != nil && !r.Assignment.HasKinds(r.Result.Kinds):
		c.decisions.AddAfter(owner, batch)
	case r.Result == nil || r.Result.State != v1alpha1.StateReady || len(r.Result.Jobs) > 0 || c.hasDependents(owner):
		// Without a rollout, a result changes only status, which is not written often while others are still to come.
		c.decisions.AddAfter(owner, statusInterval+10*batch)
	case !r.Assignment.Routine || !saysReady(bundle, r.Assignment.Member.Name):
		c.progress.AddAfter(owner, slowMemberPatience)
	}
}

// showProgress has a Bundle decided again only so that its status counts more members as Ready.
// During a burst, doing that for every Bundle would take more CPU than delivering them.
func (c *Controller) showProgress(ctx context.Context, owner manifest.Owner) error {
	c.Dispatcher.Pacer().Wait(ctx, pacing.Background, owner.Namespace)
	c.decisions.Add(owner)
	return nil
}

func (c *Controller) hasDependents(owner manifest.Owner) bool {
	return len(c.cache.concernedWith(topic{dependency: owner})) > 0
}

func saysReady(bundle *v1alpha1.Bundle, member string) bool {
	entry := plan.Entry(&bundle.Status, member)
	return entry != nil && entry.State == v1alpha1.StateReady
}

// expectsObjects reports whether a Bundle's status says that it may have objects in a member.
// It is true if there is no such Bundle to tell.
func (c *Controller) expectsObjects(owner manifest.Owner, member string) bool {
	bundle := c.cache.bundle(owner)
	return bundle == nil || inInventory(bundle, member)
}
