package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// repeatable has the lists in which a pod may name one thing twice, though an apply refuses that.
// Each list comes with the function that returns the name of an item.
var repeatable = map[string]func(item map[string]any) string{
	"env":              func(item map[string]any) string { return Text(item, "name") },
	"imagePullSecrets": func(item map[string]any) string { return Text(item, "name") },
	"ports": func(item map[string]any) string {
		if item["containerPort"] == nil {
			return ""
		}
		return fmt.Sprint(item["containerPort"], "/", cmp.Or(Text(item, "protocol"), "TCP"))
	},
}

// Repeats returns the warning that sealing the manifest would give, or "".
func Repeats(m Manifest) string {
	if TierOf(m.ID.GroupKind()) != TierWorkloads {
		return ""
	}
	return dropRepeats(runtime.DeepCopyJSON(m.Content))
}

// dropRepeats keeps the last of the items of one name, as a kubelet would, and returns a warning if there were any.
func dropRepeats(content map[string]any) (warning string) {
	repeated := map[string]bool{}
	eachMap(content["spec"], "spec", func(_ string, parent map[string]any) {
		for key, nameOf := range repeatable {
			if items, _ := parent[key].([]any); len(items) > 1 {
				parent[key] = withoutRepeats(items, nameOf, func(name string) { repeated[key+" "+name] = true })
			}
		}
	})
	if len(repeated) == 0 {
		return ""
	}
	names := slices.Sorted(maps.Keys(repeated))
	return strings.Join(names[:min(len(names), 5)], ", ") + " is given more than once; the last one counts"
}

func withoutRepeats(items []any, nameOf func(map[string]any) string, repeats func(name string)) []any {
	kept := make([]any, 0, len(items))
	at := map[string]int{}    // The index in kept of each name.
	used := map[string]bool{} // Whether a later variable refers to the name.
	for _, item := range items {
		fields, _ := item.(map[string]any)
		name := nameOf(fields)
		for _, reference := range strings.Split(Text(fields, "value"), "$(")[1:] {
			reference, _, _ = strings.Cut(reference, ")")
			_, used[reference] = at[reference]
		}
		earlier, seen := at[name]
		if seen && name != "" {
			repeats(name)
			if used[name] {
				// A variable can refer only to those before it.
				kept[earlier] = item
				continue
			}
			kept[earlier] = nil
		}
		at[name] = len(kept)
		kept = append(kept, item)
	}
	if len(at) == len(items) {
		return items
	}
	return slices.DeleteFunc(kept, func(item any) bool { return item == nil })
}
