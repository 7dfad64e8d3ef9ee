package masking

import (
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Delivered masks, in place, the manifest of a Bundle that another Bundle delivers.
func Delivered(bundle map[string]any) { new(masker).secretsIn(bundle) }

// delivered masks the patches and the charts of such a manifest. Its Secrets are found like any others.
func (m *masker) delivered(bundle map[string]any) {
	for _, override := range manifest.Maps(bundle, "spec", "overrides") {
		group := manifest.Text(override, "target", "group")
		if mayMatchSecrets(v1alpha1.Target{Group: &group, Kind: manifest.Text(override, "target", "kind")}) {
			m.patch(override["patch"])
		}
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
