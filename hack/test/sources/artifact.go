package sources

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
)

// RegistrySecret returns the data of a Secret for an Integration that reads from a registry.
func RegistrySecret(registry *fleet.Registry) (map[string][]byte, error) {
	ca, err := os.ReadFile(registry.CAFile)
	return map[string][]byte{
		"username": []byte(registry.Username), "password": []byte(registry.Password), "ca.crt": ca,
	}, err
}

// PushArtifact pushes plain files under a name such as shop/web and a tag, with the media types and annotations of
// `flux push artifact`. Its revision is the tag. It returns the digest of the manifest.
func PushArtifact(ctx context.Context, registry *fleet.Registry, name, tag string, files Files) (string, error) {
	repository, err := openRepository(registry, name)
	if err != nil {
		return "", err
	}
	archive := charttest.Pack(charttest.Files(files))
	layer, err := oras.PushBytes(ctx, repository, "application/vnd.cncf.flux.content.v1.tar+gzip", archive)
	if err != nil {
		return "", err
	}
	config, err := oras.PushBytes(ctx, repository, "application/vnd.cncf.flux.config.v1+json", []byte("{}"))
	if err != nil {
		return "", err
	}
	manifest, err := oras.PackManifest(ctx, repository, oras.PackManifestVersion1_0, "", oras.PackManifestOptions{
		ConfigDescriptor: &config,
		Layers:           []ocispec.Descriptor{layer},
		ManifestAnnotations: map[string]string{
			ocispec.AnnotationCreated:  time.Now().UTC().Format(time.RFC3339),
			ocispec.AnnotationRevision: tag,
		},
	})
	if err != nil {
		return "", err
	}
	return string(manifest.Digest), repository.Tag(ctx, manifest, tag)
}

func openRepository(registry *fleet.Registry, name string) (*remote.Repository, error) {
	ca, err := os.ReadFile(registry.CAFile)
	if err != nil {
		return nil, err
	}
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(ca)
	repository, err := remote.NewRepository(registry.Address + "/" + name)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: authorities}, DisableKeepAlives: true}
	credential := auth.Credential{Username: registry.Username, Password: registry.Password}
	repository.Client = &auth.Client{
		Client:     &http.Client{Transport: transport},
		Cache:      auth.NewCache(),
		Credential: auth.StaticCredential(registry.Address, credential),
	}
	return repository, nil
}
