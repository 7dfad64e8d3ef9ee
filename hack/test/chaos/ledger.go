package chaos

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// ledger judges what happens in the members during one round, which starts with the fleet at rest.
// The hub may lag by any amount within a round, so an object that was unwanted for a moment may be
// deleted until the round ends. No other may. The ledger hears of each step before the hub does.
type ledger struct {
	mu   sync.Mutex
	uids map[place]string
	// safe are the objects that are to stay as of the last step, and lapsed those that have not always been.
	safe, lapsed map[place]bool
	// shields has the objects that stay even when their member is deselected, and their guarded Bundles.
	shields map[place]string
	// removed has the UIDs that the run itself deleted.
	removed map[string]bool
	// canaries has the one member in which each staged object may have a bad value.
	canaries   map[key]string
	violations map[string]bool
}

func newLedger(m *model, have holdings) *ledger {
	l := &ledger{violations: map[string]bool{}}
	l.beginRound(m, have)
	return l
}

// beginRound forgets all but the violations.
func (l *ledger) beginRound(m *model, have holdings) {
	l.mu.Lock()
	l.uids, l.safe, l.lapsed, l.shields = map[place]string{}, map[place]bool{}, map[place]bool{}, map[place]string{}
	l.removed, l.canaries = map[string]bool{}, map[key]string{}
	wanted := m.wanted()
	for p, seen := range have {
		l.uids[p], l.safe[p] = seen.uid, true
		if b := wanted[p]; b != nil && b.guarded && b.owner() == seen.owner {
			l.shields[p] = b.name
		}
	}
	l.mu.Unlock()
	l.follow(m)
}

// follow takes note of a change to the model.
func (l *ledger) follow(m *model) {
	l.mu.Lock()
	defer l.mu.Unlock()
	safe := map[place]bool{}
	for p, b := range m.wanted() {
		safe[p], l.canaries[p.key] = true, b.canary
	}
	for p, name := range l.shields {
		if b := m.bundles[name]; b != nil && b.lists(p.key) {
			safe[p] = true
		} else {
			delete(l.shields, p)
		}
	}
	for p := range l.safe {
		l.lapsed[p] = l.lapsed[p] || !safe[p]
	}
	l.safe = safe
}

// approve takes note that a Bundle may be withdrawn from some members.
func (l *ledger) approve(m *model, name string, members []string) {
	l.mu.Lock()
	maps.DeleteFunc(l.shields, func(p place, holder string) bool { return holder == name && slices.Contains(members, p.member) })
	l.mu.Unlock()
	l.follow(m)
}

// remove takes note that the run is about to delete an object.
func (l *ledger) remove(uid string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removed[uid] = true
}

// see judges a state of an object. The zero sighting says that there is none.
func (l *ledger) see(p place, seen sighting) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if was := l.uids[p]; was != "" && was != seen.uid && !l.lapsed[p] && !l.removed[was] {
		l.violations[fmt.Sprintf("%s: UID %s was deleted, although it was to stay", p, was)] = true
	}
	if isBad(seen.value) && l.canaries[p.key] != p.member {
		l.violations[fmt.Sprintf("%s: the bad change %s got past the canary", p, seen.value)] = true
	}
	l.uids[p] = seen.uid
}

// verdict returns what has happened that should not have, sorted.
func (l *ledger) verdict() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Keys(l.violations))
}
