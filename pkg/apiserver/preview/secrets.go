package preview

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const withheldMessage = "the message is withheld, because it could quote a name or a key that depends on a secret"

// secretTexts are the keys, kinds and names that charts have made from something secret.
type secretTexts struct {
	all sets.Set[string]
	// holders are the names of the objects that have any.
	holders sets.Set[string]
}

func secretTextsOf(r *prepare.Rendering) secretTexts {
	texts := secretTexts{all: sets.New[string](), holders: sets.New(drift.Hidden)}
	objects := slices.Clone(r.Objects)
	for _, c := range r.Charts {
		objects = append(objects, c.Hooks...)
	}
	for _, object := range objects {
		if object.Origin != nil && len(object.Origin.SecretTexts) > 0 {
			texts.all.Insert(object.Origin.SecretTexts...)
			texts.holders.Insert(object.ID.Name)
		}
	}
	return texts
}

// mayQuote reports whether the message about an object could hold a secret text.
func (t secretTexts) mayQuote(object *v1alpha1.ObjectPreview) bool {
	if object.Message == "" || strings.HasPrefix(object.Message, "a hook of chart ") {
		return false
	}
	// A member can quote an object in many forms, and a long message has lost its middle. No search would be sure then.
	if t.holders.Has(object.Name) || strings.Contains(object.Message, " ... ") {
		return true
	}
	for text := range t.all {
		if strings.Contains(object.Message, text) {
			return true
		}
	}
	return false
}

// conceal takes the texts out of what a preview says of objects. Values have been hidden already.
func (t secretTexts) conceal(objects []v1alpha1.ObjectPreview) {
	if len(t.all) == 0 {
		return
	}
	for i := range objects {
		object := &objects[i]
		if t.mayQuote(object) {
			object.Message = withheldMessage
		}
		parts := []*string{&object.Namespace, &object.Name}
		if !manifest.BuiltIn(manifest.ID(object.ObjectReference).GroupKind()) {
			parts = append(parts, &object.Group, &object.Kind)
		}
		for _, part := range parts {
			if t.all.Has(*part) {
				*part = drift.Hidden
			}
		}
		for j := range object.Fields {
			concealPath(&object.Fields[j], t.all)
		}
		object.Fields = slices.Compact(object.Fields)
	}
	// The order must not tell of the names either.
	slices.SortStableFunc(objects, func(a, b v1alpha1.ObjectPreview) int {
		return manifest.ID(a.ObjectReference).Compare(manifest.ID(b.ObjectReference))
	})
}

// concealPath ends a path at its first secret key.
func concealPath(change *v1alpha1.FieldChange, secret sets.Set[string]) {
	path, _ := manifest.ParsePointer(change.Path) // It was written from a pointer.
	if i := slices.IndexFunc(path, secret.Has); i >= 0 {
		change.Path = path[:i].Child(drift.Hidden).String()
		change.NamedPath = ""
	}
}
