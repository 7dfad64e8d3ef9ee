package source

import (
	"errors"
	"os"
	"path/filepath"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/files"
)

// Chart returns the archive of a chart that is a folder, or is packed already.
func Chart(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	packed, err := archiveAt(path, info)
	if err != nil {
		return nil, files.Position{File: path}.Errorf("%w", err)
	}
	if err := chart.CheckArchive(packed, nil); err != nil {
		return nil, files.Position{File: path}.Errorf("%w", err)
	}
	return packed, nil
}

// archiveAt packs a folder, or reads a file.
func archiveAt(path string, info os.FileInfo) ([]byte, error) {
	if info.IsDir() {
		return pack(path)
	}
	if info.Size() > chart.MaxPacked {
		return nil, chart.ErrTooLarge
	}
	return os.ReadFile(path)
}

func pack(folder string) ([]byte, error) {
	if _, err := os.Stat(filepath.Join(folder, "Chart.yaml")); errors.Is(err, os.ErrNotExist) {
		return nil, errors.New("has no Chart.yaml")
	}
	loaded, err := loader.LoadDir(folder)
	if err != nil {
		return nil, err
	}
	return files.Pack(loaded)
}
