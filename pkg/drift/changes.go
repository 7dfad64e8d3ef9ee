package drift

import (
	"slices"
	"strconv"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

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
	{"metadata", "annotations", v1alpha1.AnnotationReleasedBy},
	{"metadata", "annotations", v1alpha1.AnnotationHook},
	{"metadata", "annotations", v1alpha1.AnnotationConfidential},
	{"metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"},
}

// Changes returns every field in which two states of an object differ, bookkeeping aside,
// in the order of their paths. It shows no value of a Secret, nor of a confidential field.
func Changes(before, after map[string]any, confidential manifest.Fields) []v1alpha1.FieldChange {
	changes := appendChanges(nil, before, after, nil)
	secret := before["kind"] == manifest.Secret.Kind && before["apiVersion"] == "v1"
	for i := range changes {
		change := &changes[i]
		if !confidential.Overlap(change.Path) && (!secret || strings.HasPrefix(change.Path, "/metadata/labels/")) {
			continue
		}
		for j := range change.Items {
			change.Items[j].Name = ""
		}
		for _, value := range []*string{&change.From, &change.To} {
			if *value != "" {
				*value = encode(Hidden)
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
	// A map that comes or goes is one change, unless it may hold bookkeeping or the keys of a Secret.
	split := wasMap && isMap || len(path) <= 1 || path[0] == "metadata"
	if split && (wasMap || before == nil) && (isMap || after == nil) && len(oldMap)+len(newMap) > 0 {
		for _, key := range keysOf(oldMap, newMap) {
			changes = appendChanges(changes, oldMap[key], newMap[key], path.Child(key))
		}
		return changes
	}
	oldList, wasList := before.([]any)
	if newList, isList := after.([]any); wasList && isList {
		return appendItemChanges(changes, oldList, newList, path)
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

// appendItemChanges lines up the items of two lists, so that one that is added does not make all after it differ.
func appendItemChanges(changes []v1alpha1.FieldChange, before, after []any, path manifest.Pointer) []v1alpha1.FieldChange {
	// Lining up takes time in the square of the length.
	const longest = 2000
	spans := []difflib.OpCode{{Tag: 'r', I2: len(before), J2: len(after)}}
	if max(len(before), len(after)) <= longest {
		spans = difflib.NewMatcherWithJunk(namesOf(before), namesOf(after), false, nil).GetOpCodes()
	}
	for _, span := range spans {
		for i, j := span.I1, span.J1; i < span.I2 || j < span.J2; i, j = i+1, j+1 {
			earlier, item := len(changes), v1alpha1.PathItem{Segment: int32(len(path))}
			switch {
			case j >= span.J2:
				changes = append(changes, v1alpha1.FieldChange{Path: path.Child(strconv.Itoa(i)).String(), From: encode(before[i])})
			case i >= span.I2:
				changes = append(changes, v1alpha1.FieldChange{Path: path.Child(strconv.Itoa(j)).String(), To: encode(after[j])})
			default:
				changes = appendChanges(changes, before[i], after[j], path.Child(strconv.Itoa(j)))
				if fields, _ := after[j].(map[string]any); span.Tag == 'e' {
					item.Name = manifest.Text(fields, "name")
				}
			}
			for n := earlier; n < len(changes); n++ {
				changes[n].Items = slices.Insert(changes[n].Items, 0, item)
			}
		}
	}
	return changes
}

// namesOf returns the name of each item that has one, and the whole of any other.
func namesOf(items []any) []string {
	names := make([]string, len(items))
	for i, item := range items {
		fields, _ := item.(map[string]any)
		if names[i] = manifest.Text(fields, "name"); names[i] == "" {
			names[i] = encode(item)
		}
	}
	return names
}
