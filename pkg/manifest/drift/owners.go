// Package drift compares manifests with live objects. It needs no schema: an
// object's managedFields say how its lists are keyed and who wrote what.
package drift

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// claim is what one manager owns at and below some place in an object.
type claim struct {
	manager string
	ours    bool
	// fields is the manager's fieldsV1 from here down. If empty, it owns all of it.
	fields map[string]any
	// inherited is true inside a value that is owned as a whole.
	inherited bool
}

// owners are the claims on one place in an object.
type owners []claim

func ownersOf(live map[string]any) owners {
	var all owners
	for _, entry := range manifest.Maps(live, "metadata", "managedFields") {
		if fields := manifest.Map(entry, "fieldsV1"); len(fields) > 0 {
			all = append(all, claim{manager: manifest.Text(entry, "manager"), ours: isOurs(entry), fields: fields})
		}
	}
	return all
}

func isOurs(entry map[string]any) bool {
	return entry["manager"] == v1alpha1.FieldManager &&
		entry["operation"] == string(metav1.ManagedFieldsOperationApply) &&
		manifest.Text(entry, "subresource") == ""
}

// below returns the claims on the child that an element of fieldsV1 names.
func (o owners) below(element string) owners {
	var children owners
	for _, c := range o {
		if fields, ok := c.fields[element].(map[string]any); ok {
			children = append(children, claim{manager: c.manager, ours: c.ours, fields: fields})
		} else if len(c.fields) == 0 {
			children = append(children, claim{manager: c.manager, ours: c.ours, inherited: true})
		}
	}
	return children
}

func (o owners) field(name string) owners { return o.below("f:" + name) }

func (o owners) ours() bool {
	return slices.ContainsFunc(o, func(c claim) bool { return c.ours })
}

// takenWhole reports whether another manager owns the value as one piece, and we no part of it.
func (o owners) takenWhole() bool {
	return !o.ours() && slices.ContainsFunc(o, func(c claim) bool { return len(c.fields) == 0 })
}

func (o owners) others() []string {
	var managers []string
	for _, c := range o {
		if !c.ours {
			managers = append(managers, c.manager)
		}
	}
	return managers
}

// list tells how the items of a list are identified.
type list struct {
	owners owners
	// keys are the fields that identify an item. If there are none, and the list
	// is no set, its position does.
	keys  []string
	isSet bool
}

func (o owners) list() list {
	l := list{owners: o}
	for _, c := range o {
		for element := range c.fields {
			var key map[string]any
			text, keyed := strings.CutPrefix(element, "k:")
			if keyed && json.Unmarshal([]byte(text), &key) == nil {
				l.keys = slices.Sorted(maps.Keys(key))
				return l
			}
			l.isSet = l.isSet || strings.HasPrefix(element, "v:")
		}
	}
	return l
}

func (l list) positional() bool { return l.keys == nil && !l.isSet }

// find returns the index in live of the wanted item at a position, or -1.
func (l list) find(wanted any, position int, live []any) int {
	if l.positional() {
		if position < len(live) {
			return position
		}
		return -1
	}
	matches := func(candidate any) bool {
		if l.isSet {
			return equal(wanted, candidate)
		}
		want, _ := wanted.(map[string]any)
		have, _ := candidate.(map[string]any)
		return !slices.ContainsFunc(l.keys, func(key string) bool {
			value := want[key]
			if value == nil && key == "protocol" {
				value = "TCP" // The one default that tells two items of a built-in list apart.
			}
			return value != nil && !equal(value, have[key])
		})
	}
	// Most items are where the manifest has them, and searching for each would take time in the square of their number.
	if position < len(live) && matches(live[position]) {
		return position
	}
	return slices.IndexFunc(live, matches)
}

// item returns the claims on a live item.
func (l list) item(live any) owners { return l.owners.below(l.element(live)) }

// element returns the name of a live item in fieldsV1.
func (l list) element(live any) string {
	if l.positional() {
		return ""
	}
	_, isMap := live.(map[string]any)
	if isMap && l.keys != nil {
		return "k:" + encode(l.identity(live))
	}
	return "v:" + encode(live)
}

// identity returns the fields of an item that identify it.
func (l list) identity(live any) map[string]any {
	have, _ := live.(map[string]any)
	key := map[string]any{}
	for _, name := range l.keys {
		key[name] = have[name]
	}
	return key
}

// encode returns a decoded value as JSON.
func encode(value any) string {
	// What was decoded from JSON always encodes.
	raw, _ := json.Marshal(value)
	return string(raw)
}
