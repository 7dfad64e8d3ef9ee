package drift

import (
	"maps"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// OthersOnly returns the extras of a live object, beyond what we last applied, that other managers own.
func OthersOnly(live map[string]any) []Extra {
	var (
		found []Extra
		visit func(Extra)
	)
	visit = func(parent Extra) {
		for _, e := range parent.children() {
			switch {
			case len(e.Managers()) == 0 || e.Path[0] == "metadata" || e.Path[0] == "status":
			case e.owners.ours():
				visit(e)
			default:
				found = append(found, e)
			}
		}
	}
	visit(Extra{owners: ownersOf(live), value: live})
	return found
}

// Disown returns a merge patch that ends other managers' claims on the fields that we own, on the maps and items
// that hold those fields, and on the given defaults. A field that they still claimed would stay in the member
// when the Bundle drops it. Disown returns nil if there is nothing to change. It modifies live.
func Disown(live map[string]any, defaults []Extra) []byte {
	entries := manifest.Maps(live, "metadata", "managedFields")
	before := encode(entries)
	var ours map[string]any
	if i := slices.IndexFunc(entries, isOurs); i >= 0 {
		ours = manifest.Map(entries[i], "fieldsV1")
	}
	entries = slices.DeleteFunc(entries, func(entry map[string]any) bool {
		fields := manifest.Map(entry, "fieldsV1")
		if isOurs(entry) || len(fields) == 0 {
			return false
		}
		subtract(fields, ours)
		for _, e := range defaults {
			dropClaim(fields, e.steps)
		}
		return len(fields) == 0
	})
	metadata := map[string]any{
		"resourceVersion": manifest.Text(live, "metadata", "resourceVersion"),
		"managedFields":   entries,
	}
	if manifest.Text(live, "metadata", "annotations", v1alpha1.AnnotationReleasedBy) != "" {
		metadata["annotations"] = map[string]any{v1alpha1.AnnotationReleasedBy: nil}
	} else if encode(entries) == before {
		return nil
	}
	return []byte(encode(map[string]any{"metadata": metadata}))
}

// subtract takes our claims out of theirs. In fieldsV1, "." or an empty map is a claim on a place itself.
func subtract(theirs, ours map[string]any) {
	delete(theirs, ".")
	maps.DeleteFunc(theirs, func(element string, _ any) bool {
		below, shared := ours[element].(map[string]any)
		if shared {
			subtract(manifest.Map(theirs, element), below)
		}
		return shared && len(manifest.Map(theirs, element)) == 0
	})
}

func dropClaim(fields map[string]any, steps []step) {
	element := steps[0].element()
	if below := manifest.Map(fields, element); len(steps) > 1 {
		if len(below) == 0 {
			return
		}
		if dropClaim(below, steps[1:]); len(below) > 0 {
			return
		}
	}
	delete(fields, element)
}

// MoveVersions returns a merge patch that moves claims from API versions that are no longer served to the version
// of the live object, or nil if there are no such claims. A member cannot apply to an object that has them.
func MoveVersions(live map[string]any, served func(apiVersion string) bool) []byte {
	var (
		kept  []map[string]any
		moved bool
	)
	for _, entry := range manifest.Maps(live, "metadata", "managedFields") {
		if !served(manifest.Text(entry, "apiVersion")) {
			entry["apiVersion"] = live["apiVersion"]
			moved = true
		}
		kept = append(kept, entry)
	}
	if !moved {
		return nil
	}
	metadata := map[string]any{
		"resourceVersion": manifest.Text(live, "metadata", "resourceVersion"),
		"managedFields":   kept,
	}
	return []byte(encode(map[string]any{"metadata": metadata}))
}
