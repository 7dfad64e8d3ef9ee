package chaos

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// write is what the audit needs of one change that a member has stored.
type write struct {
	place
	uid, value string
	// ofApp is true of an app's object, and app names the one that has marked it as its own.
	// The ledger judges the deletions of the others.
	ofApp, deleted bool
	app            string
	// ready is true of a ConfigMap, a Job that has succeeded, and a Deployment all of whose pods run its template.
	ready bool
	// secret is the content of a Secret, and undeclared that of an annotation which the run adds by hand.
	secret, undeclared string
	// replicas is the number that a Deployment asks for, and available how many of its pods run.
	replicas, available int64
}

// version is one value of an object in one member.
type version struct {
	place
	value string
}

// audit judges the whole history of a run: each write that a member stores, in order, and between them what the run
// does and what the hub claims. It hears of whatever permits a write before the hub does, and of whatever forbids one
// afterwards. The files audit*.go have its rules.
type audit struct {
	mu sync.Mutex
	// now has the last write to each object that exists.
	now map[place]write
	// ran has each version that has been ready, and hasRun the UID of each such object.
	ran    map[version]bool
	hasRun map[string]bool
	// doomed has the UIDs and names of objects that may be deleted, and over is true once all may.
	doomed map[string]bool
	over   bool
	// asked has, for each change that the run has asked for in this round, the serial of the first request.
	asked map[request]int
	// restored is true if the hub has been restored in this round.
	restored bool
	// still has the objects that nobody may write to for now.
	still map[place]bool

	gateAudit
	recordAudit
	releaseAudit

	history []string
	// tally counts what the rules have had to judge, to show that they were not idle.
	tally      map[string]int
	violations map[string]bool
}

// request is a change to an object that leaves no value in it.
type request struct {
	class class
	place
}

// newAudit takes the members of the app staging.
func newAudit(stagingMembers []string) *audit {
	return &audit{
		now: map[place]write{}, ran: map[version]bool{}, hasRun: map[string]bool{}, doomed: map[string]bool{},
		asked: map[request]int{}, tally: map[string]int{}, violations: map[string]bool{},
		gateAudit: newGateAudit(), recordAudit: newRecordAudit(), releaseAudit: newReleaseAudit(stagingMembers),
	}
}

// with runs a function that reads or changes the audit.
func (a *audit) with(use func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	use()
}

func (a *audit) report(format string, arguments ...any) {
	violation := fmt.Sprintf(format, arguments...)
	a.violations[violation] = true
	a.history = append(a.history, "VIOLATION: "+violation)
}

// ask takes note that the run is about to ask for a change to an object in some members.
func (a *audit) ask(c class, k key, members []string, serial int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, member := range members {
		r := request{c, place{member, k}}
		if first, asked := a.asked[r]; !asked || serial < first {
			a.asked[r] = serial
		}
	}
}

// askForPrunes takes note that the branch is about to go from one commit to another. Only what that one lacks may be
// deleted. So a flaw, a move, a rewritten history and an outage delete nothing.
func (a *audit) askForPrunes(from, to *commit, members []string, serial int) {
	for k := range from.entries {
		if _, stays := to.entries[k]; !stays {
			a.ask(removal, k, members, serial)
		}
	}
}

// beginRound is called with the fleet at rest, when all that was asked for has been done.
func (a *audit) beginRound() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.asked)
	a.restored = false
}

// see judges the next write.
func (a *audit) see(w write) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tally["writes to members"]++
	if w != a.now[w.place] {
		a.history = append(a.history, fmt.Sprintf("      %s: %q uid=%.8s app=%s ready=%t deleted=%t replicas=%d/%d %s",
			w.place, w.value, w.uid, w.app, w.ready, w.deleted, w.available, w.replicas, w.undeclared))
	}
	if a.still[w.place] {
		a.report("%s was written after the paused leader woke", w.place)
	}
	a.checkGate(w)
	if w.deleted {
		a.checkDeletion(w)
		delete(a.now, w.place)
		return
	}
	a.checkWave(w)
	a.checkScaleDown(w)
	a.checkJob(w)
	a.checkPassword(w)
	a.checkRelease(w)
	a.now[w.place] = w
	if w.ready {
		a.hasRun[w.uid] = true
		a.ran[version{w.place, w.value}] = true
	}
}

func (a *audit) checkDeletion(w write) {
	_, asked := a.asked[request{removal, w.place}]
	// A Job is replaced for each new manifest.
	if !w.ofApp || w.kind == job || asked || a.over || a.doomed[w.uid] || a.doomed[w.name] {
		return
	}
	if w.key == single || w.key == homing {
		a.checkDeparture(w)
		return
	}
	a.report("%s was deleted, although it was wanted", w.place)
}

func (a *audit) checkWave(w write) {
	before, waits := waitsFor[w.key]
	if waits && !a.ran[version{place{w.member, before}, w.value}] {
		a.report("%s: %s came before %s was ready with it", w.place, w.value, before)
	}
}

// claim judges the hub's word that a workload is Ready with a value.
func (a *audit) claim(v version) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tally["claims of Ready"]++
	if !a.ran[v] {
		a.report("%s was called Ready with %s, which never ran there", v.place, v.value)
	}
}

// verdict returns what has happened that should not have, sorted.
func (a *audit) verdict() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.violations))
}
