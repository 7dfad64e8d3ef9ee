package masking

import (
	"bytes"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Find returns the first field of some content that holds the marker, or nil. The content must be canonical.
func Find(content *v1alpha1.Content, root *field.Path) *field.Path {
	marker := []byte(Marker)
	for i := range content.Resources {
		if bytes.Contains(content.Resources[i].Raw, marker) {
			return root.Child("resources").Index(i)
		}
	}
	for i := range content.Overrides {
		if bytes.Contains(content.Overrides[i].Patch.Raw, marker) {
			return root.Child("overrides").Index(i).Child("patch")
		}
	}
	for i := range content.Charts {
		if bytes.Equal(content.Charts[i].Archive, marker) {
			return root.Child("charts").Index(i).Child("archive")
		}
	}
	for pathFrom, values := range manifest.ValuesIn(content) {
		if bytes.Contains(values.Raw, marker) {
			return pathFrom(root)
		}
	}
	return nil
}

// FindInBundle is Find for the spec and the annotations of a Bundle.
func FindInBundle(b *v1alpha1.Bundle) *field.Path {
	if path := Find(&b.Spec.Content, field.NewPath("spec")); path != nil {
		return path
	}
	for key, value := range b.Annotations {
		if value == Marker {
			return field.NewPath("metadata", "annotations").Key(key)
		}
	}
	return nil
}

// Holds reports whether some content has been masked.
func Holds(content *v1alpha1.Content) bool { return Find(content, nil) != nil }

// Refusal is the answer to a write that has the marker in a field. Storing it would replace the real secrets.
func Refusal(path *field.Path) field.ErrorList {
	detail := "it holds the marker " + Marker + ", so it was read by somebody who may not see its secrets; " +
		"put the real values in, or read it again with the right to change it"
	return field.ErrorList{field.Forbidden(path, detail)}
}
