// Package call makes the requests to Prometheus, Webhook and Slack Integrations. It also reports, in the status of
// any Integration, how its last use went.
package call

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	listers "github.com/flotilla-dev/flotilla/staging-apis/client/listers/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	timeout        = 10 * time.Second
	maxAnswerBytes = 1 << 20
)

// Directory has the hub's Integrations and what goes with them, from caches.
type Directory struct {
	API          federation.IntegrationInterface
	Integrations listers.IntegrationLister
	// Secrets are those of the server's own namespace.
	Secrets    corelisters.SecretNamespaceLister
	Namespaces corelisters.NamespaceLister
}

// Offers reports whether the Bundles of a namespace may use an Integration. The namespace "" is for ClusterBundles.
func (d *Directory) Offers(i *v1alpha1.Integration, namespace string) bool {
	if namespace == "" {
		return true
	}
	found, err := d.Namespaces.Get(namespace)
	return err == nil && integration.User{Namespace: namespace, Labels: found.Labels}.MayUse(i)
}

// Endpoint is the server of an Integration.
type Endpoint struct {
	// URL may be a secret, and must not be shown.
	URL string
	// Client adds the credentials, bounds each call, and follows no redirect.
	Client     *http.Client
	SigningKey []byte

	// secrets are the values that come from the Integration's Secret.
	secrets []string
}

// Conceal returns a text that the server has sent without the values of the Integration's Secret, which it may quote.
func (e Endpoint) Conceal(text string) string {
	// The longest goes first, because it may hold a shorter one.
	secrets := slices.SortedFunc(slices.Values(e.secrets), func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if secret != "" {
			pairs = append(pairs, secret, "(hidden)")
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// secretsOf returns the forms in which a server may quote the path and the query of its address.
func secretsOf(address *url.URL) []string {
	all := []string{strings.Trim(address.Path, "/"), strings.Trim(address.EscapedPath(), "/"), address.RawQuery}
	for _, values := range address.Query() {
		all = append(all, values...)
	}
	return all
}

// Open reads an Integration's Secret. It sends no request, and no error quotes a value.
func (d *Directory) Open(i *v1alpha1.Integration) (Endpoint, error) {
	var data map[string][]byte
	if ref := i.Spec.SecretRef; ref != nil {
		secret, err := d.Secrets.Get(ref.Name)
		if err != nil {
			return Endpoint{}, fmt.Errorf("its Secret: %w", err)
		}
		data = secret.Data
	}
	addressed := *i
	if addressed.Spec.URL == "" {
		addressed.Spec.URL = strings.TrimSpace(string(data["url"]))
	}
	address, err := integration.ParseEndpoint(addressed.Spec.URL)
	if err != nil {
		return Endpoint{}, fmt.Errorf("the key url of its Secret %w", err)
	}
	credentials, err := integration.ParseCredentials(data, address.Host)
	if err != nil {
		return Endpoint{}, fmt.Errorf("its Secret: %w", err)
	}
	reach := integration.ReachOf(address, &addressed, []v1alpha1.Integration{addressed})
	client := integration.NewClient(reach, credentials)
	client.Timeout = timeout
	client.Transport = transport{next: client.Transport, credentials: credentials}
	// A POST that is redirected arrives as a GET with no body, and would look like a success.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	secrets := credentials.Secrets()
	if i.Spec.URL == "" {
		secrets = append(secrets, secretsOf(address)...)
	}
	return Endpoint{URL: address.String(), Client: client, SigningKey: credentials.SigningKey, secrets: secrets}, nil
}

type transport struct {
	next        http.RoundTripper
	credentials integration.Credentials
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	t.credentials.Authorize(r)
	response, err := t.next.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxAnswerBytes)
	}
	return response, err
}

// Cause returns the error of a call without its URL, which may be a secret. It also leaves out what differs from
// one try to the next.
func Cause(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	netErr, isNetErr := errors.AsType[net.Error](err)
	if isNetErr && netErr.Timeout() {
		return fmt.Errorf("the server does not answer within %s", timeout)
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return fmt.Errorf("the answer is larger than %d MiB", maxAnswerBytes>>20)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Err
	}
	if errors.Is(err, io.EOF) {
		return errors.New("the server closes the connection")
	}
	return err
}

// RetryAfter returns how long an answer asks its client to wait, or zero.
func RetryAfter(header http.Header, now time.Time) time.Duration {
	asked := header.Get("Retry-After")
	at, err := http.ParseTime(asked)
	if err == nil {
		return max(at.Sub(now), 0)
	}
	seconds, _ := strconv.ParseInt(asked, 10, 32) // Anything else asks for nothing.
	return max(time.Duration(seconds)*time.Second, 0)
}

// Report records in the status of an Integration how its use went, if that has changed. It does not modify used.
func Report(ctx context.Context, api federation.IntegrationInterface, used *v1alpha1.Integration, failure error) {
	condition := metav1.Condition{
		Type:               v1alpha1.ConditionReady,
		Status:             metav1.ConditionTrue,
		Reason:             v1alpha1.ReasonSucceeded,
		Message:            "the server answered",
		ObservedGeneration: used.Generation,
	}
	if failure != nil {
		condition.Status = metav1.ConditionFalse
		condition.Reason = v1alpha1.ReasonRequestFailed
		condition.Message = message.Shorten(failure.Error())
	}
	updated := used.DeepCopy()
	changed := meta.SetStatusCondition(&updated.Status.Conditions, condition)
	if !changed || ctx.Err() != nil {
		return
	}
	if _, err := api.UpdateStatus(ctx, updated, metav1.UpdateOptions{}); err != nil {
		klog.V(2).InfoS("The status of an Integration is left for its next use", "integration", used.Name, "err", err)
	}
}
