package manifest

import (
	"strings"

	"github.com/tidwall/gjson"
)

// Count returns how many objects Parse would find in valid JSON, sound or not, without
// decoding it. It stops counting past MaxObjects.
func Count(raw []byte) int {
	return count(gjson.ParseBytes(raw), "")
}

// count takes the kind that the item of a typed list has if it names no type.
func count(object gjson.Result, impliedKind string) int {
	if !object.IsObject() {
		return 1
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
	if kind.Type == gjson.Null && apiVersion.Type == gjson.Null {
		kind.Str = impliedKind
	}
	if !items.Exists() || !items.IsArray() && items.Type != gjson.Null || !namesList(kind.Str, metadata.Get("name").Str) {
		return 1
	}
	total := 0
	if items.IsArray() {
		items.ForEach(func(_, item gjson.Result) bool {
			total += count(item, strings.TrimSuffix(kind.Str, "List"))
			return total <= MaxObjects
		})
	}
	return total
}
