package files

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
)

// Pack returns the archive of a chart. It gives the same bytes for the same files, whenever and wherever they
// were saved, so that applying them again changes nothing.
func Pack(loaded *helmchart.Chart) ([]byte, error) {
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
