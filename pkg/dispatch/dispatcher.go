// Package dispatch carries out the plans of all Bundles. Each member has a queue
// and workers of its own, so a slow or dead one costs the others nothing.
package dispatch

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
)

// Bundles is the dispatcher's view of the Bundle controller. It is never called under a lock.
type Bundles interface {
	// Peers answers for the Bundles in a member.
	Peers(member string) delivery.Peers
	// Progressed says that there is news of a Bundle, and how many of how many members have yet to report.
	Progressed(owner manifest.Owner, outstanding, members int)
	// Noted passes on what a delivery did.
	Noted(owner manifest.Owner, member string, notes []delivery.Note)
}

// Dispatcher holds every assignment, and the latest report on it.
type Dispatcher struct {
	bundles Bundles
	bulk    *rate.Limiter
	// delivered is when an assignment was last applied, in Unix nanoseconds.
	delivered atomic.Int64

	mu    sync.RWMutex
	books map[manifest.Owner]*book
	lanes map[string]*lane
	// assigned has, by member, the Bundles that have an assignment there.
	assigned map[string]sets.Set[manifest.Owner]
	// unassigned has, by Bundle, the members that have objects of it and no assignment.
	unassigned map[manifest.Owner]sets.Set[string]
	paused     sets.Set[string]
}

// book is one Bundle's assignments.
type book struct {
	slots map[string]*slot
	// outstanding counts the slots that expect a report and have none.
	outstanding int
}

// slot is one Bundle in one member.
type slot struct {
	plan.Progress
	// epoch changes whenever a pass under way is no longer the one to report.
	epoch int
	// since is when the assignment was made, until it has been applied.
	since time.Time
	hurry bool

	// working guards what follows, and is held for a whole pass.
	working sync.Mutex
	memory  delivery.Memory
	// objects keeps rendered objects alive, so that members with the same content share them.
	objects []*manifest.Object
}

func (s *slot) outstanding() bool {
	return s.Report == nil && s.Assignment != nil && !s.Assignment.Idle() && s.Assignment.Member.Ready
}

// change alters a slot and keeps the count of outstanding reports.
func (b *book) change(s *slot, alter func()) {
	if s.outstanding() {
		b.outstanding--
	}
	alter()
	if s.outstanding() {
		b.outstanding++
	}
}

// restart drops the slot's report, and that of any pass under way.
func (s *slot) restart() {
	s.Report, s.hurry = nil, true
	s.epoch++
}

// New returns a dispatcher with no members.
func New(bundles Bundles) *Dispatcher {
	return &Dispatcher{
		bundles: bundles, bulk: rate.NewLimiter(bulkRate, bulkBurst),
		books: map[manifest.Owner]*book{}, lanes: map[string]*lane{},
		assigned: map[string]sets.Set[manifest.Owner]{}, unassigned: map[manifest.Owner]sets.Set[string]{},
		paused: sets.New[string](),
	}
}

// Assign replaces all of a Bundle's assignments, and starts work on those that changed.
func (d *Dispatcher) Assign(owner manifest.Owner, assignments map[string]*plan.Assignment) {
	var started []*lane
	d.mu.Lock()
	b := d.books[owner]
	if b == nil {
		b = &book{slots: make(map[string]*slot, len(assignments))}
		d.books[owner] = b
	}
	for name, s := range b.slots {
		if assignments[name] == nil {
			b.change(s, func() { s.restart(); s.Assignment = nil })
			delete(b.slots, name)
			remove(d.assigned, name, owner)
			d.noteUnassigned(owner, name)
		}
	}
	for name, a := range assignments {
		s := b.slots[name]
		if s == nil {
			s = &slot{}
			b.slots[name] = s
			insert(d.assigned, name, owner)
			remove(d.unassigned, owner, name)
		}
		b.change(s, func() {
			if s.Assignment == nil || !s.Assignment.Covers(a) {
				if s.restart(); !a.Routine {
					s.since = time.Now()
				}
				if l := d.lanes[name]; l != nil && !a.Idle() {
					started = append(started, l)
				}
			}
			s.Assignment = a
		})
	}
	if len(b.slots) == 0 {
		delete(d.books, owner)
	}
	d.mu.Unlock()
	for _, l := range started {
		l.queue.Add(owner)
	}
}

// Progress returns a Bundle's assignments and reports, and the members that have
// objects of it that no assignment looks after.
func (d *Dispatcher) Progress(owner manifest.Owner) (progress map[string]plan.Progress, found []string) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	found = d.unassigned[owner].UnsortedList()
	if b := d.books[owner]; b != nil {
		progress = make(map[string]plan.Progress, len(b.slots))
		for name, s := range b.slots {
			progress[name] = s.Progress
			if l := d.lanes[name]; l != nil && s.Assignment.Idle() && l.cluster.Has(owner) {
				found = append(found, name)
			}
		}
	}
	return progress, found
}

// Assignment returns what a Bundle is to do in a member, or nil.
func (d *Dispatcher) Assignment(owner manifest.Owner, name string) *plan.Assignment {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if _, s := d.slot(owner, name); s != nil {
		return s.Assignment
	}
	return nil
}

// Assigned returns the Bundles that have an assignment in a member.
func (d *Dispatcher) Assigned(name string) []manifest.Owner {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.assigned[name].UnsortedList()
}

// Cluster returns the connection to a member, or nil.
func (d *Dispatcher) Cluster(name string) *member.Cluster {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if l := d.lanes[name]; l != nil {
		return l.cluster
	}
	return nil
}

// Changed says that objects of a Bundle changed in a member.
func (d *Dispatcher) Changed(name string, owner manifest.Owner) {
	d.mu.Lock()
	l := d.lanes[name]
	_, s := d.slot(owner, name)
	active := s != nil && !s.Assignment.Idle()
	news := s == nil && d.noteUnassigned(owner, name)
	d.mu.Unlock()
	if active && l != nil {
		l.queue.Add(owner)
	} else if news {
		d.bundles.Progressed(owner, 1, 1)
	}
}

// Nudge makes a Bundle try again at once whatever failed in a member.
func (d *Dispatcher) Nudge(name string, owner manifest.Owner) {
	d.mu.Lock()
	if _, s := d.slot(owner, name); s != nil {
		s.hurry = true
	}
	d.mu.Unlock()
	d.Changed(name, owner)
}

// noteUnassigned records whether a member has objects of a Bundle that is not assigned there, and returns that.
func (d *Dispatcher) noteUnassigned(owner manifest.Owner, name string) bool {
	if l := d.lanes[name]; l != nil && l.cluster.Has(owner) {
		insert(d.unassigned, owner, name)
		return true
	}
	remove(d.unassigned, owner, name)
	return false
}

// Unassigned returns the Bundles that have objects in a member and no assignment there.
func (d *Dispatcher) Unassigned(name string) []manifest.Owner {
	d.mu.RLock()
	defer d.mu.RUnlock()
	var owners []manifest.Owner
	for owner, members := range d.unassigned {
		if members.Has(name) {
			owners = append(owners, owner)
		}
	}
	return owners
}

func (d *Dispatcher) slot(owner manifest.Owner, name string) (*book, *slot) {
	b := d.books[owner]
	if b == nil {
		return nil, nil
	}
	return b, b.slots[name]
}

func insert[K, V comparable](index map[K]sets.Set[V], key K, value V) {
	if index[key] == nil {
		index[key] = sets.New[V]()
	}
	index[key].Insert(value)
}

func remove[K, V comparable](index map[K]sets.Set[V], key K, value V) {
	if index[key].Delete(value).Len() == 0 {
		delete(index, key)
	}
}
