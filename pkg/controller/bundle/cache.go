package bundle

import (
	"context"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/controller/resolve"
	"github.com/flotilla-dev/flotilla/pkg/controller/revisions"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// bundleCache holds the latest known state of every Bundle, the controller's own writes
// included. A ClusterBundle is held as a Bundle with no namespace.
type bundleCache struct {
	// clock hands out ticks.
	clock    atomic.Uint64
	unloaded *Unloaded

	mu      sync.RWMutex
	entries map[manifest.Owner]*entry
	index   index
}

// entry is one Bundle, from its creation to its deletion.
type entry struct {
	// These are guarded by the cache's lock.
	bundle *v1alpha1.Bundle
	wanted *assignment.Wanted
	topics []topic
	// mayBeUnloaded is true once the informer has left the manifests out of some copy of this generation.
	mayBeUnloaded bool
	// changedAt is when an input that can move objects last changed, and decidedAt is when the
	// decision that the workers have read its inputs. The Bundle is undecided while changedAt is later.
	changedAt, decidedAt assignment.Tick
	// abandon, if set, ends the work and the requests of the decision that is being made.
	abandon context.CancelFunc

	// These have locks of their own.
	unstored revisions.Unstored
	writes   writeState

	// These belong to the decision that is being made.
	compiled      map[int64]*compiledRevision
	fetches       resolve.Fetches
	refused       refusal
	promoting     promoting
	stopped       stoppage
	decidedBefore bool
	contest       contest
}

// isUnloaded reports whether the cached Bundle lacks its content. It expects the cache's lock to be held.
func (e *entry) isUnloaded() bool {
	return e.mayBeUnloaded && reflect.ValueOf(e.bundle.Spec.Content).IsZero()
}

func newBundleCache() *bundleCache {
	return &bundleCache{entries: map[manifest.Owner]*entry{}, index: newIndex()}
}

func (c *bundleCache) tick() assignment.Tick { return assignment.Tick(c.clock.Add(1)) }

func (c *bundleCache) get(owner manifest.Owner) (*entry, *v1alpha1.Bundle) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if e := c.entries[owner]; e != nil {
		return e, e.bundle
	}
	return nil, nil
}

func (c *bundleCache) bundle(owner manifest.Owner) *v1alpha1.Bundle {
	_, bundle := c.get(owner)
	return bundle
}

// atRest reports whether a Bundle's status says that nothing is under way.
func (c *bundleCache) atRest(owner manifest.Owner) bool {
	bundle := c.bundle(owner)
	return bundle != nil && !meta.IsStatusConditionTrue(bundle.Status.Conditions, v1alpha1.ConditionReconciling)
}

// put records a state of a Bundle that the informer delivered, and reports whether it was news.
func (c *bundleCache) put(bundle *v1alpha1.Bundle) bool {
	owner := plan.OwnerOf(bundle)
	e, old := c.get(owner)
	created := old == nil || old.UID != bundle.UID
	edited := created || old.Generation != bundle.Generation
	wanted := c.unloaded.wantedBy(bundle)
	mayBeUnloaded := wanted != nil
	if edited && !mayBeUnloaded {
		// Reading a large spec takes a while, so it is done outside the lock.
		wanted = assignment.WantedBy(bundle)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if created {
		c.drop(owner)
		e = &entry{}
		c.entries[owner] = e
	} else if !newer(bundle, e.bundle) {
		if bundle.ResourceVersion == e.bundle.ResourceVersion {
			e.mayBeUnloaded = e.mayBeUnloaded || mayBeUnloaded
			e.bundle = bundle // The informer keeps its copy of our own write, so ours would be a second one.
		}
		return false
	} else if edited && bundle.Status.Revision != old.Status.Revision && !e.isUnloaded() {
		e.unstored.Superseded(e.bundle)
	}
	count(e.bundle, bundle)
	e.bundle = bundle
	e.mayBeUnloaded = mayBeUnloaded || e.mayBeUnloaded && !edited
	if edited {
		e.wanted = wanted
		e.changedAt = c.tick()
		e.topics = c.index.replace(owner, e.topics, bundle)
		if e.abandon != nil {
			e.abandon()
		}
	}
	return true
}

// wrote records the result of the controller's own write, unless something later is known.
func (c *bundleCache) wrote(e *entry, bundle *v1alpha1.Bundle) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[plan.OwnerOf(bundle)] == e && newer(bundle, e.bundle) {
		count(e.bundle, bundle)
		e.bundle = bundle
	}
}

func newer(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err != nil || order > 0
}

func (c *bundleCache) remove(owner manifest.Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(owner)
	c.tick()
}

func (c *bundleCache) drop(owner manifest.Owner) {
	if e := c.entries[owner]; e != nil {
		count(e.bundle, nil)
		if e.abandon != nil {
			e.abandon()
		}
		c.index.replace(owner, e.topics, nil)
		delete(c.entries, owner)
	}
}

// snapshot is a Bundle as one decision sees it.
type snapshot struct {
	*entry
	bundle *v1alpha1.Bundle
	wanted *assignment.Wanted
	readAt assignment.Tick
	meter  *budget.Meter
	// unloaded is true if the Bundle came from the cache without its content.
	unloaded bool
}

// beginDecision returns the Bundle to decide on, or nil. An edit of it calls abandon, until endDecision.
func (c *bundleCache) beginDecision(owner manifest.Owner, abandon context.CancelFunc) *snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[owner]
	if e == nil {
		return nil
	}
	e.abandon = abandon
	return &snapshot{entry: e, bundle: e.bundle, wanted: e.wanted, unloaded: e.isUnloaded(), readAt: c.tick()}
}

// endDecision records whether the workers now have assignments that follow from the snapshot.
func (c *bundleCache) endDecision(s *snapshot, assigned bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.abandon = nil
	if assigned {
		s.decidedAt = s.readAt
		c.tick()
	}
}

// expectOtherObjects takes note that a commit is about to change a Bundle's objects, within the decision on a snapshot.
func (c *bundleCache) expectOtherObjects(s *snapshot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.changedAt = max(s.changedAt, s.readAt)
	c.tick()
}

// markUndecided takes note that something other than their specs may move these Bundles' objects.
func (c *bundleCache) markUndecided(owners []manifest.Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.tick()
	for _, owner := range owners {
		if e := c.entries[owner]; e != nil {
			e.changedAt = now
		}
	}
}

// backlog returns the Bundles that exist, and those of them that are undecided.
func (c *bundleCache) backlog(taken assignment.Tick) *assignment.Backlog {
	c.mu.RLock()
	defer c.mu.RUnlock()
	b := &assignment.Backlog{
		Taken: taken, Bundles: make(sets.Set[manifest.Owner], len(c.entries)),
		Undecided: map[manifest.Owner]*assignment.Wanted{}, Stopped: sets.New[manifest.Owner](),
	}
	for owner, e := range c.entries {
		b.Bundles.Insert(owner)
		if e.changedAt > e.decidedAt && e.bundle.DeletionTimestamp != nil {
			b.Undecided[owner] = nil
		} else if e.changedAt > e.decidedAt {
			b.Undecided[owner] = e.wanted
			if isStopped(e.bundle) {
				b.Stopped.Insert(owner)
			}
		}
	}
	return b
}

// isStopped reports whether a Bundle's status says that its present spec cannot be decided on for now.
// One that only waits, as for its chart to be fetched, is not stopped: it may be about to take any object over.
func isStopped(bundle *v1alpha1.Bundle) bool {
	status := &bundle.Status
	stalled := meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionStalled)
	return stalled && status.ObservedGeneration == bundle.Generation && !plan.StatusIsDecided(bundle)
}

func (c *bundleCache) concernedWith(t topic) []manifest.Owner {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.index.owners[t].UnsortedList()
}

// choosing returns the Bundles whose placement names or selects any of the members.
func (c *bundleCache) choosing(members []*placement.Member) sets.Set[manifest.Owner] {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.index.choosing(members)
}

// using scans all Bundles, which is only needed while a member is being deleted.
func (c *bundleCache) using(member string) []manifest.Owner {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var owners []manifest.Owner
	for owner, e := range c.entries {
		if inInventory(e.bundle, member) {
			owners = append(owners, owner)
		}
	}
	return owners
}

// pinned returns the digests of all pins. They are not complete while a damaged Bundle hides its own.
func (c *bundleCache) pinned() (digests sets.Set[string], complete bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	digests = sets.New[string]()
	for _, e := range c.entries {
		if damage.Is(e.bundle) {
			return nil, false
		}
		for _, blob := range artifact.PinnedBlobs(&e.bundle.Status) {
			digests.Insert(blob.Digest)
		}
	}
	return digests, true
}

func inInventory(bundle *v1alpha1.Bundle, member string) bool {
	_, found := slices.BinarySearch(bundle.Status.Inventory.Clusters, member)
	return found
}
