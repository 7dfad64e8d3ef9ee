// Package kustomize builds kustomizations with kustomize's own library.
//
// That library runs git and fetches URLs by itself. Build refuses whatever would make it do so and can be seen in
// the files, but a kustomization can also compute an address. So the server must call it only in a confined process,
// and for one build at a time, because the library keeps its schema in global state.
package kustomize

import (
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/flotilla-dev/flotilla/pkg/builder/files"
)

// Run does what `kustomize build` does, remote bases included. It is for a user's own files on their own machine.
func Run(system filesys.FileSystem, folder string) (resmap.ResMap, error) {
	guarded := &aliasGuard{FileSystem: system}
	options := krusty.MakeDefaultOptions()
	// The kustomize program orders objects this way, so its output has the lines that errors name.
	options.Reorder = krusty.ReorderOptionUnspecified
	built, err := krusty.MakeKustomizer(options).Run(guarded, folder)
	if guarded.refusal != nil {
		return nil, guarded.refusal
	}
	return built, err
}

// aliasGuard keeps alias bombs from kustomize, which expands them without bound.
type aliasGuard struct {
	filesys.FileSystem
	// refusal is kept because kustomize buries it among its other attempts to load the file.
	refusal error
}

func (g *aliasGuard) ReadFile(path string) ([]byte, error) {
	data, err := g.FileSystem.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := files.CheckAliases(path, data); err != nil {
		g.refusal = err
		return nil, err
	}
	return data, nil
}
