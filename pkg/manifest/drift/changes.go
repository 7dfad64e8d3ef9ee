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
	{"metadata", "annotations", v1alpha1.AnnotationHelmRelease},
	{"metadata", "annotations", v1alpha1.AnnotationChartVersion},
	{"metadata", "annotations", v1alpha1.AnnotationHook},
	{"metadata", "annotations", v1alpha1.AnnotationSharedWith},
	{"metadata", "annotations", v1alpha1.AnnotationConfidential},
	{"metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"},
}

// Changes returns every field in which two states of an object differ, bookkeeping aside,
// in the order of their paths. It shows no value of a Secret, nor of a confidential field.
func Changes(before, after map[string]any, confidential manifest.Fields) []v1alpha1.FieldChange {
	changes := appendChanges(nil, before, after, place{})
	confidential = slices.Concat(confidential, secretsOfBundle(before, after))
	secret := before["kind"] == manifest.Secret.Kind && before["apiVersion"] == "v1"
	for i := range changes {
		change := &changes[i]
		if !confidential.Overlap(change.Path) && (!secret || strings.HasPrefix(change.Path, "/metadata/labels/")) {
			continue
		}
		change.NamedPath = withoutNames(change)
		for _, value := range []*string{&change.From, &change.To} {
			if *value != "" {
				*value = encode(Hidden)
			}
		}
	}
	return changes
}

// place is where a value stands, as the path and as the namedPath of a FieldChange.
type place struct{ path, named manifest.Pointer }

func (p place) child(key, name string) place { return place{p.path.Child(key), p.named.Child(name)} }

// item returns the place of an item of a list, which may have a name.
func (p place) item(index int, name string) place {
	if name != "" {
		return p.child(strconv.Itoa(index), "[name="+name+"]")
	}
	return p.child(strconv.Itoa(index), "["+strconv.Itoa(index)+"]")
}

func (p place) change(before, after any) v1alpha1.FieldChange {
	change := v1alpha1.FieldChange{Path: p.path.String()}
	if !slices.Equal(p.path, p.named) {
		change.NamedPath = p.named.String()
	}
	if before != nil {
		change.From = encode(before)
	}
	if after != nil {
		change.To = encode(after)
	}
	return change
}

// withoutNames returns a namedPath that has only indexes.
func withoutNames(change *v1alpha1.FieldChange) string {
	path, _ := manifest.ParsePointer(change.Path) // Both were written here.
	named, _ := manifest.ParsePointer(change.NamedPath)
	for i := range named {
		if named[i] != path[i] {
			named[i] = "[" + path[i] + "]"
		}
	}
	return named.String()
}

func appendChanges(changes []v1alpha1.FieldChange, before, after any, at place) []v1alpha1.FieldChange {
	path := at.path
	isHere := func(p manifest.Pointer) bool { return slices.Equal(p, path) }
	if equal(before, after) || slices.ContainsFunc(bookkeeping, isHere) {
		return changes
	}
	oldMap, wasMap := before.(map[string]any)
	newMap, isMap := after.(map[string]any)
	// A map that comes or goes is one change, unless it may hold bookkeeping or the keys of a Secret.
	split := wasMap && isMap || len(path) <= 1 || path[0] == "metadata"
	onlyMaps := (wasMap || before == nil) && (isMap || after == nil)
	if split && onlyMaps && len(oldMap)+len(newMap) > 0 {
		for _, key := range keysOf(oldMap, newMap) {
			changes = appendChanges(changes, oldMap[key], newMap[key], at.child(key, key))
		}
		return changes
	}
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	if wasList && isList {
		return appendItemChanges(changes, oldList, newList, at)
	}
	return append(changes, at.change(before, after))
}

// appendItemChanges lines up the items of two lists, so that one that is added does not make all after it differ.
func appendItemChanges(changes []v1alpha1.FieldChange, before, after []any, at place) []v1alpha1.FieldChange {
	// Lining up takes time in the square of the length.
	const longest = 2000
	spans := []difflib.OpCode{{Tag: 'r', I2: len(before), J2: len(after)}}
	if max(len(before), len(after)) <= longest {
		spans = difflib.NewMatcherWithJunk(namesOf(before), namesOf(after), false, nil).GetOpCodes()
	}
	for _, span := range spans {
		for offset := range max(span.I2-span.I1, span.J2-span.J1) {
			i := span.I1 + offset
			j := span.J1 + offset
			switch {
			case j >= span.J2:
				changes = append(changes, at.item(i, "").change(before[i], nil))
			case i >= span.I2:
				changes = append(changes, at.item(j, "").change(nil, after[j]))
			case span.Tag == 'e':
				fields, _ := after[j].(map[string]any)
				changes = appendChanges(changes, before[i], after[j], at.item(j, manifest.Text(fields, "name")))
			default:
				changes = appendChanges(changes, before[i], after[j], at.item(j, ""))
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
		names[i] = manifest.Text(fields, "name")
		if names[i] == "" {
			names[i] = encode(item)
		}
	}
	return names
}
