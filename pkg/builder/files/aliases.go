package files

import "go.yaml.in/yaml/v3"

// CheckAliases refuses a file whose aliases stand for too much. It is for a library that expands them without bound.
// A file that does not parse passes, because it may not be meant as YAML.
func CheckAliases(file string, data []byte) error {
	documents, _ := Parse(file, data)
	sizes := map[*yaml.Node]int{}
	for _, document := range documents {
		if expandedSize(document.Node, sizes) > maxAliasBytes+nodeBytes*len(data) {
			return aliasError(Position{File: file, Line: document.Line})
		}
	}
	return nil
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
