package helm

import (
	"encoding/base64"
	"fmt"
	"strconv"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// itemNames are the keys by which an item of a list is known again when the list is reordered.
var itemNames = []string{"name", "username", "user", "key", "id"}

// flatObject is a rendered object, taken apart into the fields in which a draw can land.
type flatObject struct {
	id   manifest.ID
	hook string
	// fields are by their path. The keys of a Secret are by their names alone, which have no slash.
	fields map[string]field
}

type field struct {
	// value is decoded, if it is that of a key of a Secret.
	value    string
	inSecret bool
	// byIndex is true if the path leads through an item that has no name.
	byIndex bool
}

// flatten returns the objects of a rendered file, in their order.
func flatten(file string) (objects []flatObject, _ error) {
	for _, text := range splitDocuments(file) {
		encoded, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			return nil, err
		}
		manifest.Each(encoded, func(kind schema.GroupKind, object gjson.Result) {
			content, _ := manifest.Decode([]byte(object.Raw)) // What does not decode has no fields to land in.
			objects = append(objects, flattenObject(kind, content))
		})
	}
	return objects, nil
}

// flattenObject consumes the content.
func flattenObject(kind schema.GroupKind, content map[string]any) flatObject {
	metadata := manifest.Map(content, "metadata")
	o := flatObject{
		id: manifest.ID{
			Group: kind.Group, Kind: kind.Kind,
			Namespace: manifest.Text(metadata, "namespace"), Name: manifest.Text(metadata, "name"),
		},
		hook:   manifest.Text(metadata, "annotations", manifest.HelmHook),
		fields: map[string]field{},
	}
	if kind == manifest.Secret {
		for key, value := range manifest.Map(content, "data") {
			o.fields[key] = field{value: decoded(fmt.Sprint(value)), inSecret: true}
		}
		for key, value := range manifest.Map(content, "stringData") {
			o.fields[key] = field{value: fmt.Sprint(value), inSecret: true}
		}
		delete(content, "data")
		delete(content, "stringData")
	}
	o.add(nil, content, false)
	return o
}

// decoded returns a text as it is if it is not in base64. The member then refuses the Secret.
func decoded(text string) string {
	value, err := base64.StdEncoding.DecodeString(text)
	if err != nil {
		return text
	}
	return string(value)
}

func (o *flatObject) add(at manifest.Pointer, value any, byIndex bool) {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			o.add(at.Child(key), child, byIndex)
		}
	case []any:
		counts := map[string]int{}
		for _, item := range value {
			counts[nameOfItem(item)]++
		}
		for i, item := range value {
			name := nameOfItem(item)
			if name != "" && counts[name] == 1 {
				o.add(at.Child("["+name+"]"), item, byIndex)
			} else {
				o.add(at.Child(strconv.Itoa(i)), item, true)
			}
		}
	default:
		o.fields[at.String()] = field{value: fmt.Sprint(value), byIndex: byIndex}
	}
}

func nameOfItem(item any) string {
	fields, _ := item.(map[string]any)
	for _, key := range itemNames {
		if name := manifest.Text(fields, key); name != "" {
			return name
		}
	}
	return ""
}
