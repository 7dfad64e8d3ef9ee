package member

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

const (
	// probeTimeout is how long a member may take to answer a probe.
	probeTimeout  = 5 * time.Second
	maxFactLength = 64
)

// identify returns the UID of the cluster's kube-system namespace. The one
// request proves that the cluster answers, that it accepts the credentials and
// which cluster it is. It does not queue behind deliveries.
func (c *Client) identify(ctx context.Context) (string, error) {
	r := request{verb: "probe", method: http.MethodGet, path: "/api/v1/namespaces/" + metav1.NamespaceSystem}
	body, err := c.callNow(ctx, r, probeTimeout)
	if err != nil {
		return "", err
	}
	uid := gjson.Get(body, "metadata.uid").Str
	if uid == "" || len(uid) > maxFactLength || message.Clean(uid) != uid {
		return "", errors.New("the server does not answer as a Kubernetes API server")
	}
	return strings.Clone(uid), nil
}

// checkReady fails while the API server is starting, when its discovery may still lack kinds.
func (c *Client) checkReady(ctx context.Context) error {
	_, err := c.callNow(ctx, request{verb: "probe", method: http.MethodGet, path: "/readyz"}, probeTimeout)
	if StatusOf(err).Code/100 == 4 {
		return nil // A proxy in front of the member may keep the path to itself.
	}
	return err
}

// Probe returns the ID of the cluster that answers now. One failure is not enough to give up
// on a member that was working, nor is a slow probe while other requests are being answered.
// An error is a *Failure.
func (c *Cluster) Probe(ctx context.Context) (string, error) {
	began := time.Now()
	id, err := c.identify(ctx)
	if err != nil {
		id, err = c.identify(ctx)
	}
	slow := errors.Is(err, context.DeadlineExceeded) || apierrors.IsTooManyRequests(err)
	if slow && c.heard.Load() > began.UnixNano() {
		return c.id, nil
	}
	return id, c.explain(err)
}

// KubernetesVersion returns the version of the cluster's API server.
func (c *Client) KubernetesVersion(ctx context.Context) (string, error) {
	body, err := c.callNow(ctx, request{verb: "probe", method: http.MethodGet, path: "/version"}, probeTimeout)
	version := gjson.Get(body, "gitVersion").Str
	version = strings.Clone(version[:min(len(version), maxFactLength)])
	if err == nil {
		c.version.Store(&version)
	}
	return version, err
}

// KnownKubernetesVersion returns what KubernetesVersion last found, or "". It sends no request.
func (c *Client) KnownKubernetesVersion() string { return ptr.Deref(c.version.Load(), "") }
