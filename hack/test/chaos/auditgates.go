package chaos

import (
	"math"
	"regexp"
	"strconv"
)

// This file has the rule that only what was approved passes a closed gate. Each change that the run makes has a
// serial, which a value shows. So a write tells whether its cause came before the gate closed, or before an approval.

// class is a kind of change that waits at a gate.
type class string

const (
	revision   class = "revision"
	setting    class = "settings"
	hostValues class = "host values"
	scaling    class = "scaling"
	removal    class = "removal"
)

// gate is what keeps changes out of a member.
type gate struct {
	kind string
	// serial is that of the last change from before it closed.
	serial int
	// restored is true if the hub has been restored since. The hub then no longer knows what had passed.
	restored bool
}

// permit is an approval of a value for a member.
type permit struct{ member, value string }

// delivery is one app in one member.
type delivery struct{ member, app string }

type gateAudit struct {
	gates   map[string]gate
	permits map[permit]bool
	// approved has the serial of the last change before all that waited was approved.
	approved map[delivery]int
	// reviewed has the deliveries that have had any approval since the last restore.
	reviewed map[delivery]bool
	// given has the last value that the hub gave each object, also if that has been deleted or changed by hand.
	given map[place]string
}

func newGateAudit() gateAudit {
	return gateAudit{
		gates: map[string]gate{}, permits: map[permit]bool{}, approved: map[delivery]int{},
		reviewed: map[delivery]bool{}, given: map[place]string{},
	}
}

// approveRevision takes note that a revision with some values is about to be approved.
func (a *audit) approveRevision(d delivery, values listing) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reviewed[d] = true
	for _, value := range values {
		a.permits[permit{d.member, value}] = true
	}
}

// approveRest takes note that the changes of all other classes, up to a serial, are about to be approved.
func (a *audit) approveRest(d delivery, serial int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reviewed[d] = true
	a.approved[d] = serial
}

// restore takes note that the hub has lost its data, and is about to get a backup.
func (a *audit) restore() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.restored = true
	clear(a.reviewed)
	for member, g := range a.gates {
		g.restored = g.kind != maintenance
		a.gates[member] = g
	}
}

// serialPattern finds the serials in the values that Bundles are given, and in the versions of images and charts.
var serialPattern = regexp.MustCompile(`(?:^| )(?:v|bad|1\.1\.)(\d+)`)

// serialOf returns the serial of the newest part of a value, or 0 if no Bundle was given that value.
func serialOf(value string) (newest int) {
	for _, match := range serialPattern.FindAllStringSubmatch(value, -1) {
		serial, _ := strconv.Atoi(match[1]) // It has only digits.
		newest = max(newest, serial)
	}
	return newest
}

// change is something that a write brings to a member. serial is that of its cause.
type change struct {
	class  class
	serial int
	what   string
}

// changesIn compares a write with what the member had.
func (a *audit) changesIn(w write) (changes []change) {
	if w.deleted {
		if w.key == leaving {
			changes = append(changes, change{removal, a.firstAsked(removal, w.place), "its deletion"})
		}
		return changes
	}
	if serialOf(w.value) != 0 && w.value != a.given[w.place] {
		c := change{revision, serialOf(w.value), w.value}
		switch w.key {
		case copied:
			c.class = hostValues
		case production:
			c.serial = a.promoted[w.value]
		}
		changes = append(changes, c)
	}
	before := a.now[w.place]
	if before.uid != w.uid {
		return changes
	}
	if before.undeclared != "" && w.undeclared == "" {
		changes = append(changes, change{setting, serialOf(before.undeclared), "the removal of " + before.undeclared})
	}
	// The shares of the app divided also follow failovers, of which the run knows nothing.
	if (w.key == pinned || w.key == overflow) && w.replicas != before.replicas {
		changes = append(changes, change{scaling, a.firstAsked(scaling, w.place), "a new share"})
	}
	return changes
}

func (a *audit) firstAsked(c class, p place) int {
	if serial, asked := a.asked[request{c, p}]; asked {
		return serial
	}
	return math.MaxInt
}

func (a *audit) checkGate(w write) {
	changes := a.changesIn(w)
	if serialOf(w.value) != 0 {
		a.given[w.place] = w.value
	}
	g, closed := a.gates[w.member]
	if !closed {
		return
	}
	for _, c := range changes {
		// A removal or a move of replicas that has begun finishes, after a restore too.
		awaitsReview := g.restored && w.ofApp && !a.reviewed[delivery{w.member, w.app}]
		awaitsReview = awaitsReview && c.class != removal && c.class != scaling
		switch {
		case g.ignores(w, c):
		case awaitsReview:
			a.report("%s: %s passed a closed gate (%s) after a restore", w.place, c.what, g.kind)
		case c.serial <= g.serial:
		case a.isApproved(w, c):
			a.tally["approved at a gate: "+string(c.class)]++
		default:
			a.report("%s: %s passed a closed gate (%s) as unapproved %s", w.place, c.what, g.kind, c.class)
		}
	}
}

// ignores reports whether a gate of this kind has no say in a change.
func (g gate) ignores(w write, c change) bool {
	switch g.kind {
	case maintenance:
		return c.class != revision
	case freeze, window:
		// The member may stand in for one that has failed.
		return w.key == single || w.key == homing
	}
	return false
}

func (a *audit) isApproved(w write, c change) bool {
	if c.class == revision {
		return a.permits[permit{w.member, w.value}]
	}
	return c.serial <= a.approved[delivery{w.member, w.app}]
}
