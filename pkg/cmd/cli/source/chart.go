package source

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// Chart returns the archive of a chart that is a folder, or is packed already.
func Chart(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	packed, err := archiveAt(path, info)
	if err != nil {
		return nil, Position{File: path}.errorf("%w", err)
	}
	if err := chart.CheckArchive(packed, nil); err != nil {
		return nil, Position{File: path}.errorf("%w", err)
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

// pack gives the same bytes for the same files, whenever and wherever they were saved,
// so that applying them again changes nothing.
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
		header := &tar.Header{Name: loaded.Name() + "/" + file.Name, Mode: 0o644, Size: int64(len(file.Data))}
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := writer.Write(file.Data); err != nil {
			return nil, err
		}
	}
	tarErr := writer.Close()
	gzipErr := zipped.Close()
	return packed.Bytes(), errors.Join(tarErr, gzipErr)
}
