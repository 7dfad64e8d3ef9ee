package repository

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

const maxManifestBytes = 1 << 20

// chartLayers are the media types of a chart's layer: today's, and the one that early versions of Helm pushed.
var chartLayers = []string{"application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"}

func (c *download) fromRegistry(ctx context.Context, at *url.URL, version string) ([]byte, error) {
	repository, err := remote.NewRepository(at.Host + "/" + strings.TrimPrefix(at.Path, "/"))
	if err != nil {
		return nil, contentError{err}
	}
	repository.PlainHTTP = c.plainHTTP
	repository.Client = c.registryClient()
	// A tag cannot hold a plus.
	archive, err := pull(ctx, repository, strings.ReplaceAll(version, "+", "_"))
	answer, answered := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case errors.Is(err, errdef.ErrNotFound):
		return nil, wrongContent("the registry has no such chart, or not in that version")
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return nil, c.refusal(http.StatusUnauthorized, "the chart")
	case answered:
		return nil, c.refusal(answer.StatusCode, "the chart")
	}
	return archive, err
}

// registryClient returns a client that signs in when it is asked to, and again when its token has expired.
func (c *download) registryClient() *auth.Client {
	return &auth.Client{
		Client:     c.client,
		Cache:      auth.NewCache(),
		Credential: c.registryCredential,
		// The client checks every address itself.
		// The library's own check would wait for a DNS server that may be absent.
		BlockedRealmPrefixes: []netip.Prefix{},
	}
}

// registryCredential returns what a registry is signed in to with. One that is not trusted is pulled from anonymously.
func (c *download) registryCredential(_ context.Context, host string) (auth.Credential, error) {
	registry := &url.URL{Scheme: "https", Host: host}
	if c.plainHTTP {
		registry.Scheme = "http"
	}
	if !c.reach.Trusts(registry) {
		return auth.EmptyCredential, nil
	}
	return auth.Credential{
		Username:     c.credentials.Username,
		Password:     c.credentials.Password,
		AccessToken:  c.credentials.Token,
		RefreshToken: c.credentials.IdentityToken,
	}, nil
}

// pull reads the manifest under a tag, and then the chart's layer that it names.
func pull(ctx context.Context, repository *remote.Repository, tag string) ([]byte, error) {
	_, body, err := repository.FetchReference(ctx, tag)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	tooLarge := fmt.Errorf("its manifest is larger than %d MiB", maxManifestBytes>>20)
	text, err := readAtMost(body, maxManifestBytes, tooLarge)
	if err != nil {
		return nil, err
	}
	layer, err := chartLayerOf(text)
	if err != nil {
		return nil, err
	}
	blob, err := repository.Blobs().Fetch(ctx, layer)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	archive, err := readAtMost(blob, chart.MaxPacked, chart.ErrTooLarge)
	if err != nil {
		return nil, err
	}
	if chart.Digest(archive) != string(layer.Digest) {
		return nil, errors.New("the registry served another archive than its manifest names")
	}
	return archive, nil
}

// chartLayerOf returns the layer of a manifest that holds the chart, if that is one that may be fetched.
func chartLayerOf(text []byte) (ocispec.Descriptor, error) {
	var manifest ocispec.Manifest
	_ = json.Unmarshal(text, &manifest) // What is no manifest has no layers.
	i := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool {
		return slices.Contains(chartLayers, layer.MediaType)
	})
	if i < 0 {
		return ocispec.Descriptor{}, wrongContent("what the registry has under that name is not a Helm chart")
	}
	layer := manifest.Layers[i]
	if layer.Size > chart.MaxPacked {
		return ocispec.Descriptor{}, contentError{chart.ErrTooLarge}
	}
	if !chart.IsDigest(string(layer.Digest)) {
		return ocispec.Descriptor{}, wrongContent("its manifest has no SHA-256 of the archive")
	}
	return layer, nil
}
