// Package source reads manifests from files, folders, standard input and
// kustomizations. It reads a value as kubectl does, and refuses, with file and
// line, what could be read in two ways. No error quotes a value, which may be a Secret's.
package source

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	// maxFileBytes leaves room for the comments and indentation around a Bundle's 8 MiB.
	maxFileBytes = 64 << 20
	// maxProblems bounds how many problems one error lists.
	maxProblems = 20
)

// Options says what to read.
type Options struct {
	// Paths are files and folders. "-" is Stdin.
	Paths []string
	// Recursive reads the folders within folders too.
	Recursive bool
	// Kustomize is a folder to build with kustomize.
	Kustomize string
	// Stdin is read for the path "-".
	Stdin io.Reader
	// Warn is told of everything that is left out.
	Warn func(format string, args ...any)
}

// Position is a place in the input. Line 0 is the file as a whole.
type Position struct {
	File string
	Line int
}

// String returns "file:line".
func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

func (p Position) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// Read returns the objects in the order of the input, with Lists flattened and
// without what belongs to the cluster that they were exported from. It returns
// all of them or none, because an object that went missing would be pruned.
func Read(options Options) ([]Object, error) {
	r := reader{Options: options, visited: map[string]bool{}, aliasBudget: maxAliasBytes}
	for _, path := range options.Paths {
		r.expectObjects(path, r.readPath)
	}
	if options.Kustomize != "" {
		r.expectObjects(options.Kustomize, r.readKustomization)
	}
	if extra := len(r.problems) - maxProblems; extra > 0 {
		r.problems = append(r.problems[:maxProblems], fmt.Errorf("and %d more", extra))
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

type reader struct {
	Options
	objects  []Object
	problems []error
	// visited holds real paths, so that no file is read twice and no link is followed in circles.
	visited map[string]bool
	// skipped counts the files that had been read before, and the hooks that were left out.
	skipped     int
	aliasBudget int
}

func (r *reader) report(err error) {
	if err != nil {
		r.problems = append(r.problems, err)
	}
}

// expectObjects refuses an input that yields nothing, as a pipe from a failed program does.
func (r *reader) expectObjects(path string, read func(string) error) {
	progress := func() int { return len(r.objects) + len(r.problems) + r.skipped }
	before := progress()
	r.report(read(path))
	if progress() == before {
		r.report(Position{File: displayName(path)}.errorf("holds no Kubernetes objects"))
	}
}

func displayName(path string) string {
	if path == "-" {
		return "<stdin>"
	}
	return path
}

func (r *reader) readPath(path string) error {
	if path == "-" {
		return r.readStream(displayName(path), r.Stdin, false)
	}
	if strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://") {
		return errors.New("-f takes no URL; download the file, or pipe it in with -f -")
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.IsDir() {
		return r.readFolder(path)
	}
	return r.readFile(path, false)
}

// firstVisit reports whether a file or a folder has not been read yet, and notes that it is now.
func (r *reader) firstVisit(path string) bool {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	// A pipe such as /dev/fd/63 has no real path.
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	if r.visited[path] {
		r.skipped++
		return false
	}
	r.visited[path] = true
	return true
}

func (r *reader) readFolder(folder string) error {
	if !r.firstVisit(folder) {
		return nil
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		// In such a folder, files that look like objects are patches or templates.
		at := Position{File: filepath.Join(folder, entry.Name())}
		switch strings.ToLower(entry.Name()) {
		case "kustomization.yaml", "kustomization.yml", "kustomization":
			return at.errorf("this folder is a kustomization; build it with -k %s, or name its files one by one",
				folder)
		case "chart.yaml":
			return at.errorf("this folder is a Helm chart; deliver it with --chart %s", folder)
		}
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			r.report(r.readEntry(filepath.Join(folder, entry.Name())))
		}
	}
	return nil
}

func (r *reader) readEntry(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil && hasManifestExtension(path):
		return err
	case err != nil:
		r.Warn("left out %s: %v", path, errors.Unwrap(err))
	case info.IsDir() && r.Recursive:
		return r.readFolder(path)
	case info.IsDir():
		if !slices.ContainsFunc(r.Paths, func(named string) bool { return filepath.Clean(named) == path }) {
			r.Warn("left out the folder %s; -R reads it", path)
		}
	case info.Mode().IsRegular() && hasManifestExtension(path):
		return r.readFile(path, true)
	}
	return nil
}

func hasManifestExtension(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func (r *reader) readFile(path string, inFolder bool) error {
	if !r.firstVisit(path) {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return r.readStream(path, file, inFolder)
}

func readAll(name string, stream io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(stream, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(data) > maxFileBytes {
		return nil, Position{File: name}.errorf("is larger than %d MiB", maxFileBytes>>20)
	}
	return data, nil
}

func (r *reader) readStream(name string, stream io.Reader, inFolder bool) error {
	data, err := readAll(name, stream)
	if err != nil {
		return err
	}
	documents, err := parse(name, data)
	if err != nil {
		return err
	}
	isObject := func(d document) bool { return resemblesObject(d.Node) }
	if inFolder && !slices.ContainsFunc(documents, isObject) {
		r.Warn("left out %s, which holds no Kubernetes objects", name)
		return nil
	}
	for _, document := range documents {
		c := checker{file: name, aliasBudget: &r.aliasBudget}
		if err := c.check(document.Node, 0); err != nil {
			return err
		}
		value, err := document.value()
		if err != nil {
			return c.at(document.Node).errorf("kubectl could not read this document: %w", err)
		}
		r.add(name, document.Node, value)
	}
	return nil
}
