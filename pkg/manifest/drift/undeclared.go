package drift

import (
	"path"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// notes are the labels and annotations that tools write for their own records. They do not affect an object.
var notes = []string{
	"kubectl.kubernetes.io/last-applied-configuration",
	"kubectl.kubernetes.io/restartedAt",
	"kubernetes.io/change-cause",
	"deployment.kubernetes.io/revision",
	"meta.helm.sh/release-name",
	"meta.helm.sh/release-namespace",
	"app.kubernetes.io/managed-by",
}

// Matches reports whether the name of a manager matches one of some patterns.
func Matches(patterns []string, manager string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		// A manager's name is no path, so * matches its slashes too.
		matches, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(manager, "/", "\x00"))
		return matches
	})
}

// Undeclared returns the extras that are owned only by managers that match the patterns.
// Some of them may be defaults, which the member credited to those managers.
func Undeclared(wanted, live map[string]any, ignored []manifest.Ignored, managers []string) []Extra {
	var extras, found []Extra
	overlay(wanted, Extra{owners: ownersOf(live), value: live}, &extras)
	rules := comparison{ignored: ignored}
	var visit func(Extra)
	visit = func(e Extra) {
		theirs := func(c claim) bool { return !c.ours && Matches(managers, c.manager) }
		notTheirs := func(c claim) bool { return !theirs(c) }
		switch {
		case !slices.ContainsFunc(e.owners, theirs), exempt(e.Path):
			// None of the value is theirs, or it never counts as undeclared.
		case rules.ignoresAround(e.Path) && !rules.ignoresBelow(e.Path):
			// The whole value is ignored.
		case rules.ignoresBelow(e.Path), hasExempt(e), slices.ContainsFunc(e.owners, notTheirs):
			// Some of the value must stay, so each part is judged by itself. An item keeps its keys.
			last := e.steps[len(e.steps)-1]
			for _, child := range e.children() {
				if last.list == nil || !slices.Contains(last.list.keys, child.Path[len(e.Path)]) {
					visit(child)
				}
			}
		default:
			found = append(found, e)
		}
	}
	for _, e := range extras {
		visit(e)
	}
	return found
}

// exempt reports whether a field never counts as undeclared. Such are the status, all metadata other than
// labels and annotations, the notes of tools, and Flotilla's own marks.
func exempt(path manifest.Pointer) bool {
	if path[0] == "status" {
		return true
	}
	n := len(path)
	if n < 2 {
		return false
	}
	holdsMarks := func(key string) bool { return key == "labels" || key == "annotations" }
	if path[0] == "metadata" && !holdsMarks(path[1]) {
		return true
	}
	key := path[n-1]
	return holdsMarks(path[n-2]) && (slices.Contains(notes, key) || strings.HasPrefix(key, "flotilla.dev/"))
}

func hasExempt(e Extra) bool {
	return slices.ContainsFunc(e.children(), func(child Extra) bool { return exempt(child.Path) || hasExempt(child) })
}

// DescribeExtras names the first few extras, and their managers.
func DescribeExtras(extras []Extra) string {
	differences := make([]Difference, len(extras))
	for i, e := range extras {
		differences[i] = Difference{Path: e.Path.String(), Managers: e.Managers()}
	}
	return describe(differences, "", " set")
}
