package drift

import (
	"path"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// notes are the labels and annotations with which tools keep their books. They change nothing about an object.
var notes = []string{
	"kubectl.kubernetes.io/last-applied-configuration", "kubectl.kubernetes.io/restartedAt", "kubernetes.io/change-cause",
	"deployment.kubernetes.io/revision", "meta.helm.sh/release-name", "meta.helm.sh/release-namespace", "app.kubernetes.io/managed-by",
}

// Matches reports whether the name of a manager matches one of some patterns.
func Matches(patterns []string, manager string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		// A manager's name is no path, so * matches its slashes too.
		matches, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(manager, "/", "\x00"))
		return matches
	})
}

// Undeclared returns the extras that only managers who match the patterns own. Some may be defaults that those were credited with.
func Undeclared(wanted, live map[string]any, ignored []manifest.Ignored, managers []string) []Extra {
	var extras, found []Extra
	overlay(wanted, Extra{owners: ownersOf(live), value: live}, &extras)
	rules := comparison{ignored: ignored}
	var visit func(Extra)
	visit = func(e Extra) {
		theirs := func(c claim) bool { return !c.ours && Matches(managers, c.manager) }
		switch {
		case !slices.ContainsFunc(e.owners, theirs) || exempt(e.Path) || rules.ignoresAround(e.Path) && !rules.ignoresBelow(e.Path):
		case rules.ignoresBelow(e.Path) || hasExempt(e) || slices.ContainsFunc(e.owners, func(c claim) bool { return !theirs(c) }):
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

func exempt(path manifest.Pointer) bool {
	n := len(path)
	marks := func(key string) bool { return key == "labels" || key == "annotations" }
	return path[0] == "status" || path[0] == "metadata" && n > 1 && !marks(path[1]) ||
		n > 1 && marks(path[n-2]) && (slices.Contains(notes, path[n-1]) || strings.HasPrefix(path[n-1], "flotilla.dev/"))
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
