// Package charttest makes the archives of small charts for tests.
package charttest

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"maps"
	"slices"
)

// Files are the contents of files, by their paths.
type Files map[string]string

// Pack returns an archive of exactly these files.
func Pack(files Files) []byte {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	writer := tar.NewWriter(zipped)
	// A buffer takes all that it is given.
	for _, name := range slices.Sorted(maps.Keys(files)) {
		_ = writer.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(files[name]))})
		_, _ = writer.Write([]byte(files[name]))
	}
	_ = writer.Close()
	_ = zipped.Close()
	return packed.Bytes()
}

// With returns the archive of a chart called app that has some files. It gets a Chart.yaml unless one is among them.
func With(files Files) []byte {
	all := Files{"app/Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0}"}
	for name, text := range files {
		all["app/"+name] = text
	}
	return Pack(all)
}

// Of returns the archive of a chart called app whose only template is templates/all.yaml.
func Of(template string) []byte { return With(Files{"templates/all.yaml": template}) }
