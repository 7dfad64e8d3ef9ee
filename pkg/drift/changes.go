package drift

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Hidden stands for a value of a Secret.
const Hidden = "(hidden)"

// bookkeeping are the places that change with any write, or that hold Flotilla's marks.
var bookkeeping = []manifest.Pointer{
	{"status"}, {"metadata", "managedFields"}, {"metadata", "resourceVersion"}, {"metadata", "generation"},
	{"metadata", "labels", v1alpha1.LabelHub},
	{"metadata", "annotations", v1alpha1.AnnotationOwner},
	{"metadata", "annotations", v1alpha1.AnnotationHash},
	{"metadata", "annotations", v1alpha1.AnnotationAdopted},
	{"metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"},
}

// Changes returns every field in which two states of an object differ,
// bookkeeping aside, sorted by path. It shows no value of a Secret.
func Changes(before, after map[string]any) []v1alpha1.FieldChange {
	changes := appendChanges(nil, before, after, nil)
	if before["kind"] == manifest.Secret.Kind && before["apiVersion"] == "v1" {
		for i := range changes {
			change := &changes[i]
			for _, value := range []*string{&change.From, &change.To} {
				if *value != "" && !strings.HasPrefix(change.Path, "/metadata/labels/") {
					*value = encode(Hidden)
				}
			}
		}
	}
	return changes
}

func appendChanges(changes []v1alpha1.FieldChange, before, after any, path manifest.Pointer) []v1alpha1.FieldChange {
	if equal(before, after) || slices.ContainsFunc(bookkeeping, func(p manifest.Pointer) bool { return slices.Equal(p, path) }) {
		return changes
	}
	oldMap, wasMap := before.(map[string]any)
	newMap, isMap := after.(map[string]any)
	if (wasMap || before == nil) && (isMap || after == nil) && len(oldMap)+len(newMap) > 0 {
		keys := slices.AppendSeq(slices.Collect(maps.Keys(oldMap)), maps.Keys(newMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			changes = appendChanges(changes, oldMap[key], newMap[key], path.Child(key))
		}
		return changes
	}
	oldList, wasList := before.([]any)
	if newList, isList := after.([]any); wasList && isList && len(oldList) == len(newList) {
		for i := range oldList {
			changes = appendChanges(changes, oldList[i], newList[i], path.Child(strconv.Itoa(i)))
		}
		return changes
	}
	change := v1alpha1.FieldChange{Path: path.String()}
	if before != nil {
		change.From = encode(before)
	}
	if after != nil {
		change.To = encode(after)
	}
	return append(changes, change)
}
