// Package repository fetches the archives of charts from OCI registries and from folders with an index.yaml.
package repository

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/flotilla-dev/flotilla/pkg/budget"
	"github.com/flotilla-dev/flotilla/pkg/chart"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	fetchTimeout = 2 * time.Minute
	// fetchShare is how many fetches the Bundles of a namespace, or one ClusterBundle, have under way.
	fetchShare, fetchTotal = 2, 8
)

// Fetcher fetches archives through the hub's Integrations.
type Fetcher struct {
	integrations federation.IntegrationInterface
	host         corev1client.CoreV1Interface
	namespace    string
	gate         *budget.Gate
	// reports is true if the status of an Integration is to tell of each use.
	reports bool
}

// NewFetcher returns a fetcher for a server that has its Secrets in a namespace of the host. Unless it reports, it writes nothing.
func NewFetcher(integrations federation.IntegrationInterface, host corev1client.CoreV1Interface, namespace string, reports bool) *Fetcher {
	return &Fetcher{integrations: integrations, host: host, namespace: namespace, gate: budget.NewGate(fetchShare, fetchTotal), reports: reports}
}

// contentError is a fault of what was asked for or of what was served, in a repository that works.
type contentError struct{ error }

func wrongContent(format string, arguments ...any) error {
	return contentError{fmt.Errorf(format, arguments...)}
}

// Fetch returns a sound archive, for a Bundle that may use its repository.
func (f *Fetcher) Fetch(ctx context.Context, owner manifest.Owner, source chart.Source) ([]byte, error) {
	repository, err := integration.ParseRepository(source.Repository)
	if err != nil {
		return nil, fmt.Errorf("the repository %w", err)
	}
	leave, err := f.gate.Enter(ctx, owner.Share(), 1)
	if err != nil {
		return nil, err
	}
	defer leave()
	user := integration.User{Namespace: owner.Namespace}
	if owner.Namespaced() {
		namespace, err := f.host.Namespaces().Get(ctx, owner.Namespace, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("reading the Bundle's namespace: %w", err)
		}
		user.Labels = namespace.Labels
	}
	all, err := f.integrations.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing Integrations: %w", err)
	}
	through, err := integration.ForRepository(all.Items, repository, user)
	if err != nil {
		return nil, err
	}
	c := &download{source: source, repository: repository}
	var archive []byte
	if err = f.connect(ctx, c, through, all.Items); err == nil {
		archive, err = c.fetch(ctx)
	}
	if through != nil && f.reports {
		failure := err
		if _, works := errors.AsType[contentError](err); works {
			failure = nil
		}
		call.Report(ctx, f.integrations, through, failure)
	}
	return archive, err
}

func (f *Fetcher) connect(ctx context.Context, c *download, through *v1alpha1.Integration, all []v1alpha1.Integration) error {
	if through != nil {
		c.through, c.plainHTTP = through.Name, through.Spec.PlainHTTP
	}
	if through != nil && through.Spec.SecretRef != nil {
		secret, err := f.host.Secrets(f.namespace).Get(ctx, through.Spec.SecretRef.Name, metav1.GetOptions{})
		if err == nil {
			c.credentials, err = integration.ParseCredentials(secret.Data, c.repository.Host)
		}
		if err != nil {
			return fmt.Errorf("the Secret of Integration %s: %w", through.Name, err)
		}
	}
	c.client = integration.NewClient(integration.ReachOf(c.repository, through, all), c.credentials)
	return nil
}

// download is one fetch.
type download struct {
	source     chart.Source
	repository *url.URL
	// through is the name of the Integration, if there is one.
	through     string
	plainHTTP   bool
	credentials integration.Credentials
	client      *http.Client
}

func (c *download) fetch(ctx context.Context) (archive []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	if c.repository.Scheme == integration.SchemeOCI {
		archive, err = c.fromRegistry(ctx, c.repository.JoinPath(c.source.Chart), c.source.Version)
	} else {
		archive, err = c.fromIndex(ctx)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		// The URL may be a signed one that a redirect gave.
		err = failure.Err
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil:
		return nil, fmt.Errorf("it was not fetched within %s", fetchTimeout)
	case err != nil:
		return nil, err
	case c.source.Digest != "" && chart.Digest(archive) != c.source.Digest:
		return nil, wrongContent("the archive has the digest %s, and the Bundle asks for %s", chart.Digest(archive), c.source.Digest)
	}
	if err := chart.CheckArchive(archive, nil); err != nil {
		return nil, contentError{err}
	}
	return archive, nil
}

// refusal explains an answer that is an error.
func (c *download) refusal(code int, what string) error {
	answer := fmt.Sprintf("%d %s", code, http.StatusText(code))
	switch {
	case code != http.StatusUnauthorized && code != http.StatusForbidden:
		return fmt.Errorf("the server answers %s for %s", answer, what)
	case c.credentials.Username+c.credentials.Token != "":
		return fmt.Errorf("the server answers %s to the credentials of Integration %s", answer, c.through)
	}
	return fmt.Errorf("the server answers %s; if it needs credentials, an Integration's secretRef gives them", answer)
}

// readAtMost reads a body, unless it is longer than a limit.
func readAtMost(body io.Reader, limit int64, tooLarge error) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(body, limit+1))
	switch {
	case int64(len(data)) > limit:
		return nil, contentError{tooLarge}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the server's answer is cut short")
	}
	return data, err
}
