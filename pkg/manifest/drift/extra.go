package drift

import (
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Extra is a field, or an item of a list, that a live object has and its manifest does not.
type Extra struct {
	Path   manifest.Pointer
	owners owners
	value  any
	// steps find it again in another state of the object, in which items may have moved.
	steps []step
}

// step leads to a key of a map or, if list is set, to an item.
type step struct {
	key  string
	list *list
	item any
}

func (s step) element() string {
	if s.list == nil {
		return "f:" + s.key
	}
	return s.list.element(s.item)
}

// Managers returns the others who own some of it. A default has none.
func (e Extra) Managers() []string { return e.owners.others() }

func (e Extra) child(s step, value any) Extra {
	// Below an empty claim, only what a manager has written itself counts as its own.
	claims := slices.DeleteFunc(e.owners.below(s.element()), func(c claim) bool { return c.inherited })
	return Extra{Path: e.Path.Child(s.key), owners: claims, value: value, steps: append(slices.Clip(e.steps), s)}
}

// whole reports whether the value is owned as one piece.
func (e Extra) whole() bool {
	return len(e.owners) > 0 && !slices.ContainsFunc(e.owners, func(c claim) bool { return len(c.fields) > 0 })
}

// children returns the parts of the value that can have owners of their own.
func (e Extra) children() (children []Extra) {
	switch value := e.value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			children = append(children, e.child(step{key: key}, value[key]))
		}
	case []any:
		if l := e.owners.list(); !l.positional() {
			for i, item := range value {
				children = append(children, e.child(step{strconv.Itoa(i), &l, item}, item))
			}
		}
	}
	if e.whole() {
		return nil
	}
	return children
}

// Overlay returns what applying a manifest makes of a live object, as far as that can be told without its schema,
// and the extras that the result has. The result keeps the live metadata and status,
// and shares values with both arguments.
func Overlay(wanted, live map[string]any) (map[string]any, []Extra) {
	var extras []Extra
	merged := overlay(wanted, Extra{owners: ownersOf(live), value: live}, &extras).(map[string]any)
	merged["metadata"] = live["metadata"]
	extras = slices.DeleteFunc(extras, func(e Extra) bool { return e.Path[0] == "metadata" || e.Path[0] == "status" })
	return merged, extras
}

func overlay(wanted any, live Extra, extras *[]Extra) any {
	switch want := wanted.(type) {
	case map[string]any:
		merged := maps.Clone(want)
		for _, child := range live.children() {
			if key := child.Path[len(child.Path)-1]; child.steps[len(child.steps)-1].list != nil {
				return wanted
			} else if want[key] != nil {
				merged[key] = overlay(want[key], child, extras)
			} else if value, stays := remains(child, extras); stays {
				merged[key] = value
			}
		}
		return merged
	case []any:
		have, _ := live.value.([]any)
		children := live.children()
		l := live.owners.list()
		merged := slices.Clone(want)
		if len(children) != len(have) {
			return wanted
		}
		matched := make([]bool, len(have))
		for i, item := range want {
			at := l.find(item, i, have)
			if at >= 0 && !matched[at] {
				merged[i] = overlay(item, children[at], extras)
				matched[at] = true
			}
		}
		for at, child := range children {
			if matched[at] {
				continue
			}
			if value, stays := remains(child, extras); stays {
				merged = slices.Insert(merged, min(at, len(merged)), value)
			}
		}
		return merged
	}
	return wanted
}

// remains returns what an apply leaves of a value that the manifest lacks: all that is not ours alone.
func remains(live Extra, extras *[]Extra) (value any, stays bool) {
	if live.owners.ours() && len(live.Managers()) == 0 {
		return nil, false
	}
	*extras = append(*extras, live)
	if !live.owners.ours() || len(live.children()) == 0 {
		return live.value, true
	}
	if _, isList := live.value.([]any); isList {
		return overlay([]any{}, live, new([]Extra)), true
	}
	keys := map[string]any{}
	if s := live.steps[len(live.steps)-1]; s.list != nil {
		keys = s.list.identity(s.item)
	}
	return overlay(keys, live, new([]Extra)), true
}

// in returns the value that an object has in the extra's place.
func (e Extra) in(object map[string]any) (value any) {
	value = object
	for _, s := range e.steps {
		if s.list == nil {
			parent, _ := value.(map[string]any)
			value = parent[s.key]
		} else if items, _ := value.([]any); s.find(items) >= 0 {
			value = items[s.find(items)]
		} else {
			return nil
		}
	}
	return value
}

func (s step) find(items []any) int {
	position, _ := strconv.Atoi(s.key) // It was made of a number.
	return s.list.find(s.item, position, items)
}

// IsDefault reports whether the member sets the extra by itself. tried is what the member made of the object
// when it was sent without the extra.
func (e Extra) IsDefault(tried map[string]any) bool { return equal(e.in(tried), e.value) }

// Remove returns a copy of an object without some extras.
func Remove(object map[string]any, extras []Extra) map[string]any {
	object = runtime.DeepCopyJSON(object)
	// A field that identifies an item goes last, or the item could not be found again.
	for _, keys := range []bool{false, true} {
		for _, e := range extras {
			if e.identifiesItem() == keys {
				remove(object, e.steps)
			}
		}
	}
	return object
}

// identifiesItem reports whether the extra is one of the keys of an item in a list.
func (e Extra) identifiesItem() bool {
	n := len(e.steps)
	if n < 2 {
		return false
	}
	parent := e.steps[n-2].list
	return parent != nil && slices.Contains(parent.keys, e.steps[n-1].key)
}

func remove(value any, steps []step) any {
	s := steps[0]
	rest := steps[1:]
	switch parent := value.(type) {
	case map[string]any:
		if len(rest) == 0 {
			delete(parent, s.key)
		} else if parent[s.key] != nil {
			parent[s.key] = remove(parent[s.key], rest)
		}
	case []any:
		if s.list == nil {
			break
		}
		at := s.find(parent)
		if at < 0 {
			break
		}
		if len(rest) == 0 {
			return slices.Delete(parent, at, at+1)
		}
		parent[at] = remove(parent[at], rest)
	}
	return value
}

// Patch returns a JSON patch that turns exactly this state of a live object into another.
// Of the metadata it changes only labels and annotations, and it leaves the status.
func Patch(live, target map[string]any) []byte {
	precondition := map[string]any{
		"op":    "replace",
		"path":  "/metadata/resourceVersion",
		"value": manifest.Text(live, "metadata", "resourceVersion"),
	}
	return patch(live, target, precondition)
}

// Trial is Patch for a dry run. It has no precondition, because a controller that is writing the status
// would keep breaking it.
func Trial(live, target map[string]any) []byte { return patch(live, target) }

func patch(live, target map[string]any, operations ...map[string]any) []byte {
	set := func(path manifest.Pointer, from, to any) {
		if to == nil && from != nil {
			operations = append(operations, map[string]any{"op": "remove", "path": path.String()})
		} else if !equal(from, to) {
			operations = append(operations, map[string]any{"op": "add", "path": path.String(), "value": to})
		}
	}
	for _, key := range keysOf(live, target) {
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, key) {
			set(manifest.Pointer{key}, live[key], target[key])
		}
	}
	for _, key := range []string{"labels", "annotations"} {
		from := manifest.Map(live, "metadata")[key]
		to := manifest.Map(target, "metadata")[key]
		set(manifest.Pointer{"metadata", key}, from, to)
	}
	return []byte(encode(operations))
}

func keysOf(a, b map[string]any) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}
