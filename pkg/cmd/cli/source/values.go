package source

import (
	"bytes"
	"io"
	"os"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/files"
)

// Values merges some files in their order. The file - is stdin.
func Values(paths []string, stdin io.Reader) (map[string]any, error) {
	values := map[string]any{}
	for _, path := range paths {
		more, err := readValues(path, stdin)
		if err != nil {
			return nil, err
		}
		chart.Merge(values, more)
	}
	return values, nil
}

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
	data, err := files.ReadAll(name, stream)
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(data)) == 0 && !isPlainFile(path) {
		// A pipe is empty when the program before it has failed, and the chart's defaults must not roll out then.
		return nil, files.Position{File: name}.Errorf("has no values; if you mean none, give {}")
	}
	return files.Values(name, data)
}

func isPlainFile(path string) bool {
	info, err := os.Stat(path)
	return path != "-" && err == nil && info.Mode().IsRegular()
}
