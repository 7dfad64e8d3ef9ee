package source

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

func (r *reader) readKustomization(folder string) error {
	options := krusty.MakeDefaultOptions()
	// The kustomize program orders objects this way, so its output has the lines that errors name.
	options.Reorder = krusty.ReorderOptionUnspecified
	disk := &guardedDisk{FileSystem: filesys.MakeFsOnDisk()}
	built, err := krusty.MakeKustomizer(options).Run(disk, folder)
	if disk.refusal != nil {
		return disk.refusal
	}
	if err != nil {
		return fmt.Errorf("building the kustomization %s: %w", folder, err)
	}
	text, err := built.AsYaml()
	if err != nil {
		return fmt.Errorf("building the kustomization %s: %w", folder, err)
	}
	return r.readStream("<kustomize "+folder+">", bytes.NewReader(text), false)
}

// guardedDisk keeps alias bombs from kustomize, which expands them without bound.
type guardedDisk struct {
	filesys.FileSystem
	// refusal is kept because kustomize buries it among its other attempts to load the file.
	refusal error
}

func (d *guardedDisk) ReadFile(path string) ([]byte, error) {
	data, err := d.FileSystem.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// A file that does not parse may be the input of a generator.
	documents, _ := parse(path, data)
	sizes := map[*yaml.Node]int{}
	for _, document := range documents {
		if expandedSize(document.Node, sizes) > maxAliasBytes+nodeBytes*len(data) {
			d.refusal = aliasError(Position{File: path, Line: document.Line})
			return nil, d.refusal
		}
	}
	return data, nil
}

// expandedSize measures a document with its aliases written out, without writing them out.
func expandedSize(node *yaml.Node, sizes map[*yaml.Node]int) int {
	const endless = 1 << 29
	node = resolved(node)
	if size, known := sizes[node]; known {
		return size
	}
	// An anchor that contains itself finds this size when it comes back to the node.
	sizes[node] = endless
	size := nodeBytes + len(node.Value)
	for _, item := range node.Content {
		size = min(size+expandedSize(item, sizes), endless)
	}
	sizes[node] = size
	return size
}
