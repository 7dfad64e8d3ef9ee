package manifest

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Count returns how many objects Parse would find in valid JSON, sound or not, without
// decoding it. It stops counting past MaxObjects.
func Count(raw []byte) (count int) {
	eachHeader(gjson.ParseBytes(raw), header{}, func(header) bool {
		count++
		return count <= MaxObjects
	})
	return count
}

// IDs returns the identities in resources that have been validated, without decoding them.
// Every one has a namespace, whether or not its kind does.
func IDs(resources []runtime.RawExtension, defaultNamespace string) []ID {
	ids := make([]ID, 0, len(resources))
	for _, resource := range resources {
		eachHeader(gjson.ParseBytes(resource.Raw), header{}, func(h header) bool {
			kind := schema.FromAPIVersionAndKind(h.apiVersion, h.kind)
			// Without copies, an identity would keep the whole text in memory.
			ids = append(ids, ID{
				Group:     strings.Clone(kind.Group),
				Kind:      strings.Clone(kind.Kind),
				Namespace: cmp.Or(strings.Clone(h.metadata.Get("namespace").Str), defaultNamespace),
				Name:      strings.Clone(h.metadata.Get("name").Str),
			})
			return true
		})
	}
	return ids
}

// Each visits an object or, if it is a List, its items, without decoding them. It passes over what is no object.
func Each(raw []byte, visit func(kind schema.GroupKind, object gjson.Result)) {
	eachHeader(gjson.ParseBytes(raw), header{}, func(h header) bool {
		if h.object.Exists() {
			visit(schema.FromAPIVersionAndKind(h.apiVersion, h.kind).GroupKind(), h.object)
		}
		return true
	})
}

// header is an object, with the parts that identify it.
type header struct {
	apiVersion, kind string
	metadata, object gjson.Result
}

// eachHeader visits an object or, if it is a List, its items, until visit returns false.
// An object that names no type gets that of implied, as the items of a typed list do.
func eachHeader(object gjson.Result, implied header, visit func(header) bool) (more bool) {
	if !object.IsObject() {
		return visit(header{})
	}
	var apiVersion, kind, metadata, items gjson.Result
	// Unlike Get, this lets the last of two equal keys win, as a decoder does.
	object.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "apiVersion":
			apiVersion = value
		case "kind":
			kind = value
		case "metadata":
			metadata = value
		case "items":
			items = value
		}
		return true
	})
	h := header{apiVersion: apiVersion.Str, kind: kind.Str, metadata: metadata, object: object}
	if kind.Type == gjson.Null && apiVersion.Type == gjson.Null {
		h.apiVersion = implied.apiVersion
		h.kind = implied.kind
	}
	hasItems := items.Exists() && (items.IsArray() || items.Type == gjson.Null)
	if !hasItems || !namesList(h.kind, metadata.Get("name").Str) {
		return visit(h)
	}
	more = true
	if items.IsArray() {
		h.kind = strings.TrimSuffix(h.kind, "List")
		items.ForEach(func(_, item gjson.Result) bool {
			more = eachHeader(item, h, visit)
			return more
		})
	}
	return more
}
