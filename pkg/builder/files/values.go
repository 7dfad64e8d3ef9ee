package files

import (
	"bytes"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
)

// Values reads a file of values with Helm's parser, so that each word has the meaning that Helm gives it.
// This package's own parser only finds mistakes, with their lines.
func Values(file string, data []byte) (map[string]any, error) {
	documents, err := Parse(file, data)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		if document.Kind != yaml.MappingNode {
			return nil, Position{File: file, Line: document.Line}.Errorf("values must be a map of keys")
		}
	}
	text, _ := DecodeText(file, data) // This cannot fail, because Parse has decoded the same data.
	values, err := loader.LoadValues(bytes.NewReader(text))
	if err != nil {
		return nil, Position{File: file}.Errorf("%w", err)
	}
	return values, nil
}
