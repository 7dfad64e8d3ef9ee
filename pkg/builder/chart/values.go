package chart

import (
	"errors"
	"strings"
)

// Merge lays values over others, in place, as Helm does with its files of values: maps are
// merged, and anything else takes the place of what was there. It consumes over.
func Merge(base, over map[string]any) {
	for key, value := range over {
		inner, isMap := value.(map[string]any)
		if earlier, wasMap := base[key].(map[string]any); isMap && wasMap {
			Merge(earlier, inner)
		} else {
			base[key] = value
		}
	}
}

// ParsePath returns the keys of a path such as a.b\.c.
func ParsePath(path string) ([]string, error) {
	const escapedDot = "\x00"
	keys := strings.Split(strings.ReplaceAll(path, `\.`, escapedDot), ".")
	for i, key := range keys {
		if key == "" || strings.ContainsAny(key, "[]") {
			return nil, errors.New(`must be keys with dots between them, such as auth.password; it cannot lead into a list`)
		}
		keys[i] = strings.ReplaceAll(key, escapedDot, ".")
	}
	return keys, nil
}

// At returns values that have nothing but a text under some keys.
func At(keys []string, text string) map[string]any {
	if len(keys) == 1 {
		return map[string]any{keys[0]: text}
	}
	return map[string]any{keys[0]: At(keys[1:], text)}
}
