package repository

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/tree"
)

// fluxLayer is the media type of the layer that Flux pushes.
const fluxLayer = "application/vnd.cncf.flux.content.v1.tar+gzip"

// folderLayerOf returns the layer that holds the files: that of Flux, or else the only one that is a gzipped tar file.
func folderLayerOf(manifest ocispec.Manifest) (ocispec.Descriptor, error) {
	var ofFlux, archives []ocispec.Descriptor
	for _, layer := range manifest.Layers {
		if layer.MediaType == fluxLayer {
			ofFlux = append(ofFlux, layer)
		}
		if strings.HasSuffix(layer.MediaType, "tar+gzip") || strings.HasSuffix(layer.MediaType, "tar.gzip") {
			archives = append(archives, layer)
		}
	}
	if len(ofFlux) > 0 {
		archives = ofFlux
	}
	if len(archives) != 1 {
		return ocispec.Descriptor{}, checkout.Faultf(
			"the artifact must have one layer that is a gzipped tar file, as `flux push artifact` makes, and has %d",
			len(archives))
	}
	if !chart.IsDigest(string(archives[0].Digest)) || archives[0].Size < 0 {
		return ocispec.Descriptor{}, checkout.Faultf("its manifest has no SHA-256 and size of the layer")
	}
	return archives[0], nil
}

// unpackLayer reads a layer as it arrives, and returns its files only if it has its digest.
func unpackLayer(blob io.Reader, layer ocispec.Descriptor, limits checkout.Limits) (*tree.Node, error) {
	verified := content.NewVerifyReader(blob, layer)
	top, err := unpackArchive(verified, limits)
	if err == nil {
		err = verified.Verify()
	}
	if _, isFault := errors.AsType[*checkout.Fault](err); isFault {
		return nil, err
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		return nil, checkout.Faultf("the layer is cut short")
	case errors.Is(err, content.ErrMismatchedDigest):
		return nil, checkout.Faultf("the registry served another layer than its manifest names")
	case err != nil:
		return nil, checkout.Faultf("the layer cannot be read: %w", err)
	}
	return top, nil
}

// unpacking is a tar file that is being read.
type unpacking struct {
	limits checkout.Limits
	draft  tree.Draft
	// headers counts the entries of the archive, which may name one folder many times.
	headers          int
	declared, memory int64
}

func unpackArchive(packed io.Reader, limits checkout.Limits) (*tree.Node, error) {
	unzipped, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	limited := &io.LimitedReader{R: unzipped, N: limits.Unpacked + 1}
	u := &unpacking{limits: limits}
	err = u.readAll(tar.NewReader(limited))
	if err == nil {
		// Only the end of the stream has the checksum.
		_, err = io.Copy(io.Discard, limited)
	}
	if err := cmp.Or(limits.CheckUnpacked(limits.Unpacked+1-limited.N), err); err != nil {
		return nil, err
	}
	top, err := u.draft.Tree()
	if err != nil {
		return nil, &checkout.Fault{Err: err}
	}
	return top, limits.Check(top.Totals())
}

func (u *unpacking) readAll(archive *tar.Reader) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = u.add(header, archive)
		}
		if err != nil {
			return err
		}
	}
}

func (u *unpacking) add(header *tar.Header, data io.Reader) error {
	u.headers++
	// A sparse file is larger than what stands in the archive, so its size counts as it is declared.
	u.declared += min(header.Size, u.limits.Unpacked+1)
	u.memory += int64(len(header.Name))
	name := path.Clean(header.Name)
	depth := 1 + strings.Count(name, "/")
	totals := tree.Totals{Entries: max(u.headers-1, u.draft.Len()), Depth: depth, Memory: u.memory}
	if err := cmp.Or(u.limits.CheckUnpacked(u.declared), u.limits.Check(totals)); err != nil {
		return err
	}
	if header.Typeflag == tar.TypeXGlobalHeader {
		// `git archive` writes its commit there.
		return nil
	}
	if !fs.ValidPath(name) {
		return checkout.Faultf("the layer has the path %.200q, which leads outside it", header.Name)
	}
	if name == "." && header.Typeflag != tar.TypeDir {
		return checkout.Faultf("the layer has a file with no name")
	}
	node, err := u.nodeOf(header, data)
	if err != nil {
		return err
	}
	u.memory += int64(len(node.Content.Packed))
	if err := u.draft.Add(name, node); err != nil {
		return &checkout.Fault{Err: err}
	}
	return nil
}

func (u *unpacking) nodeOf(header *tar.Header, data io.Reader) (*tree.Node, error) {
	switch {
	case header.Typeflag == tar.TypeDir:
		return &tree.Node{Kind: tree.Folder}, nil
	case header.Typeflag == tar.TypeSymlink:
		return tree.NewFile(tree.Link, []byte(header.Linkname)), nil
	case header.Typeflag != tar.TypeReg:
		return nil, checkout.Faultf("%.200q in the layer is neither a file, a folder nor a symbolic link", header.Name)
	case header.Size > u.limits.File:
		return &tree.Node{Kind: tree.Oversized}, nil
	}
	text := make([]byte, header.Size)
	if _, err := io.ReadFull(data, text); err != nil {
		return nil, err
	}
	return tree.NewFile(tree.File, text), nil
}
