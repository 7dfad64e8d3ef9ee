package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	yaml "go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// Chart returns the archive of a chart that is a folder, or is packed already.
func Chart(path string) (packed []byte, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		packed, err = pack(path)
	case info.Size() > chart.MaxPacked:
		err = chart.ErrTooLarge
	default:
		packed, err = os.ReadFile(path)
	}
	if err == nil {
		err = chart.CheckArchive(packed, nil)
	}
	if err != nil {
		return nil, Position{File: path}.errorf("%w", err)
	}
	return packed, nil
}

// pack gives the same bytes for the same files, whenever and wherever they were saved, so that applying them again changes nothing.
func pack(folder string) ([]byte, error) {
	if _, err := os.Stat(filepath.Join(folder, "Chart.yaml")); errors.Is(err, os.ErrNotExist) {
		return nil, errors.New("has no Chart.yaml")
	}
	loaded, err := loader.LoadDir(folder)
	if err != nil {
		return nil, err
	}
	var files []archive.BufferedFile
	for _, file := range loaded.Raw {
		// Helm would pack a chart's repository too, unless .helmignore says otherwise.
		if !strings.HasPrefix(file.Name, ".git/") {
			files = append(files, archive.BufferedFile{Name: file.Name, Data: file.Data})
		}
	}
	slices.SortFunc(files, func(a, b archive.BufferedFile) int { return strings.Compare(a.Name, b.Name) })
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	writer := tar.NewWriter(zipped)
	for _, file := range files {
		if err := writer.WriteHeader(&tar.Header{Name: loaded.Name() + "/" + file.Name, Mode: 0o644, Size: int64(len(file.Data))}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(file.Data); err != nil {
			return nil, err
		}
	}
	err = errors.Join(writer.Close(), zipped.Close())
	return packed.Bytes(), err
}

// ValueOptions say where the values of a chart come from, as Helm's flags of the same names do.
type ValueOptions struct {
	Files, Set, SetString []string
}

// Given reports whether any values are.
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

// readValues gives each word the meaning that Helm gives it. The other parser only finds mistakes, with their lines.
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
	text, _ := decodeText(name, data) // parse has done so.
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
