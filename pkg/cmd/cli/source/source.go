// Package source reads what a command names: files, folders, standard input and kustomizations.
// What their text means is up to builder/files, with which the server reads a repository too.
package source

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
	"github.com/flotilla-dev/flotilla/pkg/builder/kustomize"
)

// Object is a manifest that knows where it was read.
type Object = files.Object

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

// Read returns the objects in the order of the input. It returns all of them or none.
func Read(options Options) ([]Object, error) {
	reader := files.NewReader(files.Options{
		System:  disk{},
		Descend: options.descend,
		AdviseKustomization: func(folder string) string {
			return fmt.Sprintf("build it with -k %s, or name its files one by one", folder)
		},
		AdviseChart: func(folder string) string { return "deliver it with --chart " + folder },
		Warn:        options.Warn,
	})
	for _, path := range options.Paths {
		switch {
		case path == "-":
			reader.AddStream(displayName(path), options.Stdin)
		case strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://"):
			reader.Fail(errors.New("-f takes no URL; download the file, or pipe it in with -f -"))
		default:
			reader.AddPath(path)
		}
	}
	if options.Kustomize != "" {
		text, err := buildKustomization(options.Kustomize)
		if err != nil {
			reader.Fail(err)
		} else {
			reader.AddStream("<kustomize "+options.Kustomize+">", bytes.NewReader(text))
		}
	}
	return reader.Objects()
}

// descend reports whether a folder within a folder is read, and warns of one that is left out.
func (o Options) descend(folder string) bool {
	isNamed := slices.ContainsFunc(o.Paths, func(named string) bool { return filepath.Clean(named) == folder })
	if !o.Recursive && !isNamed {
		o.Warn("left out the folder %s; -R reads it", folder)
	}
	return o.Recursive
}

func buildKustomization(folder string) ([]byte, error) {
	built, err := kustomize.Run(filesys.MakeFsOnDisk(), folder)
	if _, hasPosition := errors.AsType[*files.Error](err); hasPosition {
		return nil, err
	}
	var text []byte
	if err == nil {
		text, err = built.AsYaml()
	}
	if err != nil {
		return nil, fmt.Errorf("building the kustomization %s: %w", folder, err)
	}
	return text, nil
}

func displayName(path string) string {
	if path == "-" {
		return "<stdin>"
	}
	return path
}
