package assignment

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Wanted is the set of objects that a Bundle's spec asks for. A nil *Wanted is empty.
type Wanted struct {
	// ids are sorted by byName. One with no name stands for whatever a selector of fromHost finds.
	ids []manifest.ID
	// charts is true if the spec has charts, whose objects are not among the ids.
	charts bool
}

// WantedBy returns what a Bundle's spec asks for.
func WantedBy(bundle *v1alpha1.Bundle) *Wanted {
	namespace := cmp.Or(bundle.Namespace, bundle.Spec.DefaultNamespace)
	ids := manifest.IDs(bundle.Spec.Resources, namespace)
	for _, reference := range bundle.Spec.FromHost {
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
		ids = append(ids, manifest.ID{Group: kind.Group, Kind: kind.Kind, Namespace: cmp.Or(reference.Namespace, namespace), Name: reference.Name})
	}
	slices.SortFunc(ids, byName)
	return &Wanted{ids: ids, charts: len(bundle.Spec.Charts) > 0}
}

// HasCharts reports whether the spec asks for more than is known, because its charts have not been rendered.
func (w *Wanted) HasCharts() bool { return w != nil && w.charts }

// With returns the set with some objects added, which stand for all that its charts render.
func (w *Wanted) With(objects []*manifest.Object) *Wanted {
	var ids []manifest.ID
	if w != nil {
		ids = slices.Clone(w.ids)
	}
	for _, object := range objects {
		ids = append(ids, object.ID)
	}
	slices.SortFunc(ids, byName)
	return &Wanted{ids: ids}
}

// byName leaves out the namespace, because only a member knows whether an object has one.
func byName(a, b manifest.ID) int {
	if order := cmp.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Group, b.Group))
}

// Names reports whether the spec asks for this very object.
func (w *Wanted) Names(id manifest.ID) bool {
	if w == nil {
		return false
	}
	for i, _ := slices.BinarySearchFunc(w.ids, id, byName); i < len(w.ids) && byName(w.ids[i], id) == 0; i++ {
		if w.ids[i].Becomes(id) {
			return true
		}
	}
	return false
}

// Lists reports whether the spec names the object, or has a selector that could find it.
func (w *Wanted) Lists(id manifest.ID) bool {
	return w.Names(id) || w.Names(manifest.ID{Group: id.Group, Kind: id.Kind, Namespace: id.Namespace})
}

// ObjectNames returns the name of each object, and "" for each selector and for charts.
func (w *Wanted) ObjectNames() iter.Seq[string] {
	return func(yield func(string) bool) {
		if w.HasCharts() && !yield("") {
			return
		}
		for i := 0; w != nil && i < len(w.ids); i++ {
			if !yield(w.ids[i].Name) {
				return
			}
		}
	}
}

// Kinds returns the kinds of the objects, each once.
func (w *Wanted) Kinds() []schema.GroupKind {
	var kinds []schema.GroupKind
	seen := sets.New[schema.GroupKind]()
	for _, id := range w.ids {
		if kind := id.GroupKind(); !seen.Has(kind) {
			kinds = append(kinds, kind)
			seen.Insert(kind)
		}
	}
	return kinds
}
