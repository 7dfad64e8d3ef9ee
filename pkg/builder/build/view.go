package build

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
)

const (
	// maxLinks is how many links Linux follows in one path.
	maxLinks = 40
	// maxReadBytes bounds all that one build reads.
	maxReadBytes = 128 << 20
)

// errNotSent is never shown, because a run that meets it only says what it needs.
var errNotSent = errors.New("has not been sent to the build")

// missingError is fs.ErrNotExist in the words of a repository.
type missingError struct{}

func (missingError) Error() string        { return "is not in the repository" }
func (missingError) Is(target error) bool { return target == fs.ErrNotExist }

// view is the files.System of an excerpt. It notes what is read, and what the excerpt lacks.
type view struct {
	top *tree.Part
	// reads says of each real path that was looked at whether it was opened.
	reads     map[string]bool
	needs     map[string]bool
	readBytes int64
}

func newView(top *tree.Part) *view {
	return &view{top: top, reads: map[string]bool{}, needs: map[string]bool{}}
}

func (v *view) neededPaths() []string { return slices.Sorted(maps.Keys(v.needs)) }

func (v *view) allReads() []tree.Read {
	reads := make([]tree.Read, 0, len(v.reads))
	for _, path := range slices.Sorted(maps.Keys(v.reads)) {
		reads = append(reads, tree.Read{Path: path, Opened: v.reads[path]})
	}
	return reads
}

func (v *view) note(path string, opened bool) { v.reads[path] = v.reads[path] || opened }

func (v *view) need(path string) error {
	v.needs[path] = true
	return files.Position{File: path}.Errorf("%w", errNotSent)
}

// place is a part with its real path.
type place struct {
	path string
	*tree.Part
}

// resolve follows a path from the top, through the links on it.
func (v *view) resolve(name string) (place, error) {
	// way has the folders from the top down to where the path has led so far.
	way := []place{{path: ".", Part: v.top}}
	rest := strings.Split(name, "/")
	// blamed is the last link on the way, or else the path itself.
	blamed := files.Position{File: name}
	links := 0
	for len(rest) > 0 {
		step := rest[0]
		rest = rest[1:]
		switch {
		case step == "" || step == ".":
			continue
		case step == ".." && len(way) == 1:
			return place{}, blamed.Errorf("leads out of the repository")
		case step == "..":
			way = way[:len(way)-1]
			continue
		}
		next, err := v.enter(way[len(way)-1], step, rest)
		if err != nil {
			return place{}, err
		}
		switch next.Kind {
		case tree.Missing:
			return place{}, missing(name, blamed, links)
		case tree.Submodule:
			return place{}, files.Position{File: next.path}.Errorf(
				"is a submodule, which is not fetched; make its repository a source, or leave it out")
		case tree.Link:
			links++
			blamed = files.Position{File: next.path}
			target, err := v.targetOf(next, links)
			if err != nil {
				return place{}, err
			}
			rest = append(target, rest...)
		default:
			way = append(way, next)
		}
	}
	return way[len(way)-1], nil
}

// missing returns the error for a path that leads nowhere.
func missing(name string, lastLink files.Position, links int) error {
	if links > 0 {
		return files.Position{File: name}.Errorf("%w; the link %s is on the way to it", missingError{}, lastLink)
	}
	return files.Position{File: name}.Errorf("%w", missingError{})
}

// enter returns an entry of a folder. rest are the steps that follow, which are asked for too if the entry is unknown.
func (v *view) enter(folder place, name string, rest []string) (place, error) {
	entry := place{path: path.Join(folder.path, name), Part: folder.Children[name]}
	v.note(entry.path, false)
	if entry.Part != nil {
		return entry, nil
	}
	if folder.Listed || folder.Kind != tree.Folder {
		return place{path: entry.path, Part: &tree.Part{Kind: tree.Missing}}, nil
	}
	if up := slices.Index(rest, ".."); up >= 0 {
		rest = rest[:up]
	}
	return place{}, v.need(path.Join(entry.path, path.Join(rest...)))
}

// targetOf returns the steps of a link. links counts those that the path has led through.
func (v *view) targetOf(link place, links int) ([]string, error) {
	const maxTargetBytes = 4096
	at := files.Position{File: link.path}
	v.note(link.path, true)
	if links > maxLinks || link.Content.Size > maxTargetBytes {
		return nil, at.Errorf("is a link that leads in circles, or too far")
	}
	target, err := link.Content.Bytes()
	if err != nil {
		return nil, err
	}
	if path.IsAbs(string(target)) {
		return nil, at.Errorf("leads out of the repository")
	}
	return strings.Split(string(target), "/"), nil
}

func (v *view) Mode(name string) (fs.FileMode, error) {
	found, err := v.resolve(name)
	if err == nil && found.Kind == tree.Folder {
		return fs.ModeDir, nil
	}
	return 0, err
}

func (v *view) RealPath(name string) string {
	found, err := v.resolve(name)
	if err != nil {
		return name
	}
	return found.path
}

func (v *view) List(folder string) ([]string, error) {
	found, err := v.resolve(folder)
	if err != nil {
		return nil, err
	}
	if found.Kind != tree.Folder {
		return nil, files.Position{File: folder}.Errorf("is a file, and must be a folder")
	}
	if !found.Listed {
		return nil, v.need(found.path)
	}
	v.note(found.path, true)
	var names []string
	for name, part := range found.Children {
		if part.Kind != tree.Missing {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names, nil
}

func (v *view) Open(name string) (io.ReadCloser, error) {
	data, err := v.read(name)
	return io.NopCloser(bytes.NewReader(data)), err
}

// read returns the content of a file, unless that only stands in for what its author means.
func (v *view) read(name string) ([]byte, error) {
	found, err := v.resolve(name)
	if err != nil {
		return nil, err
	}
	at := files.Position{File: found.path}
	switch {
	case found.Kind == tree.Folder:
		return nil, at.Errorf("is a folder, and must be a file")
	case found.Kind == tree.Oversized:
		return nil, at.Errorf("is larger than a file of a source may be")
	case !found.HasContent:
		return nil, v.need(found.path)
	}
	v.note(found.path, true)
	v.readBytes += found.Content.Size
	if v.readBytes > maxReadBytes {
		return nil, at.Errorf("with this file, the build reads more than %d MiB", maxReadBytes>>20)
	}
	data, err := found.Content.Bytes()
	if err != nil {
		return nil, err
	}
	return data, checkNoStandIn(found.path, data)
}
