package manifest

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/json"
)

// MaxDepth is how deeply the values of a manifest or a patch may nest.
const MaxDepth = 100

// ErrTooDeep is returned for JSON that nests beyond MaxDepth.
var ErrTooDeep = fmt.Errorf("nested more than %d levels deep", MaxDepth)

// DecodeValue parses JSON. Integers become int64, and so keep their exact value.
// An error never quotes the input, which may be a Secret.
func DecodeValue(raw []byte) (any, error) {
	if tooDeep(raw) {
		return nil, ErrTooDeep
	}
	var value any
	if err := json.Unmarshal(raw, &value); err != nil {
		return nil, errors.New("not valid JSON, or holds a number that is out of range")
	}
	return value, nil
}

// Decode parses a JSON object.
func Decode(raw []byte) (map[string]any, error) {
	value, err := DecodeValue(raw)
	if err != nil {
		return nil, err
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("not a JSON object")
	}
	return object, nil
}

// Canonical returns the one encoding that all spellings of a JSON value share.
func Canonical(raw []byte) ([]byte, error) {
	value, err := DecodeValue(raw)
	if err != nil {
		return nil, err
	}
	return json.Marshal(unsignZeros(value))
}

// unsignZeros works in place. A negative zero would be written as -0 and then read back as 0.
func unsignZeros(value any) any {
	switch value := value.(type) {
	case float64:
		if value == 0 {
			return int64(0)
		}
	case map[string]any:
		for key, child := range value {
			value[key] = unsignZeros(child)
		}
	case []any:
		for i, child := range value {
			value[i] = unsignZeros(child)
		}
	}
	return value
}

// tooDeep measures nesting without parsing, so that refusing it allocates nothing.
func tooDeep(raw []byte) bool {
	depth := 0
	quoted := false
	for i := 0; i < len(raw); i++ {
		c := raw[i]
		switch {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '{' || c == '[':
			depth++
			if depth > MaxDepth {
				return true
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return false
}

// Map returns the map at the path, or nil.
func Map(object map[string]any, path ...string) map[string]any {
	for _, key := range path {
		object, _ = object[key].(map[string]any)
	}
	return object
}

// Text returns the string at the path, or "".
func Text(object map[string]any, path ...string) string {
	last := len(path) - 1
	text, _ := Map(object, path[:last]...)[path[last]].(string)
	return text
}

// Maps returns the maps in the list at the path.
func Maps(object map[string]any, path ...string) []map[string]any {
	last := len(path) - 1
	list, _ := Map(object, path[:last]...)[path[last]].([]any)
	var maps []map[string]any
	for _, item := range list {
		if m, ok := item.(map[string]any); ok {
			maps = append(maps, m)
		}
	}
	return maps
}
