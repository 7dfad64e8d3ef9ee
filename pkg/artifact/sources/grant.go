package sources

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Directory reads what decides whether a Bundle may reach a repository, and how.
type Directory interface {
	integrations(ctx context.Context) ([]v1alpha1.Integration, error)
	namespace(ctx context.Context, name string) (*corev1.Namespace, error)
	secret(ctx context.Context, name string) (*corev1.Secret, error)
}

// Live is a Directory that makes requests.
type Live struct {
	Integrations federation.IntegrationInterface
	Host         corev1client.CoreV1Interface
	// Namespace is the server's own, which has the Secrets.
	Namespace string
}

func (l Live) integrations(ctx context.Context) ([]v1alpha1.Integration, error) {
	list, err := l.Integrations.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (l Live) namespace(ctx context.Context, name string) (*corev1.Namespace, error) {
	return l.Host.Namespaces().Get(ctx, name, metav1.GetOptions{})
}

func (l Live) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	return l.Host.Secrets(l.Namespace).Get(ctx, name, metav1.GetOptions{})
}

// Cached is a Directory that reads the controller's caches.
type Cached struct{ *call.Directory }

func (c Cached) integrations(context.Context) ([]v1alpha1.Integration, error) {
	cached, err := c.Integrations.List(labels.Everything())
	all := make([]v1alpha1.Integration, len(cached))
	for n, i := range cached {
		all[n] = *i
	}
	return all, err
}

func (c Cached) namespace(_ context.Context, name string) (*corev1.Namespace, error) {
	return c.Namespaces.Get(name)
}

func (c Cached) secret(_ context.Context, name string) (*corev1.Secret, error) {
	return c.Secrets.Get(name)
}

// Grant is a Bundle's right to read one repository.
type Grant struct {
	integration.Access
	// Key is the same for two grants only if they have the same repository, Integration and credentials.
	// Whatever is fetched may be shared only under the same key.
	Key [sha256.Size]byte
	// Forge is where the Integration has commits marked, or empty.
	Forge v1alpha1.Forge
}

// Authorize returns the grant for the Bundles of a namespace or, with none, for ClusterBundles.
func Authorize(ctx context.Context, directory Directory, namespace, address string) (Grant, error) {
	return authorize(ctx, directory, namespace, address, integration.ForSource)
}

// AuthorizeEntry is Authorize for the repository of an image or a chart.
func AuthorizeEntry(ctx context.Context, directory Directory, namespace string, entry artifact.Entry) (Grant, error) {
	if entry.Kind == v1alpha1.ArtifactChart {
		return authorize(ctx, directory, namespace, entry.URL, integration.ForRepository)
	}
	return Authorize(ctx, directory, namespace, entry.URL)
}

// matcher finds the Integration for one sort of repository.
type matcher func([]v1alpha1.Integration, *url.URL, integration.User) (*v1alpha1.Integration, error)

func authorize(ctx context.Context, directory Directory, namespace, address string, match matcher) (Grant, error) {
	repository, err := integration.ParseSource(address)
	if err != nil {
		return Grant{}, fmt.Errorf("the url %w", err)
	}
	user := integration.User{Namespace: namespace}
	if namespace != "" {
		found, err := directory.namespace(ctx, namespace)
		if err != nil {
			return Grant{}, fmt.Errorf("reading the Bundle's namespace: %w", err)
		}
		user.Labels = found.Labels
	}
	all, err := directory.integrations(ctx)
	if err != nil {
		return Grant{}, fmt.Errorf("listing Integrations: %w", err)
	}
	through, err := match(all, repository, user)
	if err != nil {
		return Grant{}, err
	}
	grant := Grant{Access: integration.Access{URL: repository, Reach: integration.ReachOf(repository, through, all)}}
	if through != nil {
		grant.Through = through.Name
		grant.Forge = through.Spec.CommitStatus
		// An Integration that covers an http:// URL has that scheme itself.
		grant.PlainHTTP = through.Spec.PlainHTTP || repository.Scheme == "http"
	}
	if through != nil && through.Spec.SecretRef != nil {
		secret, err := directory.secret(ctx, through.Spec.SecretRef.Name)
		if err != nil {
			return Grant{}, grant.SecretError(err)
		}
		grant.Secret = secret.Data
	}
	credentials, _ := json.Marshal(grant.Secret) // Bytes always encode.
	identity := fmt.Appendf(nil, "%q %q %t %s", repository, grant.Through, grant.PlainHTTP, credentials)
	grant.Key = sha256.Sum256(identity)
	return grant, nil
}
