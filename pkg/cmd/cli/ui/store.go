package ui

import (
	"maps"
	"slices"
	"sync"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The resources that the store keeps.
const (
	memberClusters = "memberclusters"
	clusterBundles = "clusterbundles"
	bundles        = "bundles"
)

// store has the latest of all Bundles and members that the user may read. It is safe for concurrent use.
type store struct {
	mu          sync.Mutex
	collections []*collection
	// silence is set while the hub does not answer a ping.
	silence error
	// latest is nil once anything has changed. changed is then closed, and replaced.
	latest  *snapshot
	changed chan struct{}
}

// snapshot is the fleet at one moment. It is immutable.
type snapshot struct {
	bundles map[hub.Ref]*v1alpha1.Bundle
	members map[string]*v1alpha1.MemberCluster
	// readyBundles counts the Bundles on each member.
	readyBundles func() map[string]view.Ratio
	// loading is true until each collection has been read, or has failed, once.
	loading bool
	// failure is why some of it is out of date.
	failure error
	// seesBundles is true if the user may read some collection of Bundles, and listsMembers if all members.
	seesBundles, listsMembers bool
	// namespaces are those that are shown, if not all are.
	namespaces []string
	// changed is closed when there is a later one.
	changed <-chan struct{}
}

func newStore() *store { return &store{changed: make(chan struct{})} }

// update makes a change under the store's lock, and has all open screens rendered again.
func (s *store) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.latest = nil
	close(s.changed)
	s.changed = make(chan struct{})
}

// wake has all open screens rendered again.
func (s *store) wake() { s.update(func() {}) }

func (s *store) snapshot() *snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest != nil {
		return s.latest
	}
	now := &snapshot{
		bundles: map[hub.Ref]*v1alpha1.Bundle{},
		members: map[string]*v1alpha1.MemberCluster{},
		loading: len(s.collections) == 0,
		changed: s.changed,
	}
	now.readyBundles = sync.OnceValue(func() map[string]view.Ratio {
		return view.ReadyBundles(maps.Values(now.bundles))
	})
	for _, c := range s.collections {
		now.add(c)
	}
	if now.failure == nil {
		now.failure = s.silence
	}
	slices.Sort(now.namespaces)
	now.namespaces = slices.Compact(now.namespaces)
	if slices.Contains(now.namespaces, "") {
		now.namespaces = nil
	}
	s.latest = now
	return now
}

// add takes a collection into a snapshot that is still being made.
func (now *snapshot) add(c *collection) {
	if !c.tried {
		now.loading = true
	}
	if now.failure == nil {
		now.failure = c.failure
	}
	if c.objects == nil {
		return
	}
	if c.Resource == memberClusters {
		now.listsMembers = now.listsMembers || c.Name == ""
		for ref, object := range c.objects {
			now.members[ref.Name] = object.(*v1alpha1.MemberCluster)
		}
		return
	}
	now.seesBundles = true
	if c.Resource == bundles {
		now.namespaces = append(now.namespaces, c.Namespace)
	}
	for ref, object := range c.objects {
		now.bundles[ref] = hub.BundleOf(object)
	}
}

// seesNothing reports whether the user may read neither a Bundle nor a member.
func (now *snapshot) seesNothing() bool {
	return !now.seesBundles && !now.listsMembers && len(now.members) == 0
}
