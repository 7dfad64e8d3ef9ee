// Package fleetview holds what the leader knows of the members, as data. The Bundle controller writes it, and the
// registry reads it to store a new Bundle together with its first decision. Neither calls the other.
package fleetview

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	corelisters "k8s.io/client-go/listers/core/v1"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// View is safe for concurrent use. Its zero value knows nothing, as on a replica that runs no controller.
type View struct {
	mu    sync.RWMutex
	state State
}

// State is the content of a View.
type State struct {
	// Namespaces has those of the host. It is nil unless the controller is running.
	Namespaces corelisters.NamespaceLister
	// Fleet is nil while some member is known to have changed since the last snapshot.
	Fleet *placement.Fleet
	// WatchingSince and MinFailover are as in placement.Request.
	WatchingSince time.Time
	MinFailover   time.Duration
	// Searching is true while some member may have objects that nobody has found yet.
	Searching bool
	// WithStrays are the Bundles that have objects which no assignment looks after.
	WithStrays sets.Set[manifest.Owner]
}

// Update changes the state. It does nothing to a nil View.
func (v *View) Update(change func(*State)) {
	if v == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.state.WithStrays == nil {
		v.state.WithStrays = sets.New[manifest.Owner]()
	}
	change(&v.state)
}

// InputFor returns what the first decision on a new Bundle needs to know of the fleet.
// It returns false if the view is not enough to make the decision that the controller would.
func (v *View) InputFor(bundle *v1alpha1.Bundle) (plan.Input, bool) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	s := &v.state
	if s.Namespaces == nil || s.Fleet == nil {
		return plan.Input{}, false
	}
	mayHaveObjects := s.WithStrays.Has(plan.OwnerOf(bundle)) || s.Searching && plan.NeedsSearch(bundle)
	if mayHaveObjects {
		return plan.Input{}, false
	}
	in := plan.Input{Bundle: bundle, Fleet: s.Fleet, WatchingSince: s.WatchingSince, MinFailover: s.MinFailover}
	if bundle.Namespace != "" {
		namespace, err := s.Namespaces.Get(bundle.Namespace)
		if err != nil {
			return plan.Input{}, false
		}
		in.NamespaceLabels = namespace.Labels
	}
	return in, true
}
