package repository

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"path"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
)

// A tar header has a checksum, so the fuzzer changes the entries, and not the bytes.
func FuzzALayerHasEachFileWhereTarPutsItOrIsRefused(f *testing.F) {
	f.Add("./deploy/", byte(tar.TypeDir), "deploy/a.yaml", byte(tar.TypeReg), "text")
	f.Add("link", byte(tar.TypeSymlink), "link/../../a", byte(tar.TypeReg), "..")
	f.Add(".", byte(tar.TypeReg), "a", byte(tar.TypeReg), "text")
	limits := checkout.DefaultLimits()
	limits.Entries, limits.Depth = 6, 4
	f.Fuzz(func(t *testing.T, first string, firstType byte, second string, secondType byte, text string) {
		var plain, packed bytes.Buffer
		writer := tar.NewWriter(&plain)
		for _, header := range []*tar.Header{{Name: first, Typeflag: firstType}, {Name: second, Typeflag: secondType}} {
			header.Linkname = text
			header.Size = int64(len(text))
			if writer.WriteHeader(header) != nil {
				t.Skip()
			}
			_, _ = io.WriteString(writer, text) // Most types of entries take no content.
		}
		_ = writer.Close() // A buffer takes all that it is given.
		zipped, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression)
		_, _ = zipped.Write(plain.Bytes())
		_ = zipped.Close()

		top, err := unpackArchive(&packed, limits)
		if err != nil {
			return
		}
		if totals := top.Totals(); totals.Entries > limits.Entries || totals.Depth > limits.Depth {
			t.Fatalf("it has %+v", totals)
		}
		judge := tar.NewReader(&plain)
		for header, err := judge.Next(); err == nil; header, err = judge.Next() {
			if header.Typeflag != tar.TypeReg {
				continue
			}
			name := path.Clean(header.Name)
			node := top.Find(name)
			if !fs.ValidPath(name) || node == nil || node.Kind != tree.File {
				t.Fatalf("the file %q became %+v", header.Name, node)
			}
			if got, err := node.Content.Bytes(); err != nil || string(got) != text {
				t.Fatalf("the file %q has %q, %v", header.Name, got, err)
			}
		}
	})
}
