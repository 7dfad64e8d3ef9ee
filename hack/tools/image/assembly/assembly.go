// Package assembly makes OCI images out of files, with no container engine.
package assembly

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
)

// File is one file of an image.
type File struct {
	Path string
	Mode int64
	Data []byte
	// Link, if set, makes it a symbolic link to that path.
	Link string
}

// Platform is the whole file system of an image for one architecture.
type Platform struct {
	Architecture string
	Files        []File
}

// Assemble stores an index with an image for each platform, and tags it. It records no time, so the same files give
// the same digest.
func Assemble(
	ctx context.Context, store oras.Target, tag string, config ocispec.ImageConfig, platforms []Platform,
) (ocispec.Descriptor, error) {
	var failure error
	add := func(mediaType string, data []byte) ocispec.Descriptor {
		descriptor := content.NewDescriptorFromBytes(mediaType, data)
		if err := store.Push(ctx, descriptor, bytes.NewReader(data)); !errors.Is(err, errdef.ErrAlreadyExists) {
			failure = errors.Join(failure, err)
		}
		return descriptor
	}
	addJSON := func(mediaType string, value any) ocispec.Descriptor {
		data, err := json.Marshal(value)
		failure = errors.Join(failure, err)
		return add(mediaType, data)
	}
	schema := specs.Versioned{SchemaVersion: 2}
	index := ocispec.Index{Versioned: schema, MediaType: ocispec.MediaTypeImageIndex}
	for _, p := range platforms {
		image := ocispec.Image{
			Platform: ocispec.Platform{OS: "linux", Architecture: p.Architecture}, RootFS: ocispec.RootFS{Type: "layers"},
			Config: config,
		}
		layer, unpacked, err := pack(p.Files)
		failure, image.RootFS.DiffIDs = errors.Join(failure, err), []digest.Digest{unpacked}
		manifest := addJSON(ocispec.MediaTypeImageManifest, ocispec.Manifest{
			Versioned: schema, MediaType: ocispec.MediaTypeImageManifest,
			Config: addJSON(ocispec.MediaTypeImageConfig, image), Layers: []ocispec.Descriptor{add(ocispec.MediaTypeImageLayerGzip, layer)},
		})
		manifest.Platform = &image.Platform
		index.Manifests = append(index.Manifests, manifest)
	}
	top := addJSON(ocispec.MediaTypeImageIndex, index)
	return top, errors.Join(failure, store.Tag(ctx, top, tag))
}

// pack returns a layer, and the digest of it unpacked.
func pack(files []File) (_ []byte, _ digest.Digest, err error) {
	var layer bytes.Buffer
	compressed, unpacked := gzip.NewWriter(&layer), digest.Canonical.Digester()
	archive := tar.NewWriter(io.MultiWriter(compressed, unpacked.Hash()))
	for _, f := range files {
		folders := strings.Split(f.Path, "/")
		for i := 1; i < len(folders); i++ {
			err = errors.Join(err, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path.Join(folders[:i]...) + "/", Mode: 0o755}))
		}
		header := &tar.Header{Name: f.Path, Mode: f.Mode, Size: int64(len(f.Data))}
		if f.Link != "" {
			header.Typeflag, header.Linkname = tar.TypeSymlink, f.Link
		}
		err = errors.Join(err, archive.WriteHeader(header))
		_, unwritten := archive.Write(f.Data)
		err = errors.Join(err, unwritten)
	}
	err = errors.Join(err, archive.Close(), compressed.Close())
	return layer.Bytes(), unpacked.Digest(), err
}
