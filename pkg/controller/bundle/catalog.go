package bundle

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// catalog holds the latest known state of every Bundle, the controller's own
// writes included, and finds the Bundles that an event concerns without a scan.
// A ClusterBundle is held as a Bundle with no namespace.
type catalog struct {
	mu      sync.RWMutex
	entries map[manifest.Owner]*entry
	index   map[topic]sets.Set[manifest.Owner]
	// selectors are the distinct cluster selectors in use, by their text.
	selectors map[string]labels.Selector
}

// topic is something that Bundles can be concerned with. Exactly one field is set.
type topic struct {
	namespace  string
	member     string
	selector   string
	dependency manifest.Owner
	// object has no namespace, since only a member knows whether it has one.
	object   manifest.ID
	failover bool
}

// entry is one incarnation of a Bundle.
type entry struct {
	// These are guarded by the catalog's lock.
	bundle *v1alpha1.Bundle
	topics []topic
	wishes plan.Wishes
	// superseded is the content of revisions that an edit replaced before they were stored.
	superseded map[int64]*v1alpha1.Content
	// assigned is the generation that the dispatcher has the plan of, and fleetEdition that of the members in it.
	assigned     int64
	fleetEdition uint64

	// The rest belongs to whoever has the Bundle's turn.
	compiled map[int64]*compiled
	// created is when the controller created revisions, which its informer may not have seen yet.
	created   map[int64]time.Time
	wroteAt   time.Time
	writeTook time.Duration
}

func newCatalog() *catalog {
	return &catalog{entries: map[manifest.Owner]*entry{}, index: map[topic]sets.Set[manifest.Owner]{}, selectors: map[string]labels.Selector{}}
}

func (c *catalog) get(owner manifest.Owner) (*entry, *v1alpha1.Bundle) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if e := c.entries[owner]; e != nil {
		return e, e.bundle
	}
	return nil, nil
}

func (c *catalog) bundle(owner manifest.Owner) *v1alpha1.Bundle {
	_, bundle := c.get(owner)
	return bundle
}

// atRest reports whether a Bundle's status says that nothing is under way.
func (c *catalog) atRest(owner manifest.Owner) bool {
	bundle := c.bundle(owner)
	return bundle != nil && !meta.IsStatusConditionTrue(bundle.Status.Conditions, v1alpha1.ConditionReconciling)
}

// put records a state of a Bundle that the informer delivered, and reports whether it was news.
func (c *catalog) put(bundle *v1alpha1.Bundle) bool {
	owner := plan.OwnerOf(bundle)
	e, old := c.get(owner)
	recreated := old == nil || old.UID != bundle.UID
	edited := recreated || old.Generation != bundle.Generation
	var wishes plan.Wishes
	if edited {
		// Reading a large spec takes a while, so it is done outside the lock.
		wishes = plan.WishesOf(bundle)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if recreated {
		c.drop(owner)
		e = &entry{superseded: map[int64]*v1alpha1.Content{}, compiled: map[int64]*compiled{}, created: map[int64]time.Time{}, wroteAt: time.Now()}
		c.entries[owner] = e
	} else if !newer(bundle, e.bundle) {
		if bundle.ResourceVersion == e.bundle.ResourceVersion {
			e.bundle = bundle // The informer holds this copy of our own write in any case.
		}
		return false
	} else if edited && bundle.Status.Revision != old.Status.Revision {
		e.superseded[old.Status.Revision] = &old.Spec.Content
	}
	count(e.bundle, bundle)
	e.bundle = bundle
	if edited {
		e.wishes = wishes
		c.reindex(owner, e, c.topicsOf(bundle, wishes))
	}
	return true
}

// wrote records the result of the controller's own write, unless something later is known.
func (c *catalog) wrote(e *entry, bundle *v1alpha1.Bundle) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[plan.OwnerOf(bundle)] == e && newer(bundle, e.bundle) {
		count(e.bundle, bundle)
		e.bundle = bundle
	}
}

// assigned records that the dispatcher has the plan of a generation.
func (c *catalog) assigned(e *entry, generation int64, fleetEdition uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e.assigned, e.fleetEdition = generation, fleetEdition
}

func (c *catalog) hasSuperseded(e *entry) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(e.superseded) > 0
}

// takeSuperseded passes each superseded revision to store, and forgets it if that succeeds.
func (c *catalog) takeSuperseded(e *entry, store func(int64, *v1alpha1.Content) error) error {
	c.mu.RLock()
	superseded := maps.Clone(e.superseded)
	c.mu.RUnlock()
	for _, number := range slices.Sorted(maps.Keys(superseded)) {
		if err := store(number, superseded[number]); err != nil {
			return err
		}
		c.mu.Lock()
		delete(e.superseded, number)
		c.mu.Unlock()
	}
	return nil
}

func newer(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err != nil || order > 0
}

func (c *catalog) remove(owner manifest.Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(owner)
}

func (c *catalog) drop(owner manifest.Owner) {
	if e := c.entries[owner]; e != nil {
		count(e.bundle, nil)
		c.reindex(owner, e, nil)
		delete(c.entries, owner)
	}
}

func (c *catalog) topicsOf(bundle *v1alpha1.Bundle, wishes plan.Wishes) []topic {
	topics := []topic{{namespace: cmp.Or(bundle.Namespace, "-")}}
	placement := &bundle.Spec.Placement
	for _, name := range placement.Clusters {
		topics = append(topics, topic{member: name})
	}
	if selector, err := metav1.LabelSelectorAsSelector(placement.ClusterSelector); err == nil && placement.ClusterSelector != nil {
		text := "{" + selector.String() + "}"
		c.selectors[text] = selector
		topics = append(topics, topic{selector: text})
	}
	if placement.FailoverAfter != nil {
		topics = append(topics, topic{failover: true})
	}
	for _, dependency := range plan.Dependencies(bundle) {
		topics = append(topics, topic{dependency: dependency})
	}
	for _, id := range wishes {
		id.Namespace = ""
		topics = append(topics, topic{object: id})
	}
	return topics
}

func (c *catalog) reindex(owner manifest.Owner, e *entry, topics []topic) {
	old := e.topics
	for _, t := range old {
		c.index[t].Delete(owner)
	}
	for _, t := range topics {
		if c.index[t] == nil {
			c.index[t] = sets.New[manifest.Owner]()
		}
		c.index[t].Insert(owner)
	}
	for _, t := range old {
		if c.index[t].Len() == 0 {
			delete(c.index, t)
			delete(c.selectors, t.selector)
		}
	}
	e.topics = topics
}

func (c *catalog) concerned(t topic) []manifest.Owner {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.index[t].UnsortedList()
}

// choosing returns the Bundles whose placement names or selects a member.
func (c *catalog) choosing(cluster *v1alpha1.MemberCluster) []manifest.Owner {
	c.mu.RLock()
	defer c.mu.RUnlock()
	owners := c.index[topic{member: cluster.Name}].UnsortedList()
	for text, selector := range c.selectors {
		if selector.Matches(labels.Set(cluster.Labels)) {
			owners = append(owners, c.index[topic{selector: text}].UnsortedList()...)
		}
	}
	return owners
}

// using scans all Bundles, which is only needed while a member is being deleted.
func (c *catalog) using(member string) []manifest.Owner {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var owners []manifest.Owner
	for owner, e := range c.entries {
		if _, ok := slices.BinarySearch(e.bundle.Status.Inventory.Clusters, member); ok {
			owners = append(owners, owner)
		}
	}
	return owners
}
