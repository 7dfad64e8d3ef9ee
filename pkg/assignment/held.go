package assignment

import (
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Held names what depends on a change in the host that waits at the member's gate. The hub does not have the earlier
// values, so all this is examined and not written. A nil one holds nothing.
type Held struct {
	// Objects are the host objects that are new or have changed, sorted.
	Objects []manifest.ID
	// Charts are those with a changed value of valuesFrom.
	Charts []string
	// Selected has a kind and a namespace for each place where a selector may have lost an object.
	Selected []manifest.ID
}

// HasChart reports whether a whole chart is held.
func (h *Held) HasChart(name string) bool { return h != nil && slices.Contains(h.Charts, name) }

// HasCharts reports whether any chart is held.
func (h *Held) HasCharts() bool { return h != nil && len(h.Charts) > 0 }

// Has reports whether a rendered object is held.
func (h *Held) Has(object *manifest.Object) bool {
	if h == nil {
		return false
	}
	if object.Origin != nil {
		return h.HasChart(object.Origin.Chart)
	}
	_, found := slices.BinarySearchFunc(h.Objects, object.ID, manifest.ID.Compare)
	return found
}

// MayHaveDropped reports whether an object could be missing from a rendering only because of what is held.
func (h *Held) MayHaveDropped(id manifest.ID) bool {
	if h == nil {
		return false
	}
	// Nothing on a live object says which chart it came from.
	return h.HasCharts() || slices.ContainsFunc(h.Selected, func(place manifest.ID) bool {
		place.Name = id.Name
		return place.Becomes(id)
	})
}

// Ignore holds the rules of drift.ignore that a member keeps while others wait at its gate.
type Ignore struct {
	Rules []v1alpha1.IgnoreRule
}
