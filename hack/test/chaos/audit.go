package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// write is what the audit needs of one change that a member has stored.
type write struct {
	place
	uid, value string
	// ofApp is true of an app's object. The ledger judges the deletions of the others.
	ofApp, deleted bool
	// ready is true of a Job that has succeeded, and of a Deployment all of whose pods run its template.
	ready bool
	// secret is the content of a Secret, and replicas the number that a Deployment asks for.
	secret   string
	replicas int64
}

// version is one value of an object in one member.
type version struct {
	place
	value string
}

// permit is an approval of a value for a member.
type permit struct{ member, value string }

// gate is what keeps new values out of a member.
type gate struct {
	kind string
	// serial is that of the last value from before it closed.
	serial int
}

// audit judges the whole history of a run: each write that a member stores, in order, and between them what the run does and
// what the hub claims. It hears of whatever permits a write before the hub does, and of whatever forbids one afterwards.
type audit struct {
	mu sync.Mutex
	// now has the last write to each object that exists.
	now map[place]write
	// ran has the UID under which each version was first ready, and hasRun all such UIDs.
	ran       map[version]string
	hasRun    map[string]bool
	passwords map[string]string
	gates     map[string]gate
	permits   map[permit]bool
	// doomed has the UIDs and names of objects that may be deleted, and over is true once all may.
	doomed map[string]bool
	over   bool

	history        []string
	writes, claims int
	violations     map[string]bool
}

func newAudit() *audit {
	return &audit{
		now: map[place]write{}, ran: map[version]string{}, hasRun: map[string]bool{}, passwords: map[string]string{},
		gates: map[string]gate{}, permits: map[permit]bool{}, doomed: map[string]bool{}, violations: map[string]bool{},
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
	a.violations[violation], a.history = true, append(a.history, "VIOLATION: "+violation)
}

// see judges the next write.
func (a *audit) see(w write) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.writes++; w != a.now[w.place] {
		a.history = append(a.history, fmt.Sprintf("      %s: %q uid=%.8s ready=%t deleted=%t replicas=%d", w.place, w.value, w.uid, w.ready, w.deleted, w.replicas))
	}
	if w.deleted {
		a.checkDeletion(w)
		delete(a.now, w.place)
		return
	}
	for _, check := range []func(write){a.checkGate, a.checkWave, a.checkJob, a.checkPassword} {
		check(w)
	}
	if a.now[w.place] = w; w.ready {
		a.hasRun[w.uid] = true
		if v := (version{w.place, w.value}); a.ran[v] == "" {
			a.ran[v] = w.uid
		}
	}
}

func (a *audit) checkDeletion(w write) {
	// A Job is replaced for each new manifest.
	if !w.ofApp || w.kind == job || a.over || a.doomed[w.uid] || a.doomed[w.name] {
		return
	}
	for p, other := range a.now {
		if w.key == single && p.key == single && p.member != w.member && a.hasRun[other.uid] {
			return
		}
	}
	a.report("%s was deleted, although it was wanted", w.place)
}

func (a *audit) checkGate(w write) {
	g, closed := a.gates[w.member]
	// Only the values that Bundles are given have one of these prefixes.
	serial, err := strconv.Atoi(strings.TrimPrefix(strings.TrimPrefix(w.value, "v"), badPrefix))
	// A member that stands in for another is let past freezes and windows.
	standsIn := w.key == single && (g.kind == freeze || g.kind == window)
	if closed && err == nil && serial > g.serial && !a.permits[permit{w.member, w.value}] && !standsIn {
		a.report("%s: %s passed a closed gate (%s)", w.place, w.value, g.kind)
	}
}

func (a *audit) checkWave(w write) {
	if before, waits := waitsFor[w.key]; waits && a.ran[version{place{w.member, before}, w.value}] == "" {
		a.report("%s: %s came before %s was ready with it", w.place, w.value, before)
	}
}

func (a *audit) checkJob(w write) {
	if first := a.ran[version{w.place, w.value}]; w.kind == job && first != "" && first != w.uid {
		a.report("%s: %s ran again after it had succeeded", w.place, w.value)
	}
}

func (a *audit) checkPassword(w write) {
	if first, drawn := a.passwords[w.member]; w.key == password && !drawn {
		a.passwords[w.member] = w.secret
	} else if w.key == password && first != w.secret {
		a.report("%s has changed", w.place)
	}
}

// claim judges the hub's word that a workload is Ready with a value.
func (a *audit) claim(v version) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.claims++; a.ran[v] == "" {
		a.report("%s was called Ready with %s, which never ran there", v.place, v.value)
	}
}

// verdict returns what has happened that should not have, sorted.
func (a *audit) verdict() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Sorted(maps.Keys(a.violations))
}
