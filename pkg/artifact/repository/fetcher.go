// Package repository fetches the archives of charts from OCI registries and from folders with an index.yaml.
package repository

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Fetcher fetches archives through the hub's Integrations.
type Fetcher struct {
	integrations federation.IntegrationInterface
	host         corev1client.CoreV1Interface
	namespace    string
	// unattended is true for the controller, which tries again by itself, and false for a preview.
	unattended bool

	clock   clock.WithDelayedExecution
	turns   *turns
	backoff *backoff
}

// NewFetcher returns a fetcher for a server that has its Secrets in a namespace of the host. One that is unattended
// backs off after a failure, and says in the status of an Integration how its use went. Any other writes nothing.
func NewFetcher(
	integrations federation.IntegrationInterface, host corev1client.CoreV1Interface, namespace string, unattended bool,
) *Fetcher {
	return &Fetcher{
		integrations: integrations,
		host:         host,
		namespace:    namespace,
		unattended:   unattended,
		clock:        clock.RealClock{},
		turns:        newTurns(),
		backoff:      newBackoff(),
	}
}

// contentError is a fault of what was asked for or of what was served, in a repository that works.
type contentError struct{ error }

func wrongContent(format string, arguments ...any) error {
	return contentError{fmt.Errorf(format, arguments...)}
}

// Fetch returns a sound archive, for a Bundle that may use its repository.
func (f *Fetcher) Fetch(ctx context.Context, owner manifest.Owner, source artifact.Source) ([]byte, error) {
	repository, err := integration.ParseRepository(source.Repository)
	if err != nil {
		return nil, fmt.Errorf("the repository %w", err)
	}
	place := place{share: owner.Share(), server: integration.Authority(repository)}
	leave, err := f.turns.enterNamespace(ctx, place)
	if err != nil {
		return nil, err
	}
	defer leave()
	all, through, err := f.findIntegration(ctx, owner, repository)
	if err != nil {
		return nil, err
	}
	c := &download{
		source:     source,
		repository: repository,
		reach:      integration.ReachOf(repository, through, all),
		turns:      f.turns,
		place:      place,
	}
	secretVersion, err := f.readCredentials(ctx, c, through)
	if err != nil {
		f.report(ctx, through, err)
		return nil, err
	}
	// The server's turn comes only now, so that a Bundle that may not use the server cannot hold up those that may.
	leaveServer, err := f.turns.enterServer(ctx, place)
	if err != nil {
		return nil, err
	}
	defer leaveServer()
	attempt := attempt{namespace: owner.Namespace, source: source, settings: settingsOf(all, secretVersion)}
	if err := f.backoff.check(attempt, f.clock.Now()); err != nil {
		return nil, err
	}

	c.client = integration.NewClient(c.reach, c.credentials)
	flow := &flow{
		next:       c.client.Transport,
		clock:      f.clock,
		enterLarge: func(ctx context.Context) (func(), error) { return f.turns.enterLarge(ctx, place) },
	}
	defer flow.end()
	c.client.Transport = flow
	archive, err := c.fetch(ctx)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	err = f.remember(attempt, err, flow.retryAfter)
	f.report(ctx, through, err)
	return archive, err
}

// remember notes how an attempt went, and returns its error as it is to be shown.
func (f *Fetcher) remember(a attempt, err error, retryAfter time.Duration) error {
	if err == nil {
		f.backoff.succeeded(a)
		return nil
	}
	if f.unattended {
		f.backoff.failed(a, err, f.clock.Now())
	}
	if retryAfter > 0 {
		return f.backoff.askedToWait(a, err, retryAfter, f.clock.Now())
	}
	return err
}

// findIntegration returns all Integrations, and the one through which a Bundle reaches a repository, if it needs one.
func (f *Fetcher) findIntegration(
	ctx context.Context, owner manifest.Owner, repository *url.URL,
) ([]v1alpha1.Integration, *v1alpha1.Integration, error) {
	user := integration.User{Namespace: owner.Namespace}
	if owner.Namespaced() {
		namespace, err := f.host.Namespaces().Get(ctx, owner.Namespace, metav1.GetOptions{})
		if err != nil {
			return nil, nil, fmt.Errorf("reading the Bundle's namespace: %w", err)
		}
		user.Labels = namespace.Labels
	}
	all, err := f.integrations.List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, nil, fmt.Errorf("listing Integrations: %w", err)
	}
	through, err := integration.ForRepository(all.Items, repository, user)
	return all.Items, through, err
}

// readCredentials gives a download what its Integration, which may be nil, and that one's Secret say.
func (f *Fetcher) readCredentials(
	ctx context.Context, c *download, through *v1alpha1.Integration,
) (secretVersion string, _ error) {
	if through == nil {
		return "", nil
	}
	c.through = through.Name
	c.plainHTTP = through.Spec.PlainHTTP
	if through.Spec.SecretRef == nil {
		return "", nil
	}
	secret, err := f.host.Secrets(f.namespace).Get(ctx, through.Spec.SecretRef.Name, metav1.GetOptions{})
	if err != nil {
		return "", fmt.Errorf("the Secret of Integration %s: %w", through.Name, err)
	}
	c.credentials, err = integration.ParseCredentials(secret.Data, c.repository.Host)
	if err != nil {
		return "", fmt.Errorf("the Secret of Integration %s: %w", through.Name, err)
	}
	return secret.ResourceVersion, nil
}

// report says in the status of an Integration how its use went. Wrong content is no fault of the Integration.
func (f *Fetcher) report(ctx context.Context, through *v1alpha1.Integration, failure error) {
	if through == nil || !f.unattended {
		return
	}
	if _, works := errors.AsType[contentError](failure); works {
		failure = nil
	}
	call.Report(ctx, f.integrations, through, failure)
}
