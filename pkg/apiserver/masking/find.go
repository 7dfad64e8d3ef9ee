package masking

import (
	"bytes"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Find returns the first field of some content that holds the marker, or nil. The content must be canonical.
func Find(content *v1alpha1.Content, root *field.Path) *field.Path {
	var found *field.Path
	replaceSecretFields(*content, func(f secretField) []byte {
		if found == nil && bytes.Contains(f.raw, []byte(Marker)) {
			found = f.path(root)
		}
		return f.raw
	})
	return found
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
