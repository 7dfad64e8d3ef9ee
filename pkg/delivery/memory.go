package delivery

import (
	"time"

	"github.com/flotilla-dev/flotilla/pkg/drift"
	"github.com/flotilla-dev/flotilla/pkg/health"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

const (
	firstRetry = 200 * time.Millisecond
	lastRetry  = 15 * time.Second

	// An object is repaired at once up to freeRepairs times in a row. After that
	// somebody is fighting over it, and each repair waits twice as long as the last.
	freeRepairs      = 5
	firstRepairDelay = 2 * time.Second
	lastRepairDelay  = 5 * time.Minute
	// peaceAfter is how long an object must be left alone for a fight to count as over.
	peaceAfter = 30 * time.Second
)

// Memory is what one Sync of a Bundle in a member leaves for the next. Losing it
// costs no write: the marks in the member say the same, or enough.
type Memory struct {
	objects map[manifest.ID]*memo
	// failures counts the passes in a row that left something to try again at retryAt.
	failures int
	retryAt  time.Time
}

// Hurry lets the next Sync try again at once whatever failed.
func (m *Memory) Hurry() { m.failures, m.retryAt = 0, time.Time{} }

func (m *Memory) of(id manifest.ID) *memo {
	if m.objects == nil {
		m.objects = map[manifest.ID]*memo{}
	}
	if m.objects[id] == nil {
		m.objects[id] = &memo{}
	}
	return m.objects[id]
}

// memo is what is remembered of one object.
type memo struct {
	// uid proves that the object is ours even when all marks are erased.
	uid string
	// hash is that of the manifest that the object was last seen to have.
	hash    string
	adopted bool
	prune   string
	// unsure is true after a create that may or may not have happened.
	unsure bool
	// foreign is true while the name is known to be taken by somebody else's object.
	foreign bool

	examined examination
	// stuck is the outcome that stands until the next retry, for the resource version stuckAt.
	stuck   *outcome
	stuckAt string

	repairs    int
	repairedAt time.Time
}

// examination is what was found in one resource version of an object.
type examination struct {
	resourceVersion string
	edition         uint64
	ignored         []manifest.Ignored
	healthKey       string

	// baseline, if known, is how the member's own defaults and webhooks depart from the manifest.
	baseline    []drift.Difference
	hasBaseline bool
	drift       []drift.Difference
	verdict     health.Verdict
	diagnosis   *diagnosis
}

// remember notes that the object is ours, with those of its marks that are intact.
func (m *memo) remember(live *member.Object) {
	if m.uid != live.UID {
		m.adopted, m.prune, m.examined = false, "", examination{}
	}
	m.uid, m.unsure, m.foreign = live.UID, false, false
	m.adopted = m.adopted || live.Adopted
	if live.Hash != "" {
		if m.hash != live.Hash {
			m.examined = examination{}
		}
		m.hash, m.prune = live.Hash, live.Prune
	}
}

// nextRepair returns the earliest time for another repair.
func (m *memo) nextRepair() time.Time {
	if m.repairs < freeRepairs {
		return time.Time{}
	}
	return m.repairedAt.Add(doubled(firstRepairDelay, m.repairs-freeRepairs, lastRepairDelay))
}

func (m *memo) countRepair(now time.Time) {
	if now.Sub(m.repairedAt) > peaceAfter && now.Sub(m.nextRepair()) > peaceAfter {
		m.repairs = 0
	}
	m.repairs++
	m.repairedAt = now
}

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 20), limit)
}
