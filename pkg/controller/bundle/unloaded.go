package bundle

import (
	"context"
	"fmt"
	"maps"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxAlwaysLoaded is the size of content up to which a Bundle is always held whole.
const maxAlwaysLoaded = 32 << 10

// Unloaded keeps the content of large Bundles out of the cache while the Bundles of their namespace are past its
// limit all by themselves. They can be, if they were stored before that limit was set, and the server could not start
// if it had to hold them all. It remembers only which objects each wants, so that no other Bundle takes those.
type Unloaded struct {
	crowded func(namespace string) bool

	mu sync.Mutex
	// wanted is by generation, because the informer can be several edits ahead of the controller.
	wanted map[types.UID]map[int64]*assignment.Wanted
}

// NewUnloaded takes the function that says whether a namespace is past its limit.
func NewUnloaded(crowded func(namespace string) bool) *Unloaded {
	return &Unloaded{crowded: crowded, wanted: map[types.UID]map[int64]*assignment.Wanted{}}
}

// Unload takes the content out of a Bundle that is on its way into the informer's cache, if there is no room for it.
func (u *Unloaded) Unload(bundle *v1alpha1.Bundle) {
	if bundle.Spec.Content.Size() <= maxAlwaysLoaded || !u.crowded(bundle.Namespace) {
		return
	}
	wanted := assignment.WantedBy(bundle)
	bundle.Spec.Content = v1alpha1.Content{}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.wanted[bundle.UID] == nil {
		u.wanted[bundle.UID] = map[int64]*assignment.Wanted{}
	}
	u.wanted[bundle.UID][bundle.Generation] = wanted
}

// wantedBy returns what a Bundle wants if its generation has been unloaded, and else nil. It forgets earlier
// generations, so it must be called in the order of the informer's events. u may be nil.
func (u *Unloaded) wantedBy(bundle *v1alpha1.Bundle) *assignment.Wanted {
	if u == nil {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	generations := u.wanted[bundle.UID]
	maps.DeleteFunc(generations, func(n int64, _ *assignment.Wanted) bool { return n < bundle.Generation })
	if len(generations) == 0 {
		delete(u.wanted, bundle.UID)
	}
	return generations[bundle.Generation]
}

// forget drops what is known of a Bundle that is gone.
func (u *Unloaded) forget(uid types.UID) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.wanted, uid)
}

// load gives an unloaded Bundle its content back, once its namespace has room. To be deleted, it needs none.
func (c *Controller) load(ctx context.Context, s *snapshot) error {
	if !s.unloaded || s.bundle.DeletionTimestamp != nil {
		return nil
	}
	if c.Usage.Crowded(s.bundle.Namespace) {
		return c.limits.noMemory(plan.OwnerOf(s.bundle))
	}
	stored, err := c.Hub.FederationV1alpha1().Bundles(s.bundle.Namespace).Get(ctx, s.bundle.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading the Bundle: %w", err)
	}
	if stored.UID != s.bundle.UID || stored.Generation != s.bundle.Generation {
		return context.Canceled
	}
	loaded := *s.bundle
	loaded.Spec.Content = stored.Spec.Content
	s.bundle = &loaded
	return nil
}
