package build

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
)

// CheckPattern returns what is wrong with a pattern of Exclude.
//
// Patterns are those of .gitignore, without "!". One with no slash matches a name at any depth, and any other a path
// from the folder. "**" stands for any number of folders. A folder that matches is left out with all that is in it.
// One that ends with a slash matches only folders.
func CheckPattern(pattern string) error {
	if strings.Trim(pattern, "./") == "" || strings.HasPrefix(pattern, "!") {
		return errors.New(`must be a pattern such as "*.example.yaml" or "tests/**", and cannot begin with "!"`)
	}
	for _, step := range stepsOf(pattern) {
		if _, err := path.Match(step, ""); err != nil {
			return errors.New("has a bracket or backslash that is not complete")
		}
	}
	return nil
}

func stepsOf(pattern string) []string {
	pattern = strings.TrimSuffix(pattern, "/")
	if !strings.Contains(pattern, "/") {
		return []string{"**", pattern}
	}
	return strings.Split(strings.TrimPrefix(path.Clean(pattern), "/"), "/")
}

// exclusion is the patterns for one folder.
type exclusion struct {
	folder   string
	patterns []pattern
}

type pattern struct {
	steps       []string
	onlyFolders bool
}

func newExclusion(folder string, patterns []string) (exclusion, error) {
	e := exclusion{folder: folder}
	for _, text := range patterns {
		if err := CheckPattern(text); err != nil {
			return e, errors.New("each pattern of exclude " + err.Error())
		}
		e.patterns = append(e.patterns, pattern{steps: stepsOf(text), onlyFolders: strings.HasSuffix(text, "/")})
	}
	return e, nil
}

// covers reports whether a path of the repository is left out.
func (e exclusion) covers(system files.System, file string) bool {
	within, isWithin := strings.CutPrefix(file, e.folder+"/")
	if !isWithin && e.folder != "." {
		return false
	}
	names := strings.Split(within, "/")
	return slices.ContainsFunc(e.patterns, func(p pattern) bool {
		if !matchesStart(p.steps, names) {
			return false
		}
		return !p.onlyFolders || matchesStart(p.steps, names[:len(names)-1]) || mayBeFolder(system, file)
	})
}

// mayBeFolder is also true of what cannot be followed, such as a submodule, so that a pattern can leave it out.
func mayBeFolder(system files.System, file string) bool {
	mode, err := system.Mode(file)
	return mode.IsDir() || (err != nil && !errors.Is(err, fs.ErrNotExist))
}

// matchesStart reports whether the steps of a pattern match a path, or a folder on the way to it.
func matchesStart(steps, names []string) bool {
	// reached[n] is true if the steps so far match the first n names.
	reached := make([]bool, len(names)+1)
	reached[0] = true
	for _, step := range steps {
		next := make([]bool, len(names)+1)
		for n := range next {
			if step == "**" {
				next[n] = reached[n] || (n > 0 && next[n-1])
			} else if n > 0 && reached[n-1] {
				next[n], _ = path.Match(step, names[n-1]) // CheckPattern has refused what is malformed.
			}
		}
		reached = next
	}
	return slices.Contains(reached[1:], true)
}
