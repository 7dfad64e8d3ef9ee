package chaos

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

// valuesFile is the file from which the environments take a value.
const valuesFile = "release/values.yaml"

// commit is the model of one commit to the run's repository. It never changes once it is pushed.
type commit struct {
	id     string
	parent *commit
	// entries are the objects that the commit is meant to have, even if its flaw hides some.
	entries map[key]entry
	// release is the value in valuesFile.
	release string
	flaw    flaw
}

// entry is an object in a folder. Each has a file of its own.
type entry struct{ folder, file, value string }

// flaw is what keeps one folder of a commit from being used. The zero value is none.
type flaw struct{ kind, folder string }

const garbled, missing, emptied = "garbled", "missing", "emptied"

// anchorOf returns the object that never leaves a folder, because a folder with none cannot be used.
func anchorOf(folder string) key { return key{configMap, folder} }

func firstCommit(value string) *commit {
	return &commit{release: value, entries: map[key]entry{
		anchorOf(leftApp):  {leftApp, "anchor.yaml", value},
		anchorOf(rightApp): {rightApp, "anchor.yaml", value},
	}}
}

// child returns a commit that follows this one, and has the same files so far.
func (c *commit) child() *commit {
	return &commit{parent: c, entries: maps.Clone(c.entries), release: c.release, flaw: c.flaw}
}

func (c *commit) keys() []key { return slices.SortedFunc(maps.Keys(c.entries), key.compare) }

// movable returns the objects that may move to the other folder, or go.
func (c *commit) movable() []key {
	return slices.DeleteFunc(c.keys(), func(k key) bool { return k == anchorOf(c.entries[k].folder) })
}

func (c *commit) set(k key, value string) {
	e := c.entries[k]
	e.value = value
	c.entries[k] = e
}

func (c *commit) listing(folder string) listing {
	values := listing{}
	for k, e := range c.entries {
		if e.folder == folder {
			values[k] = e.value
		}
	}
	return values
}

// files returns all that the repository has at this commit.
func (c *commit) files(namespace string) sources.Files {
	files := sources.Files{valuesFile: "commit: " + c.release + "\n"}
	for k, e := range c.entries {
		fill := strings.NewReplacer("NAMESPACE", namespace, "VALUE", e.value)
		files[path.Join(e.folder, e.file)] = fill.Replace(documents(configMapOf(k, "")))
	}
	inFolder := slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		return !strings.HasPrefix(name, c.flaw.folder+"/")
	})
	switch c.flaw.kind {
	case garbled:
		files[inFolder[0]] = "metadata: {name: [\n"
	case emptied:
		files[path.Join(c.flaw.folder, "README.md")] = "Nothing is left here.\n"
		fallthrough
	case missing:
		for _, name := range inFolder {
			delete(files, name)
		}
	}
	return files
}
