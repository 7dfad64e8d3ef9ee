package delivery

import (
	"slices"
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
	// fightOverAfter is how long an object must be left alone for a fight to count as over.
	fightOverAfter = 30 * time.Second
)

// Memory is what one Sync of a Bundle in a member leaves for the next. Losing it costs
// no write, because the marks on the objects say enough. The server holds one for each
// Bundle in each member, so what is seldom needed lies behind a pointer.
type Memory struct {
	// objects are sorted by their identity.
	objects []*objectMemory
	retry   *retry
}

// retry says when to try again what failed, and in how many syncs in a row something did.
type retry struct {
	at       time.Time
	failures int
}

// RetryNow lets the next Sync try again at once whatever failed.
func (m *Memory) RetryNow() { m.retry = nil }

func (m *Memory) failures() int {
	if m.retry == nil {
		return 0
	}
	return m.retry.failures
}

func (m *Memory) find(id manifest.ID) (int, bool) {
	return slices.BinarySearchFunc(m.objects, id, func(o *objectMemory, id manifest.ID) int { return o.id.Compare(id) })
}

func (m *Memory) of(id manifest.ID) *objectMemory {
	i, found := m.find(id)
	if !found {
		m.objects = slices.Insert(m.objects, i, &objectMemory{id: id})
	}
	return m.objects[i]
}

func (m *Memory) forget(id manifest.ID) {
	if i, found := m.find(id); found {
		m.objects = slices.Delete(m.objects, i, i+1)
	}
}

// objectMemory is what is remembered of one object.
type objectMemory struct {
	id manifest.ID
	// uid proves that the object is ours even when all marks are erased.
	uid string
	// hash is that of the manifest that the object was last seen to have.
	hash    string
	prune   string
	adopted bool
	// unsure is true after a create that may or may not have happened.
	unsure bool
	// foreign is true while the name is known to be taken by somebody else's object.
	foreign bool

	examined examination
	failed   *failedAttempt
	repairs  *repairs
}

// failedAttempt is an outcome that stands until the next retry, or until the object has another resource version.
type failedAttempt struct {
	outcome
	resourceVersion string
}

// repairs counts the repairs of an object that followed each other closely.
type repairs struct {
	count  int
	latest time.Time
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
func (m *objectMemory) remember(live *member.Object) {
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
func (m *objectMemory) nextRepair() time.Time {
	if m.repairs == nil || m.repairs.count < freeRepairs {
		return time.Time{}
	}
	return m.repairs.latest.Add(doubled(firstRepairDelay, m.repairs.count-freeRepairs, lastRepairDelay))
}

func (m *objectMemory) countRepair(now time.Time) {
	if m.repairs == nil || now.Sub(m.repairs.latest) > fightOverAfter && now.Sub(m.nextRepair()) > fightOverAfter {
		m.repairs = &repairs{}
	}
	m.repairs.count++
	m.repairs.latest = now
}

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 20), limit)
}
