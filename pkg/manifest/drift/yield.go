package drift

import (
	"slices"
	"strconv"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Yield changes a manifest, in place, so that applying it leaves the ignored
// fields of the live object as they are. Leaving a field out is not enough:
// an apply removes what only we own once we omit it. So a field that is still
// ours is sent with its live value, and one that another has taken is left out.
func Yield(wanted, live map[string]any, ignored []manifest.Ignored) {
	for _, rule := range ignored {
		yield(wanted, live, ownersOf(live), rule, rule.Path)
	}
}

// yield returns what to send in place of wanted, or nil for nothing.
func yield(wanted, live any, o owners, rule manifest.Ignored, rest manifest.Pointer) any {
	if len(rest) == 0 && !applies(rule, live) {
		return wanted
	}
	items, wantsList := wanted.([]any)
	if wantsList && len(rest) > 0 {
		have, _ := live.([]any)
		return yieldItems(items, have, o.list(), rule, rest)
	}
	want, wantsMap := wanted.(map[string]any)
	have, hasMap := live.(map[string]any)
	switch {
	case len(rest) == 0 && !hasMap:
		// A part of a value that is owned as a whole has to be sent with the rest of it.
		if o.ours() || slices.ContainsFunc(o, func(c claim) bool { return c.inherited }) {
			return live
		}
		return nil
	case len(rest) == 0 && o.takenWhole():
		if slices.ContainsFunc(o, func(c claim) bool { return c.inherited }) {
			return live
		}
		return nil
	case len(rest) == 0:
		rest = manifest.Pointer{"*"}
		wantsMap = wantsMap || o.ours()
	case !wantsMap && (wanted != nil || !o.ours()):
		return wanted
	}

	if want == nil {
		want = map[string]any{}
	}
	keys := map[string]bool{}
	for _, m := range []map[string]any{want, have} {
		for key := range m {
			keys[key] = segmentMatches(rest[0], key)
		}
	}
	for key, matches := range keys {
		if !matches {
			continue
		}
		want[key] = yield(want[key], have[key], o.field(key), rule, rest[1:])
		if want[key] == nil {
			delete(want, key)
		}
	}
	if len(want) == 0 && !wantsMap {
		return nil
	}
	return want
}

// yieldItems leaves an item that the live object lacks as it is: it is being created.
func yieldItems(want, have []any, l list, rule manifest.Ignored, rest manifest.Pointer) []any {
	for i, item := range want {
		at := l.find(item, i, have)
		name := nameOf(item)
		if rule.MatchByName && l.positional() && name != "" {
			at = slices.IndexFunc(have, func(live any) bool { return nameOf(live) == name })
		}
		switch {
		case at < 0 || !segmentMatches(rest[0], strconv.Itoa(i)):
		case len(rest) == 1:
			want[i] = have[at]
		case slices.Contains(l.keys, rest[1]):
			// An item cannot be sent without its key.
		default:
			want[i] = yield(item, have[at], l.item(have[at]), rule, rest[1:])
		}
	}
	return want
}

// nameOf returns what tells a route, or one of its backends, from the others of its list. It is "" if nothing does.
func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	if destination := manifest.Map(fields, "destination"); destination != nil {
		return manifest.Text(destination, "host") + "/" + manifest.Text(destination, "subset")
	}
	return manifest.Text(fields, "name")
}
