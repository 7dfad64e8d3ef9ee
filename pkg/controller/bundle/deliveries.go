package bundle

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/hub/fleetview"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
)

// deliveries holds, for each Bundle, the assignments that the workers have and what they reported.
type deliveries struct {
	view *fleetview.View

	mu      sync.Mutex
	bundles map[manifest.Owner]*bundleDeliveries
	// strays has the members in which a Bundle has objects that no assignment looks after.
	// The hub may not have that Bundle.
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
func (d *deliveries) replace(
	owner manifest.Owner, assignments []*assignment.Assignment,
) (changed []*assignment.Assignment, dropped []string) {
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
			was = last[0]
			last = last[1:]
		}
		if was.Assignment != a {
			changed = append(changed, a)
		}
		next.sorted[i].Assignment = a
		if was.Assignment != nil && was.Assignment.DecidedAt == a.DecidedAt {
			next.sorted[i].Result = was.Result
		}
		next.outstanding += outstanding(&next.sorted[i])
	}
	for _, was := range last {
		dropped = append(dropped, was.Assignment.Member.Name)
	}
	d.bundles[owner] = next
	if len(assignments) == 0 {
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
	if delivery == nil || delivery.Assignment.DecidedAt != r.Assignment.DecidedAt || delivery.Result == r.Result {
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
	d.view.Update(func(s *fleetview.State) {
		if d.strays[r.Owner] == nil {
			s.WithStrays.Delete(r.Owner)
		} else {
			s.WithStrays.Insert(r.Owner)
		}
	})
	return r.Present
}
