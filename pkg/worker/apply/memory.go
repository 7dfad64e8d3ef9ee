package apply

import (
	"slices"
	"time"
	"unique"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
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
	objects []remembered
	retry   *retry
	// cluster is the ID of the cluster that all this is about.
	cluster unique.Handle[string]
	// gained counts the objects that were created or taken since there was last nothing to prune.
	gained int32
}

// remembered is what is kept of one object between syncs. Of most, there is nothing to remember
// but that a certain cached state was examined and found in order, and so that state stands for the rest.
type remembered struct {
	full *objectMemory
	// inOrder and hasBaseline are set if full is not.
	inOrder     *member.Object
	hasBaseline bool
}

func (r remembered) id() manifest.ID {
	if r.full != nil {
		return r.full.id
	}
	return r.inOrder.ID
}

func (r remembered) expand() objectMemory {
	m := objectMemory{id: r.inOrder.ID}
	m.remember(r.inOrder)
	m.examined = examination{resourceVersion: r.inOrder.ResourceVersion, edition: r.inOrder.Edition, hasBaseline: r.hasBaseline}
	return m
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
	return slices.BinarySearchFunc(m.objects, id, func(r remembered, id manifest.ID) int { return r.id().Compare(id) })
}

func (m *Memory) of(id manifest.ID) *objectMemory {
	i, found := m.find(id)
	if !found {
		m.objects = slices.Insert(m.objects, i, remembered{full: &objectMemory{id: id}})
	} else if m.objects[i].full == nil {
		m.objects[i] = remembered{full: new(m.objects[i].expand())}
	}
	return m.objects[i].full
}

// shrink lets the cached state of an object stand for its memory wherever that loses nothing.
func (m *Memory) shrink(lookup func(manifest.ID) *member.Object) {
	for i, r := range m.objects {
		if r.full == nil {
			continue
		}
		if live := lookup(r.full.id); live != nil && live.Raw == "" {
			if short := (remembered{inOrder: live, hasBaseline: r.full.examined.hasBaseline}); r.full.isOnly(short.expand()) {
				m.objects[i] = short
			}
		}
	}
}

func (m *Memory) forget(id manifest.ID) {
	if i, found := m.find(id); found {
		m.objects = slices.Delete(m.objects, i, i+1)
	}
}

// objectMemory is what is remembered of one object. isOnly must know of each field.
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
	// held is true if the object was last seen with the hold annotation and its own hash.
	held bool
	// expiring is the UID of the Job that is known to have its TTL back.
	expiring string
	// workloadGeneration is that of its workloadRef which a Rollout is known to have seen.
	workloadGeneration int64
	overruled          *overruled

	examined examination
	failed   *failedAttempt
	repairs  *repairs
}

// isOnly reports whether the memory holds no more than that of an object that is in order.
func (m *objectMemory) isOnly(plain objectMemory) bool {
	e := &m.examined
	return m.uid == plain.uid && m.hash == plain.hash && m.prune == plain.prune && m.adopted == plain.adopted &&
		!m.unsure && !m.foreign && !m.held && m.expiring == "" && m.failed == nil && m.repairs == nil &&
		m.workloadGeneration == 0 && m.overruled == nil &&
		e.resourceVersion == plain.examined.resourceVersion && e.edition == plain.examined.edition && e.healthKey+e.undeclaredKey == "" &&
		len(e.ignored)+len(e.baseline)+len(e.drift) == 0 && e.verdict == health.Verdict{} && e.diagnosis == nil
}

// failedAttempt is an outcome that stands until the next retry, or until the object has another resource version.
type failedAttempt struct {
	outcome
	resourceVersion string
	// hash is that of the manifest, which has been failing since then.
	hash  string
	since time.Time
	// refusal and noWay are those of the task.
	refusal, noWay error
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
	// settling is set while the verdict is not Ready only because pods have not run for long enough.
	settling *settling
	// undeclared describes the undeclared fields that were found under the policy that has the key.
	undeclaredKey, undeclared string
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
