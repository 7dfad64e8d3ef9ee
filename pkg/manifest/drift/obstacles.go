package drift

import (
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Suspects returns ever larger sets of the extras that may be why a member refuses some fields. The fields are
// spelled as in the member's answer: spec.ports[1].name. The first set is empty, and the last has all extras near
// those fields. No set has an extra that is ignored.
func Suspects(extras []Extra, fields []string, ignored []manifest.Ignored) [][]Extra {
	var (
		paths   []manifest.Pointer
		deepest = 1
	)
	isSeparator := func(r rune) bool { return strings.ContainsRune(".[]", r) }
	for _, field := range fields {
		path := strings.FieldsFunc(strings.TrimPrefix(field, "<nil>"), isSeparator)
		paths = append(paths, path)
		deepest = max(deepest, len(path))
	}
	rules := comparison{ignored: ignored}
	sets := [][]Extra{nil}
	for up := range deepest {
		near := slices.DeleteFunc(slices.Clone(extras), func(e Extra) bool {
			return rules.ignoresAround(e.Path) || !slices.ContainsFunc(paths, func(path manifest.Pointer) bool {
				shared := min(max(len(path)-up, 1), len(path), len(e.Path))
				return slices.Equal(path[:shared], e.Path[:shared])
			})
		})
		if len(near) > len(sets[len(sets)-1]) {
			sets = append(sets, near)
		}
	}
	return sets
}

// ignoresAround reports whether an ignored path is this one, or lies above or below it.
func (c *comparison) ignoresAround(path manifest.Pointer) bool {
	return slices.ContainsFunc(c.ignored, func(i manifest.Ignored) bool {
		shared := min(len(i.Path), len(path))
		return slices.EqualFunc(i.Path[:shared], path[:shared], segmentMatches)
	})
}
