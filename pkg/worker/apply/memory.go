package apply

import (
	"slices"
	"time"
	"unique"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
)

// Memory is what one Sync of a Bundle in a member leaves for the next. Losing it costs
// no write, because the marks on the objects say enough. The server holds one for each
// Bundle in each member, so what is seldom needed lies behind a pointer.
type Memory struct {
	// objects are sorted by their identity.
	objects []remembered
	retry   *retry
	// soughtIDs are the objects that the Bundle once left behind, and that have been looked for since.
	soughtIDs *[]manifest.ID
	// cluster is the ID of the cluster that all this is about.
	cluster unique.Handle[string]
	// gained counts the objects that were created or taken since there was last nothing to prune.
	gained int32
}

func (m *Memory) sought() []manifest.ID { return ptr.Deref(m.soughtIDs, nil) }

func (m *Memory) noteSought(id manifest.ID) { m.soughtIDs = new(append(m.sought(), id)) }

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

// expand returns the memory that inOrder stands for.
func (r remembered) expand() objectMemory {
	m := objectMemory{id: r.inOrder.ID}
	m.remember(r.inOrder)
	m.examined = examination{
		resourceVersion: r.inOrder.ResourceVersion, edition: r.inOrder.Edition, hasBaseline: r.hasBaseline,
	}
	return m
}

func (m *Memory) find(id manifest.ID) (int, bool) {
	return slices.BinarySearchFunc(m.objects, id, func(r remembered, id manifest.ID) int { return r.id().Compare(id) })
}

// of returns the memory of an object, which it makes if there is none.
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
		live := lookup(r.full.id)
		if live == nil || live.Raw != "" {
			continue
		}
		short := remembered{inOrder: live, hasBaseline: r.full.examined.hasBaseline}
		if r.full.isOnly(short.expand()) {
			m.objects[i] = short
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
	verdict.Known
	// unsure is true after a create that may or may not have happened.
	unsure bool
	// foreign is true while the name is known to be taken by somebody else's object.
	foreign bool
	// expiring is the UID of the Job that is known to have its TTL back.
	expiring string
	// workloadGeneration is that of its workloadRef which a Rollout is known to have seen.
	workloadGeneration int64
	overruled          *overruled
	sharing            *sharing

	examined examination
	failed   *failedAttempt
	repairs  *repairs
}

// isOnly reports whether the memory holds no more than that of an object that is in order.
func (m *objectMemory) isOnly(inOrder objectMemory) bool {
	switch {
	case m.Known != inOrder.Known, m.unsure, m.foreign:
		return false
	case m.expiring != "", m.workloadGeneration != 0:
		return false
	case m.overruled != nil, m.sharing != nil, m.failed != nil, m.repairs != nil:
		return false
	}
	e := &m.examined
	switch {
	case e.resourceVersion != inOrder.examined.resourceVersion, e.edition != inOrder.examined.edition:
		return false
	case e.healthKey != "", e.undeclaredKey != "", len(e.ignored) > 0:
		return false
	case len(e.baseline) > 0, len(e.drift) > 0:
		return false
	}
	return e.health == health.Verdict{} && e.diagnosis == nil
}

// remember notes that a live object is ours, with those of its marks that are intact.
func (m *objectMemory) remember(live *member.Object) {
	marks := liveOf(live)
	m.noteOurs(m.With(&marks))
}

// noteOurs notes what is now known of our object. What was found in another object, or manifest, no longer holds.
func (m *objectMemory) noteOurs(known verdict.Known) {
	if known.UID != m.UID || known.Hash != m.Hash {
		m.examined = examination{}
	}
	m.Known = known
	m.unsure = false
	m.foreign = false
}

// noteForeign notes that the name is taken by an object that is not ours.
func (m *objectMemory) noteForeign() {
	m.UID = ""
	m.Hash = ""
	m.unsure = false
	m.foreign = true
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

// foundNoWay reports whether dry runs have found no way to apply this manifest to this state of the object.
// f may be nil.
func (f *failedAttempt) foundNoWay(want *manifest.Object, live *member.Object) bool {
	if f == nil || f.noWay == nil {
		return false
	}
	return f.hash == want.Hash && f.resourceVersion == live.ResourceVersion
}
