package masking

import (
	"regexp"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Delivered masks, in place, the manifest of a Bundle that another Bundle delivers.
func Delivered(bundle map[string]any) { new(masker).secretsIn(bundle) }

// delivered masks the patches and the charts of such a manifest. Its Secrets are found like any others.
func (m *masker) delivered(bundle map[string]any) {
	for _, override := range manifest.Maps(bundle, "spec", "overrides") {
		target := v1alpha1.Target{Kind: manifest.Text(override, "target", "kind")}
		if group, hasGroup := manifest.Map(override, "target")["group"].(string); hasGroup {
			target.Group = &group
		}
		m.patch(target, override["patch"])
	}
	for _, chart := range manifest.Maps(bundle, "spec", "charts") {
		if chart["archive"] != nil {
			chart["archive"] = m.hide()
		}
		m.everyString(chart["values"])
		for _, entry := range manifest.Maps(chart, "memberValues") {
			m.everyString(entry["values"])
		}
	}
}

func mayMatchBundles(target v1alpha1.Target) bool {
	inOwnGroup := target.Group == nil || *target.Group == v1alpha1.GroupName
	return inOwnGroup && slices.Contains([]string{"", v1alpha1.KindBundle, v1alpha1.KindClusterBundle}, target.Kind)
}

// patchOfBundle masks a patch of any type that may be applied to a Bundle. It leaves the Secrets that the patch lists
// to one call of secretsIn from the top. Calls from here would multiply with each Bundle that lies within another.
func (m *masker) patchOfBundle(patch any) {
	if merged, isMap := patch.(map[string]any); isMap {
		m.delivered(merged)
		return
	}
	operations, _ := patch.([]any)
	for _, item := range operations {
		operation, _ := item.(map[string]any)
		// A path does not tell what kind of object it leads into, so all texts of the value are hidden.
		if operation["value"] != nil && toContent.MatchString(manifest.Text(operation, "path")) {
			operation["value"] = m.everyString(operation["value"])
		}
	}
}

// toContent matches the JSON pointers to all that can hold a secret in a Bundle.
var toContent = regexp.MustCompile(`^(/spec(/(resources|overrides|charts)(/.*)?)?)?$`)
