package files

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Object is a manifest that knows where it was read.
type Object struct {
	// ID has only the namespace that the manifest itself names.
	ID manifest.ID
	// Content is the object.
	Content map[string]any

	file string
	node *yaml.Node
}

// Position returns where a field such as "spec.ports[0].name" stands, or else
// the nearest thing around it. The empty field is the object itself.
func (o Object) Position(field string) Position {
	return o.position(strings.FieldsFunc(field, func(r rune) bool { return r == '.' || r == '[' || r == ']' })...)
}

func (o Object) position(path ...string) Position {
	node := o.node
	line := node.Line
	for _, step := range path {
		key, value := child(node, step)
		if value == nil {
			break
		}
		node = value
		line = key.Line
	}
	return Position{File: o.file, Line: line}
}

// child returns the key and the value of a map's entry, or a list's item as both.
func child(node *yaml.Node, step string) (key, value *yaml.Node) {
	node = resolved(node)
	if node.Kind == yaml.SequenceNode {
		i, err := strconv.Atoi(step)
		if err != nil || i < 0 || i >= len(node.Content) {
			return nil, nil
		}
		return node.Content[i], node.Content[i]
	}
	if node.Kind != yaml.MappingNode {
		return nil, nil
	}
	// The content of a map has keys and values by turns.
	for i := 0; i < len(node.Content); i += 2 {
		if node.Content[i].Value == step {
			return node.Content[i], node.Content[i+1]
		}
	}
	return nil, nil
}

// resemblesObject tells a manifest, even a faulty one, from other YAML such as a chart's values.
func resemblesObject(node *yaml.Node) bool {
	if node.Kind == yaml.SequenceNode {
		return slices.ContainsFunc(node.Content, resemblesObject)
	}
	if node.Kind != yaml.MappingNode {
		return false
	}
	for i := 0; i < len(node.Content); i += 2 {
		switch strings.ToLower(node.Content[i].Value) {
		case "apiversion", "kind", "metadata", "spec":
			return true
		}
	}
	return false
}

// add takes in a document or an item of a list.
func (r *Reader) add(file string, node *yaml.Node, value any) {
	content, isMap := value.(map[string]any)
	items, isList := value.([]any)
	switch {
	case isList:
		r.addItems(file, node, items)
	case !isMap:
		at := Position{File: file, Line: node.Line}
		r.report(at.Errorf("expected a Kubernetes object, with apiVersion, kind and metadata"))
	case manifest.IsList(content):
		r.addList(file, node, content)
	case content["items"] != nil && manifest.Text(content, "metadata", "name") == "":
		at := Object{file: file, node: node}.position("kind")
		r.report(at.Errorf("this has items and no name, so its kind must be List"))
	default:
		r.addObject(Object{Content: content, file: file, node: node})
	}
}

// addList takes in the items of an object such as a List or a ConfigMapList.
func (r *Reader) addList(file string, node *yaml.Node, content map[string]any) {
	kind := strings.TrimSuffix(manifest.Text(content, "kind"), "List")
	for _, item := range manifest.Maps(content, "items") {
		// An API server leaves the type out of the items of a typed list.
		if kind != "" && item["kind"] == nil && item["apiVersion"] == nil {
			item["kind"] = kind
			item["apiVersion"] = content["apiVersion"]
		}
	}
	if _, list := child(node, "items"); list != nil {
		node = list
	}
	items, _ := content["items"].([]any)
	r.addItems(file, node, items)
}

func (r *Reader) addItems(file string, list *yaml.Node, items []any) {
	for i, item := range items {
		_, node := child(list, strconv.Itoa(i))
		if node == nil {
			node = list
		}
		r.add(file, node, item)
	}
}

func (r *Reader) addObject(object Object) {
	if isHelmHook(object.Content) {
		r.skipped++
		kind := manifest.Text(object.Content, "kind")
		name := manifest.Text(object.Content, "metadata", "name")
		events := manifest.Text(object.Content, "metadata", "annotations", manifest.HelmHook)
		r.options.Warn("%s: left out %s %s, a Helm hook for %s", object.position(), kind, name, events)
		return
	}
	identified, errs := manifest.Identify(object.Content, "", nil)
	for _, err := range errs {
		r.report(object.Position(err.Field).Errorf("%w", err))
	}
	if len(errs) > 0 {
		return
	}
	object.ID = identified.ID
	r.requireText(object, "metadata", "labels")
	r.requireText(object, "metadata", "annotations")
	if kind := object.ID.GroupKind(); kind == manifest.Secret || kind == (schema.GroupKind{Kind: "ConfigMap"}) {
		r.requireText(object, "data")
		r.requireText(object, "stringData")
	}
	manifest.Clean(object.ID.GroupKind(), object.Content)
	honourKeepPolicy(object.Content)
	r.objects = append(r.objects, object)
}

// requireText refuses values of a map that YAML does not read as text, such as the version 1.10 or the country NO.
// Every member would refuse them.
func (r *Reader) requireText(object Object, path ...string) {
	values := manifest.Map(object.Content, path...)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if _, isText := values[key].(string); !isText && values[key] != nil {
			at := object.position(append(path, key)...)
			r.report(at.Errorf("%s[%s] must be text, but YAML reads it as something else; put it in quotes",
				strings.Join(path, "."), key))
		}
	}
}
