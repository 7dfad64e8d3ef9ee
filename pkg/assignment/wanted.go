package assignment

import (
	"cmp"
	"iter"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Wanted is the set of objects that a Bundle's spec asks for. A nil *Wanted is empty.
type Wanted struct {
	// IDs are sorted by name, kind and group.
	// One with no name stands for whatever a selector of fromHost finds.
	IDs []manifest.ID
	// Generated is true if the spec has generators, such as charts, whose objects are not among the IDs.
	Generated bool
	// Namespaces are those of the generators, which most of their objects are in.
	Namespaces []string
}

// WantedBy returns what a Bundle's spec asks for. Its folders count as generators, because their objects are unknown.
func WantedBy(bundle *v1alpha1.Bundle) *Wanted {
	wanted := wantedBesideFolders(bundle)
	if template.HasFolders(&bundle.Spec.Content) {
		wanted.Generated = true
		wanted.Namespaces = append(wanted.Namespaces, cmp.Or(bundle.Namespace, bundle.Spec.DefaultNamespace))
	}
	return wanted
}

// WantedWithFolders returns what a Bundle asks for, given the template of its latest revision.
func WantedWithFolders(bundle *v1alpha1.Bundle, latest *template.Template) *Wanted {
	wanted := wantedBesideFolders(bundle)
	wanted.IDs = append(wanted.IDs, latest.Listed()...)
	slices.SortFunc(wanted.IDs, byName)
	return wanted
}

func wantedBesideFolders(bundle *v1alpha1.Bundle) *Wanted {
	namespace := cmp.Or(bundle.Namespace, bundle.Spec.DefaultNamespace)
	ids := manifest.IDs(bundle.Spec.Resources, namespace)
	for _, reference := range bundle.Spec.FromHost {
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
		ids = append(ids, manifest.ID{
			Group: kind.Group, Kind: kind.Kind, Namespace: cmp.Or(reference.Namespace, namespace),
			Name: template.DeliveredName(reference),
		})
	}
	slices.SortFunc(ids, byName)
	wanted := &Wanted{IDs: ids, Generated: template.Generates(&bundle.Spec.Content)}
	for i := range bundle.Spec.Charts {
		wanted.Namespaces = append(wanted.Namespaces, cmp.Or(bundle.Spec.Charts[i].Namespace, namespace))
	}
	return wanted
}

// HasGenerators reports whether the spec asks for more than is known, because its generators have not run.
func (w *Wanted) HasGenerators() bool { return w != nil && w.Generated }

// With returns the set with some objects added, which stand for all that its generators yield.
func (w *Wanted) With(objects []*manifest.Object) *Wanted {
	var ids []manifest.ID
	if w != nil {
		ids = slices.Clone(w.IDs)
	}
	for _, object := range objects {
		ids = append(ids, object.ID)
	}
	slices.SortFunc(ids, byName)
	return &Wanted{IDs: ids}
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
	first, _ := slices.BinarySearchFunc(w.IDs, id, byName)
	for i := first; i < len(w.IDs) && byName(w.IDs[i], id) == 0; i++ {
		if w.IDs[i].Becomes(id) {
			return true
		}
	}
	return false
}

// Lists reports whether the spec names the object, or has a selector that could find it.
func (w *Wanted) Lists(id manifest.ID) bool {
	return w.Names(id) || w.Names(manifest.ID{Group: id.Group, Kind: id.Kind, Namespace: id.Namespace})
}

// ObjectNames returns the name of each object, and "" for each selector and for generators.
func (w *Wanted) ObjectNames() iter.Seq[string] {
	return func(yield func(string) bool) {
		if w.HasGenerators() && !yield("") {
			return
		}
		for i := 0; w != nil && i < len(w.IDs); i++ {
			if !yield(w.IDs[i].Name) {
				return
			}
		}
	}
}

// Kinds returns the kinds of the objects, each once.
func (w *Wanted) Kinds() []schema.GroupKind {
	var kinds []schema.GroupKind
	seen := sets.New[schema.GroupKind]()
	for _, id := range w.IDs {
		if kind := id.GroupKind(); !seen.Has(kind) {
			kinds = append(kinds, kind)
			seen.Insert(kind)
		}
	}
	return kinds
}
