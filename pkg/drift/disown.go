package drift

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Disown returns a merge patch that ends other managers' claims on the fields
// that we own, or nil if they have none. A field that they kept would stay when
// the Bundle drops it.
func Disown(live map[string]any) ([]byte, error) {
	entries := manifest.Maps(live, "metadata", "managedFields")
	sets, ours := make([]*fieldpath.Set, len(entries)), &fieldpath.Set{}
	for i, entry := range entries {
		sets[i] = &fieldpath.Set{}
		if err := sets[i].FromJSON(strings.NewReader(encode(entry["fieldsV1"]))); err != nil {
			return nil, fmt.Errorf("reading the fields of manager %s: %w", entry["manager"], err)
		}
		if isOurs(entry) {
			ours = sets[i]
		}
	}

	var kept []map[string]any
	changed := false
	for i, entry := range entries {
		if !isOurs(entry) && !sets[i].Intersection(ours).Empty() {
			changed = true
			rest := sets[i].Difference(ours)
			if rest.Empty() {
				continue
			}
			raw, err := rest.ToJSON()
			if err == nil {
				entry["fieldsV1"], err = manifest.Decode(raw)
			}
			if err != nil {
				return nil, fmt.Errorf("writing the fields of manager %s: %w", entry["manager"], err)
			}
		}
		kept = append(kept, entry)
	}
	if !changed {
		return nil, nil
	}
	return json.Marshal(map[string]any{"metadata": map[string]any{
		"resourceVersion": manifest.Text(live, "metadata", "resourceVersion"),
		"managedFields":   kept,
	}})
}
