package masking

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// secretField is a field of some content that may hold a secret.
type secretField struct {
	raw []byte
	// path returns where the field is, given the path of the content.
	path func(root *field.Path) *field.Path
	// mask returns the field with its secrets masked.
	mask func(m *masker, raw []byte) []byte
}

// replaceSecretFields returns a copy of some content, in which each field that may hold a secret is replaced by what
// a function returns for it. This is the list of those fields. delivered.go finds the same ones in a manifest.
func replaceSecretFields(content v1alpha1.Content, replace func(secretField) []byte) v1alpha1.Content {
	content.Resources = slices.Clone(content.Resources)
	for i := range content.Resources {
		resource := &content.Resources[i]
		path := func(root *field.Path) *field.Path { return root.Child("resources").Index(i) }
		resource.Raw = replace(secretField{resource.Raw, path, (*masker).resource})
	}
	content.Overrides = slices.Clone(content.Overrides)
	for i := range content.Overrides {
		override := &content.Overrides[i]
		path := func(root *field.Path) *field.Path { return root.Child("overrides").Index(i).Child("patch") }
		mask := func(m *masker, raw []byte) []byte { return m.override(override.Target, raw) }
		override.Patch.Raw = replace(secretField{override.Patch.Raw, path, mask})
	}
	content.Charts = slices.Clone(content.Charts)
	for i := range content.Charts {
		path := func(root *field.Path) *field.Path { return root.Child("charts").Index(i) }
		replaceInChart(&content.Charts[i], path, replace)
	}
	return content
}

func replaceInChart(chart *v1alpha1.Chart, at func(*field.Path) *field.Path, replace func(secretField) []byte) {
	replaceValues := func(values *v1alpha1.Values, holder func(*field.Path) *field.Path) *v1alpha1.Values {
		if values == nil {
			return nil
		}
		path := func(root *field.Path) *field.Path { return holder(root).Child("values") }
		return &v1alpha1.Values{Raw: replace(secretField{values.Raw, path, (*masker).values})}
	}
	path := func(root *field.Path) *field.Path { return at(root).Child("archive") }
	chart.Archive = replace(secretField{chart.Archive, path, (*masker).archive})
	chart.Values = replaceValues(chart.Values, at)
	chart.MemberValues = slices.Clone(chart.MemberValues)
	for i := range chart.MemberValues {
		entry := func(root *field.Path) *field.Path { return at(root).Child("memberValues").Index(i) }
		chart.MemberValues[i].Values = replaceValues(chart.MemberValues[i].Values, entry)
	}
}
