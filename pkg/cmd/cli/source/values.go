package source

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// ValueOptions say where the values of a chart come from, as Helm's flags of the same names do.
type ValueOptions struct {
	Files, Set, SetString []string
}

// Given reports whether any values are given.
func (o ValueOptions) Given() bool { return len(o.Files)+len(o.Set)+len(o.SetString) > 0 }

// Values merges the files in their order, and then the single values. The file - is stdin.
func Values(options ValueOptions, stdin io.Reader) (map[string]any, error) {
	values := map[string]any{}
	for _, path := range options.Files {
		more, err := readValues(path, stdin)
		if err != nil {
			return nil, err
		}
		chart.Merge(values, more)
	}
	for _, text := range options.Set {
		if err := strvals.ParseInto(text, values); err != nil {
			return nil, fmt.Errorf("--set: %w", err)
		}
	}
	for _, text := range options.SetString {
		if err := strvals.ParseIntoString(text, values); err != nil {
			return nil, fmt.Errorf("--set-string: %w", err)
		}
	}
	return values, nil
}

// readValues reads a file of values with Helm's parser, so that each word has the meaning that Helm gives it.
// This package's own parser only finds mistakes, with their lines.
func readValues(path string, stream io.Reader) (map[string]any, error) {
	name := displayName(path)
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		stream = file
	}
	data, err := readAll(name, stream)
	if err != nil {
		return nil, err
	}
	documents, err := parse(name, data)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(data)) == 0 && !isPlainFile(path) {
		// A pipe is empty when the program before it has failed, and the chart's defaults must not roll out then.
		return nil, Position{File: name}.errorf("has no values; if you mean none, give {}")
	}
	for _, document := range documents {
		if document.Kind != yaml.MappingNode {
			return nil, Position{File: name, Line: document.Line}.errorf("values must be a map of keys")
		}
	}
	text, _ := decodeText(name, data) // This cannot fail, because parse has decoded the same data.
	values, err := loader.LoadValues(bytes.NewReader(text))
	if err != nil {
		return nil, Position{File: name}.errorf("%w", err)
	}
	return values, nil
}

func isPlainFile(path string) bool {
	info, err := os.Stat(path)
	return path != "-" && err == nil && info.Mode().IsRegular()
}
