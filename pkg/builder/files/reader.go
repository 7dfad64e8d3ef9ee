// Package files reads manifests and values, from a disk for the CLI and from a repository for the server.
// It reads a value as kubectl does, and refuses, with file and line, what could be read in two ways.
// No error quotes a value, which may be a Secret's.
package files

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// maxProblems bounds how many problems one error lists.
const maxProblems = 20

// Options say how a Reader goes through folders.
type Options struct {
	System System
	// Skip, if set, reports whether an entry of a folder is left out. Hidden ones always are.
	Skip func(path string) bool
	// Descend reports whether a folder within a folder is read.
	Descend func(folder string) bool
	// AdviseKustomization and AdviseChart say what the user can do about a folder that is no plain one.
	AdviseKustomization, AdviseChart func(folder string) string
	// Warn is told of everything else that is left out.
	Warn func(format string, args ...any)
}

// Reader collects the objects of several inputs, and their problems.
type Reader struct {
	options  Options
	objects  []Object
	problems []error
	// visited holds real paths, so that no file is read twice and no link is followed in circles.
	visited map[string]bool
	// skipped counts the files that had been read before, and the hooks that were left out.
	skipped     int
	aliasBudget int
}

// NewReader returns a reader that has read nothing.
func NewReader(options Options) *Reader {
	return &Reader{options: options, visited: map[string]bool{}, aliasBudget: maxAliasBytes}
}

// AddPath reads a file or a folder.
func (r *Reader) AddPath(path string) {
	r.expectObjects(path, func() error { return r.readPath(path) })
}

// AddStream reads the documents of a stream.
func (r *Reader) AddStream(name string, stream io.Reader) {
	r.expectObjects(name, func() error {
		data, err := ReadAll(name, stream)
		if err != nil {
			return err
		}
		return r.readDocuments(name, data, false)
	})
}

// AddBuilt takes in an object that a program has built. All its fields have one position, so its problems begin
// with a description of it.
func (r *Reader) AddBuilt(at Position, description string, content map[string]any) {
	before := len(r.problems)
	r.add(at.File, &yaml.Node{Line: at.Line}, content)
	for _, problem := range r.problems[before:] {
		if positioned, ok := errors.AsType[*Error](problem); ok {
			positioned.Err = fmt.Errorf("%s: %w", description, positioned.Err)
		}
	}
}

// Fail notes that an input could not be had.
func (r *Reader) Fail(err error) { r.report(err) }

// Len returns the number of objects so far.
func (r *Reader) Len() int { return len(r.objects) }

// Objects returns the objects in the order of the input, with Lists flattened and
// without what belongs to the cluster that they were exported from. It returns
// all of them or none, because an object that went missing would be pruned.
func (r *Reader) Objects() ([]Object, error) {
	if extra := len(r.problems) - maxProblems; extra > 0 {
		return nil, errors.Join(append(r.problems[:maxProblems:maxProblems], fmt.Errorf("and %d more", extra))...)
	}
	if len(r.problems) > 0 {
		return nil, errors.Join(r.problems...)
	}
	if len(r.objects) > manifest.MaxObjects {
		return nil, fmt.Errorf("the input has %d objects and a Bundle holds at most %d; split it",
			len(r.objects), manifest.MaxObjects)
	}
	return r.objects, nil
}

func (r *Reader) report(err error) {
	if err != nil {
		r.problems = append(r.problems, err)
	}
}

// expectObjects refuses an input that yields nothing, as a pipe from a failed program does.
func (r *Reader) expectObjects(name string, read func() error) {
	progress := func() int { return len(r.objects) + len(r.problems) + r.skipped }
	before := progress()
	r.report(read())
	if progress() == before {
		r.report(Position{File: name}.Errorf("holds no Kubernetes objects"))
	}
}

func (r *Reader) readPath(path string) error {
	mode, err := r.options.System.Mode(path)
	if err != nil {
		return err
	}
	if mode.IsDir() {
		return r.readFolder(path)
	}
	return r.readFile(path, false)
}

// firstVisit reports whether a file or a folder has not been read yet, and notes that it is now.
func (r *Reader) firstVisit(path string) bool {
	path = r.options.System.RealPath(path)
	if r.visited[path] {
		r.skipped++
		return false
	}
	r.visited[path] = true
	return true
}

func (r *Reader) skips(path string) bool {
	isHidden := strings.HasPrefix(filepath.Base(path), ".")
	return isHidden || (r.options.Skip != nil && r.options.Skip(path))
}

func (r *Reader) readFolder(folder string) error {
	if !r.firstVisit(folder) {
		return nil
	}
	names, err := r.options.System.List(folder)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := r.checkPlain(folder, name); err != nil {
			return err
		}
	}
	for _, name := range names {
		path := filepath.Join(folder, name)
		if !r.skips(path) {
			r.report(r.readEntry(path))
		}
	}
	return nil
}

// checkPlain refuses an entry that marks a folder in which files that look like objects are patches or templates.
func (r *Reader) checkPlain(folder, name string) error {
	at := Position{File: filepath.Join(folder, name)}
	if r.skips(at.File) {
		return nil
	}
	switch strings.ToLower(name) {
	case "kustomization.yaml", "kustomization.yml", "kustomization":
		return at.Errorf("this folder is a kustomization; %s", r.options.AdviseKustomization(folder))
	case "chart.yaml":
		return at.Errorf("this folder is a Helm chart; %s", r.options.AdviseChart(folder))
	}
	return nil
}

func (r *Reader) readEntry(path string) error {
	mode, err := r.options.System.Mode(path)
	// A system gives a position to an error that must not be passed over, as that of a submodule.
	_, isRefusal := errors.AsType[*Error](err)
	switch {
	case err != nil && (isRefusal || hasManifestExtension(path)):
		return err
	case err != nil:
		r.options.Warn("left out %s: %v", path, errors.Unwrap(err))
	case mode.IsDir() && r.options.Descend(path):
		return r.readFolder(path)
	case mode.IsRegular() && hasManifestExtension(path):
		return r.readFile(path, true)
	}
	return nil
}

func hasManifestExtension(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func (r *Reader) readFile(path string, inFolder bool) error {
	if !r.firstVisit(path) {
		return nil
	}
	data, err := ReadFile(r.options.System, path)
	if err != nil {
		return err
	}
	return r.readDocuments(path, data, inFolder)
}

func (r *Reader) readDocuments(name string, data []byte, inFolder bool) error {
	documents, err := Parse(name, data)
	if err != nil {
		return err
	}
	isObject := func(d Document) bool { return resemblesObject(d.Node) }
	if inFolder && !slices.ContainsFunc(documents, isObject) {
		r.options.Warn("left out %s, which holds no Kubernetes objects", name)
		return nil
	}
	for _, document := range documents {
		c := checker{file: name, aliasBudget: &r.aliasBudget}
		if err := c.check(document.Node, 0); err != nil {
			return err
		}
		value, err := document.Value()
		if err != nil {
			return c.at(document.Node).Errorf("kubectl could not read this document: %w", err)
		}
		r.add(name, document.Node, value)
	}
	return nil
}
