package member

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/connrotation"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/member/lease"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
)

const (
	// requestTimeout outlasts the slowest admission webhook that an API server allows.
	requestTimeout = 40 * time.Second
	maxResponse    = 256 << 20
)

// Client sends requests to one cluster. Objects pass through it as JSON bytes:
// the dynamic client would decode each into maps, at several times the cost of
// everything else that delivery does.
type Client struct {
	base       string
	credential atomic.Pointer[credential]
	dialer     *connrotation.Dialer
	core       corev1client.CoreV1Interface
	inflight   chan struct{}
	metered    bool
	// mayWrite, if set, is asked as each write is sent.
	mayWrite func() error
	// heard is when the cluster last answered, in Unix nanoseconds.
	heard atomic.Int64
	// version is what the cluster last said of its Kubernetes version.
	version atomic.Pointer[string]

	// served is the cluster's last answer to discovery.
	served atomic.Pointer[served]
	// discovering lets one caller ask the cluster while the others wait for its answer.
	discovering     sync.Mutex
	legacyDiscovery *discovery.DiscoveryClient
}

// NewClient returns a client that has at most inflight requests open, watches aside.
func NewClient(config *rest.Config, inflight int) (*Client, error) {
	config = rest.CopyConfig(config)
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	config.QPS = -1
	config.RateLimiter = nil
	config.Timeout = 0
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.WarningHandlerWithContext = rest.NoWarnings{}

	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, fmt.Errorf("reading the server address: %w", err)
	}
	c := &Client{
		base:     strings.TrimSuffix(base.String(), "/"),
		dialer:   connrotation.NewDialer(config.Dial),
		inflight: make(chan struct{}, inflight),
	}
	if err := c.use(config); err != nil {
		return nil, err
	}
	// A redirect would carry the credentials to wherever it points. A transport by itself follows none.
	noRedirects := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	bounded := &http.Client{Transport: typedTransport{c}, CheckRedirect: noRedirects, Timeout: requestTimeout}
	c.core, err = corev1client.NewForConfigAndClient(config, bounded)
	if err != nil {
		return nil, err
	}
	c.legacyDiscovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, bounded)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// withSmallBuffers bounds what HTTP/2 keeps for a connection, of which the hub has one to each member.
// By default, its read buffer grows to the largest frame that ever came, which can be a megabyte.
func withSmallBuffers(roundTripper http.RoundTripper) http.RoundTripper {
	if t := transportBelow(roundTripper); t != nil {
		// The table of headers still has room for a token.
		t.HTTP2 = &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxEncoderHeaderTableSize: 2 << 10}
	}
	return roundTripper
}

// withStreamBuffer bounds what is kept of each answer that nobody reads. It comes after withSmallBuffers.
func withStreamBuffer(size int) transport.WrapperFunc {
	return func(roundTripper http.RoundTripper) http.RoundTripper {
		if t := transportBelow(roundTripper); t != nil {
			t.HTTP2.MaxReceiveBufferPerStream = size
		}
		return roundTripper
	}
}

// transportBelow returns what makes a client's connections, or nil for a tunnel.
// That transport is the client's alone, because it was made for the client's dialer.
func transportBelow(roundTripper http.RoundTripper) *http.Transport {
	if wrapper, wraps := roundTripper.(utilnet.RoundTripperWrapper); wraps {
		return transportBelow(wrapper.WrappedRoundTripper())
	}
	t, _ := roundTripper.(*http.Transport)
	return t
}

// Close drops the client's connections.
func (c *Client) Close() { c.dialer.CloseAll() }

// Inflight returns how many requests the client has open at most.
func (c *Client) Inflight() int { return cap(c.inflight) }

// request is one call to the cluster.
type request struct {
	// verb labels the request in metrics. Without one, it is not counted.
	verb   string
	method string
	path   string
	// query is encoded already.
	query       string
	contentType string
	body        []byte
	// accept is the media type to ask for, if not plain JSON.
	accept string
	// user is who to impersonate, if anybody, and groups are that user's.
	user   string
	groups []string
	// maxBytes, if set, takes the place of maxResponse.
	maxBytes int
}

// call sends a request when its turn comes, and returns the body of a successful answer.
func (c *Client) call(ctx context.Context, r request) (string, error) {
	select {
	case c.inflight <- struct{}{}:
		defer func() { <-c.inflight }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	return c.callNow(ctx, r, requestTimeout)
}

func (c *Client) callNow(ctx context.Context, r request, timeout time.Duration) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	response, err := c.open(ctx, r)
	if err != nil {
		return "", err
	}
	return readBody(response, cmp.Or(r.maxBytes, maxResponse))
}

// open sends a request and returns a successful answer with its body unread.
func (c *Client) open(ctx context.Context, r request) (*http.Response, error) {
	address := c.base + r.path
	if r.query != "" {
		address += "?" + r.query
	}
	httpRequest, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	credential := c.credential.Load()
	httpRequest.Header = maps.Clone(credential.header)
	if r.accept != "" {
		httpRequest.Header.Set("Accept", r.accept)
	}
	if r.contentType != "" {
		httpRequest.Header.Set("Content-Type", r.contentType)
	}
	if r.user != "" {
		httpRequest.Header.Set(transport.ImpersonateUserHeader, r.user)
		httpRequest.Header[transport.ImpersonateGroupHeader] = r.groups
	}

	start := time.Now()
	response, err := lease.Guard(credential.transport, c.mayWrite).RoundTrip(httpRequest)
	if err != nil {
		c.measure(r.verb, 0, start)
		return nil, withoutAddress(err)
	}
	c.measure(r.verb, response.StatusCode, start)
	c.heard.Store(time.Now().UnixNano())
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	body, err := readBody(response, maxResponse)
	if err != nil {
		return nil, err
	}
	failure := statusError(response.StatusCode, body)
	if seconds, err := strconv.ParseInt(response.Header.Get("Retry-After"), 10, 32); err == nil {
		details := cmp.Or(failure.ErrStatus.Details, &metav1.StatusDetails{})
		details.RetryAfterSeconds = int32(seconds)
		failure.ErrStatus.Details = details
	}
	return nil, failure
}

func (c *Client) measure(verb string, code int, start time.Time) {
	if c.metered && verb != "" {
		metrics.MemberRequests.WithLabelValues(verb, strconv.Itoa(code)).Inc()
		metrics.MemberRequestDuration.WithLabelValues(verb).Observe(time.Since(start).Seconds())
	}
}

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func tooLarge(limit int) error { return budget.Exceeded("the answer is larger than %d MiB", limit>>20) }

func readBody(response *http.Response, limit int) (string, error) {
	defer response.Body.Close()
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	_, err := buffer.ReadFrom(io.LimitReader(response.Body, int64(limit)+1))
	if buffer.Len() > limit {
		return "", tooLarge(limit)
	}
	return buffer.String(), withoutAddress(err)
}

// withoutAddress drops the URL and the local port from a transport error. They
// differ from one try to the next, and would make status differ too.
func withoutAddress(err error) error {
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		return operation.Err
	}
	if call, ok := errors.AsType[*url.Error](err); ok {
		return call.Err
	}
	return err
}

// statusError turns a failed answer into an API error. A body that is no Status
// is not repeated: it comes from something other than an API server.
func statusError(code int, body string) *apierrors.StatusError {
	var status metav1.Status
	if json.Unmarshal([]byte(body), &status) != nil || status.Kind != "Status" {
		status = metav1.Status{Message: fmt.Sprintf("the server answered %d %s", code, http.StatusText(code))}
	}
	if status.Code == 0 {
		status.Code = int32(code)
	}
	return &apierrors.StatusError{ErrStatus: status}
}

// StatusOf returns what the cluster answered. It is zero if no answer came.
func StatusOf(err error) metav1.Status {
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return answer.ErrStatus
	}
	return metav1.Status{}
}

// RetryAfter returns how long the cluster has asked to be left alone, up to a minute.
func RetryAfter(err error) time.Duration {
	if details := StatusOf(err).Details; details != nil {
		return min(time.Duration(details.RetryAfterSeconds)*time.Second, time.Minute)
	}
	return 0
}
