package main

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

const (
	module, server  = "github.com/flotilla-dev/flotilla", "flotilla-apiserver"
	authoritiesPath = "etc/ssl/certs/ca-certificates.crt"
	// user is the one that the chart and the agent's manifests run as.
	user = "65532:65532"
)

type file struct {
	path string
	mode int64
	data []byte
}

// platform is the whole file system of the image for one architecture.
type platform struct {
	architecture string
	files        []file
}

// assemble stores an index with an image for each platform, and tags it. It records no time, so the same files give the same digest.
func assemble(ctx context.Context, store oras.Target, version string, platforms []platform) (ocispec.Descriptor, error) {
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
			Platform: ocispec.Platform{OS: "linux", Architecture: p.architecture}, RootFS: ocispec.RootFS{Type: "layers"},
			Config: ocispec.ImageConfig{User: user, Entrypoint: []string{"/" + server}, Labels: map[string]string{ocispec.AnnotationVersion: version}},
		}
		layer, unpacked, err := pack(p.files)
		failure, image.RootFS.DiffIDs = errors.Join(failure, err), []digest.Digest{unpacked}
		manifest := addJSON(ocispec.MediaTypeImageManifest, ocispec.Manifest{
			Versioned: schema, MediaType: ocispec.MediaTypeImageManifest,
			Config: addJSON(ocispec.MediaTypeImageConfig, image), Layers: []ocispec.Descriptor{add(ocispec.MediaTypeImageLayerGzip, layer)},
		})
		manifest.Platform = &image.Platform
		index.Manifests = append(index.Manifests, manifest)
	}
	top := addJSON(ocispec.MediaTypeImageIndex, index)
	return top, errors.Join(failure, store.Tag(ctx, top, version))
}

// pack returns a layer, and the digest of it unpacked.
func pack(files []file) (_ []byte, _ digest.Digest, err error) {
	var layer bytes.Buffer
	compressed, unpacked := gzip.NewWriter(&layer), digest.Canonical.Digester()
	archive := tar.NewWriter(io.MultiWriter(compressed, unpacked.Hash()))
	for _, f := range files {
		folders := strings.Split(f.path, "/")
		for i := 1; i < len(folders); i++ {
			err = errors.Join(err, archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: path.Join(folders[:i]...) + "/", Mode: 0o755}))
		}
		err = errors.Join(err, archive.WriteHeader(&tar.Header{Name: f.path, Mode: f.mode, Size: int64(len(f.data))}))
		_, unwritten := archive.Write(f.data)
		err = errors.Join(err, unwritten)
	}
	err = errors.Join(err, archive.Close(), compressed.Close())
	return layer.Bytes(), unpacked.Digest(), err
}
