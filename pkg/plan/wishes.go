package plan

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Wishes are the objects that a spec asks for. An ID with no name stands for
// whatever a selector of fromHost finds.
type Wishes []manifest.ID

// WishesOf returns what a Bundle's spec asks for.
func WishesOf(bundle *v1alpha1.Bundle) Wishes {
	namespace := cmp.Or(bundle.Namespace, bundle.Spec.DefaultNamespace)
	// A stored spec has been validated.
	manifests, _ := manifest.Parse(bundle.Spec.Resources, namespace, nil)
	var wishes Wishes
	for _, m := range manifests {
		wishes = append(wishes, m.ID)
	}
	for _, reference := range bundle.Spec.FromHost {
		kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
		wishes = append(wishes, manifest.ID{Group: kind.Group, Kind: kind.Kind, Namespace: cmp.Or(reference.Namespace, namespace), Name: reference.Name})
	}
	return wishes
}

// Names reports whether the spec asks for this very object.
func (w Wishes) Names(id manifest.ID) bool {
	return slices.ContainsFunc(w, func(wish manifest.ID) bool { return wish.Becomes(id) })
}

// MaySelect reports whether a selector could find the object.
func (w Wishes) MaySelect(id manifest.ID) bool {
	id.Name = ""
	return w.Names(id)
}
