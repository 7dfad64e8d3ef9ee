package drift

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// secretValues finds the fields of a Secret's values, as a key of a patch or in the path of an operation.
var secretValues = regexp.MustCompile(`["/](data|stringData)["/]`)

// secretsOfBundle returns the fields in which either of two states of a delivered Bundle may hold a secret.
// It returns none for any other kind. An item can move within its list, so no field depends on an item's place.
func secretsOfBundle(before, after map[string]any) (fields manifest.Fields) {
	kind := schema.FromAPIVersionAndKind(manifest.Text(before, "apiVersion"), manifest.Text(before, "kind"))
	if !manifest.IsBundle(kind.GroupKind()) {
		return nil
	}
	itemsOf := func(list string) []map[string]any {
		return slices.Concat(manifest.Maps(before, "spec", list), manifest.Maps(after, "spec", list))
	}
	if slices.ContainsFunc(itemsOf("resources"), mayHoldSecret) {
		fields = append(fields, "/spec/resources")
	}
	if slices.ContainsFunc(itemsOf("overrides"), mayPatchSecret) {
		fields = append(fields, "/spec/overrides")
	}
	charts := itemsOf("charts")
	for _, key := range []string{"archive", "values", "memberValues"} {
		if !slices.ContainsFunc(charts, func(chart map[string]any) bool { return chart[key] != nil }) {
			continue
		}
		for i := range charts {
			fields = append(fields, manifest.Pointer{"spec", "charts", strconv.Itoa(i), key}.String())
		}
	}
	return fields
}

// mayHoldSecret reports whether a manifest is or wraps a Secret, or is a Bundle in its turn.
func mayHoldSecret(object map[string]any) bool {
	text := encode(object)
	return strings.Contains(text, `"kind":"Secret`) || strings.Contains(text, `Bundle"`)
}

func mayPatchSecret(override map[string]any) bool {
	kind := manifest.Text(override, "target", "kind")
	return (kind == "" || kind == manifest.Secret.Kind) && secretValues.MatchString(encode(override["patch"]))
}
