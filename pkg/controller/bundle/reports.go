package bundle

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// gatherPerMember is for how long reports are gathered, for each member of the Bundle, before
// it is decided again. A decision takes time in proportion to the members, so this bounds its share of the CPU.
const gatherPerMember = 100 * time.Microsecond

// Receive takes in a report from a member's worker. It only notes it and queues work.
func (c *Controller) Receive(report assignment.Report) {
	switch r := report.(type) {
	case assignment.Synced:
		c.receiveSynced(r)
	case assignment.Strays:
		if c.deliveries.setStrays(r) && !c.inInventory(r.Owner, r.Member) {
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
		// Members that went dark together are found so only as fast as they are first probed, and none is to fail over before that.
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
	news, outstanding, members := c.deliveries.setResult(r)
	gather := time.Duration(members) * gatherPerMember
	switch {
	case !news:
	case outstanding == 0 || bundle.Spec.Rollout != nil:
		c.decisions.AddAfter(owner, gather)
	case r.Result == nil || r.Result.State != v1alpha1.StateReady || len(r.Result.Jobs) > 0:
		// Without a rollout, a result changes only status, which is not written often while others are still to come.
		c.decisions.AddAfter(owner, statusInterval+10*gather)
	case !r.Assignment.Routine || !saysReady(bundle, r.Assignment.Member.Name):
		c.decisions.AddAfter(owner, slowMemberPatience+10*gather)
	}
}

func saysReady(bundle *v1alpha1.Bundle, member string) bool {
	entry := plan.Entry(&bundle.Status, member)
	return entry != nil && entry.State == v1alpha1.StateReady
}

// inInventory reports whether a Bundle's status says that it may have objects in a member. It is true if there is no such Bundle to tell.
func (c *Controller) inInventory(owner manifest.Owner, member string) bool {
	bundle := c.cache.bundle(owner)
	if bundle == nil {
		return true
	}
	_, found := slices.BinarySearch(bundle.Status.Inventory.Clusters, member)
	return found
}

// deliveries holds, for each Bundle, the assignments that the workers have and what they reported.
type deliveries struct {
	mu      sync.Mutex
	bundles map[manifest.Owner]*bundleDeliveries
	// strays has the members in which a Bundle has objects that no assignment looks after. The hub may not have that Bundle.
	strays map[manifest.Owner]sets.Set[string]
}

type bundleDeliveries struct {
	// sorted is by member.
	sorted []plan.Delivery
	// outstanding counts those that expect a result and have none.
	outstanding int
}

func newDeliveries() *deliveries {
	return &deliveries{bundles: map[manifest.Owner]*bundleDeliveries{}, strays: map[manifest.Owner]sets.Set[string]{}}
}

func outstanding(d *plan.Delivery) int {
	if d.Result == nil && !d.Assignment.Idle() && d.Assignment.Member.Ready {
		return 1
	}
	return 0
}

func (d *deliveries) of(owner manifest.Owner) []plan.Delivery {
	d.mu.Lock()
	defer d.mu.Unlock()
	if b := d.bundles[owner]; b != nil {
		return slices.Clone(b.sorted)
	}
	return nil
}

// replace notes a Bundle's new assignments, which are sorted by member, and keeps the results that hold for them.
// It returns the assignments that the workers do not have yet, and the members that no longer have one.
func (d *deliveries) replace(owner manifest.Owner, assignments []*assignment.Assignment) (changed []*assignment.Assignment, dropped []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var last []plan.Delivery
	if b := d.bundles[owner]; b != nil {
		last = b.sorted
	}
	next := &bundleDeliveries{sorted: make([]plan.Delivery, len(assignments))}
	for i, a := range assignments {
		for ; len(last) > 0 && last[0].Assignment.Member.Name < a.Member.Name; last = last[1:] {
			dropped = append(dropped, last[0].Assignment.Member.Name)
		}
		var was plan.Delivery
		if len(last) > 0 && last[0].Assignment.Member.Name == a.Member.Name {
			was, last = last[0], last[1:]
		}
		if was.Assignment != a {
			changed = append(changed, a)
		}
		if next.sorted[i].Assignment = a; was.Assignment != nil && was.Assignment.Decided == a.Decided {
			next.sorted[i].Result = was.Result
		}
		next.outstanding += outstanding(&next.sorted[i])
	}
	for _, was := range last {
		dropped = append(dropped, was.Assignment.Member.Name)
	}
	if d.bundles[owner] = next; len(assignments) == 0 {
		delete(d.bundles, owner)
	}
	return changed, dropped
}

// setResult notes a result, unless it is of an assignment that has been replaced.
// It returns whether that is news, and how many of how many members have yet to report.
func (d *deliveries) setResult(r assignment.Synced) (news bool, left, members int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	b := d.bundles[r.Assignment.Owner]
	if b == nil {
		return false, 0, 0
	}
	delivery := plan.Find(b.sorted, r.Assignment.Member.Name)
	if delivery == nil || delivery.Assignment.Decided != r.Assignment.Decided || delivery.Result == r.Result {
		return false, 0, 0
	}
	b.outstanding -= outstanding(delivery)
	delivery.Result = r.Result
	b.outstanding += outstanding(delivery)
	return true, b.outstanding, len(b.sorted)
}

func (d *deliveries) straysOf(owner manifest.Owner) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.strays[owner].UnsortedList()
}

// setStrays notes a report, and returns whether it says that there are strays.
func (d *deliveries) setStrays(r assignment.Strays) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r.Present && d.strays[r.Owner] == nil {
		d.strays[r.Owner] = sets.New(r.Member)
	} else if r.Present {
		d.strays[r.Owner].Insert(r.Member)
	} else if d.strays[r.Owner].Delete(r.Member).Len() == 0 {
		delete(d.strays, r.Owner)
	}
	return r.Present
}
