// Package fetchers has the fetcher of each kind of artifact.
package fetchers

import (
	"context"

	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/repository"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type byKind map[v1alpha1.ArtifactKind]artifact.Fetcher

// New returns a fetcher for all kinds, for a server that has its Secrets in a namespace of the host. One that is
// unattended backs off after a failure, and says in the status of an Integration how its use went.
func New(
	integrations federation.IntegrationInterface, host corev1client.CoreV1Interface, namespace string, unattended bool,
) artifact.Fetcher {
	return byKind{v1alpha1.ArtifactChart: repository.NewFetcher(integrations, host, namespace, unattended)}
}

func (k byKind) Fetch(ctx context.Context, owner manifest.Owner, source artifact.Source) ([]byte, error) {
	return k[source.Kind].Fetch(ctx, owner, source)
}
