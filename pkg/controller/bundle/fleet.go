package bundle

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/hub/fleetview"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// fleetDelay gathers changes to many members, such as one relabelling, into one decision for each Bundle.
const fleetDelay = 100 * time.Millisecond

// fleet keeps the snapshot of all members that every decision shares.
type fleet struct {
	// watchingSince is since when a member's silence can be held against it.
	watchingSince atomic.Pointer[time.Time]

	view *fleetview.View

	// mu is held while workers are called, so whoever reads reports must not wait for it.
	mu       sync.Mutex
	snapshot *placement.Fleet
	// changes are the members that differ from the snapshot. One that is gone is nil.
	changes map[string]*v1alpha1.MemberCluster
}

func newFleet(view *fleetview.View) *fleet {
	f := &fleet{view: view, snapshot: placement.NewFleet(nil), changes: map[string]*v1alpha1.MemberCluster{}}
	f.beginWatching()
	return f
}

func (f *fleet) current() (snapshot *placement.Fleet, watchingSince time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.snapshot, *f.watchingSince.Load()
}

func (f *fleet) member(name string) *placement.Member {
	snapshot, _ := f.current()
	return snapshot.Member(name)
}

// beginWatching gives the members that are dark as long to come back as if they had only now gone.
func (f *fleet) beginWatching() {
	now := time.Now()
	f.watchingSince.Store(&now)
	f.view.Update(func(s *fleetview.State) { s.WatchingSince = now })
}

// noteMember has a changed member taken into the snapshot by the next decision, or after fleetDelay.
func (c *Controller) noteMember(name string, cluster *v1alpha1.MemberCluster) {
	c.fleet.mu.Lock()
	defer c.fleet.mu.Unlock()
	if len(c.fleet.changes) == 0 {
		time.AfterFunc(fleetDelay, c.updateFleet)
		c.View.Update(func(s *fleetview.State) { s.Fleet = nil })
	}
	c.fleet.changes[name] = cluster
}

// updateFleet takes the changed members into the snapshot, and queues the Bundles that they concern.
func (c *Controller) updateFleet() {
	f := c.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.changes) == 0 {
		return
	}
	before := f.snapshot
	after := before.With(f.changes)
	var states []*placement.Member
	for name := range f.changes {
		for _, m := range []*placement.Member{before.Member(name), after.Member(name)} {
			if m != nil {
				states = append(states, m)
			}
		}
	}
	concerned := c.cache.choosing(states)
	for name := range f.changes {
		concerned.Insert(c.Dispatcher.Assigned(name)...)
	}
	if before.MostlyDark() && !after.MostlyDark() {
		f.beginWatching()
		concerned.Insert(c.cache.concernedWith(topic{failover: true})...)
	}
	// One change can take a member from one Bundle and give it to another. Both must count
	// as undecided before either can be decided, or the first would prune what the second is to take.
	owners := concerned.UnsortedList()
	c.backlog.noteChange()
	c.cache.markUndecided(owners)
	f.snapshot = after
	c.View.Update(func(s *fleetview.State) { s.Fleet = after })
	f.changes = map[string]*v1alpha1.MemberCluster{}
	for _, owner := range owners {
		c.decisions.AddAfter(owner, fleetDelay)
	}
}
