package sources

import (
	"context"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// PushImage pushes an image with no files under a name such as shop/web and a tag. Images with different builds have
// different digests. It returns the digest of the manifest.
func PushImage(ctx context.Context, registry *fleet.Registry, name, tag, build string) (string, error) {
	content := layout{
		configType: ocispec.MediaTypeImageConfig, config: `{"architecture":"amd64","os":"linux"}`,
		layerType: ocispec.MediaTypeImageLayer, layer: []byte(build),
	}
	return push(ctx, registry, name, tag, content)
}

// PushChart pushes the archive of a chart with the media types of `helm push`.
func PushChart(ctx context.Context, registry *fleet.Registry, name, version string, archive []byte) error {
	content := layout{
		configType: "application/vnd.cncf.helm.config.v1+json", config: "{}",
		layerType: "application/vnd.cncf.helm.chart.content.v1.tar+gzip", layer: archive,
	}
	_, err := push(ctx, registry, name, version, content)
	return err
}

// layout is what a manifest with one layer refers to.
type layout struct {
	configType, config, layerType string
	layer                         []byte
}

func push(ctx context.Context, registry *fleet.Registry, name, tag string, content layout) (string, error) {
	repository, err := openRepository(registry, name)
	if err != nil {
		return "", err
	}
	layer, err := oras.PushBytes(ctx, repository, content.layerType, content.layer)
	if err != nil {
		return "", err
	}
	config, err := oras.PushBytes(ctx, repository, content.configType, []byte(content.config))
	if err != nil {
		return "", err
	}
	options := oras.PackManifestOptions{ConfigDescriptor: &config, Layers: []ocispec.Descriptor{layer}}
	manifest, err := oras.PackManifest(ctx, repository, oras.PackManifestVersion1_0, "", options)
	if err != nil {
		return "", err
	}
	return string(manifest.Digest), repository.Tag(ctx, manifest, tag)
}
