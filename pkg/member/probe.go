package member

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// probeTimeout is how long a member may take to answer a probe.
const probeTimeout = 5 * time.Second

// Identify returns the UID of the cluster's kube-system namespace. The one
// request proves that the cluster answers, that it accepts the credentials and
// which cluster it is. It does not queue behind deliveries.
func (c *Client) Identify(ctx context.Context) (string, error) {
	body, err := c.callNow(ctx, request{verb: "probe", method: http.MethodGet, path: "/api/v1/namespaces/" + metav1.NamespaceSystem}, probeTimeout)
	if err != nil {
		return "", err
	}
	uid := gjson.Get(body, "metadata.uid").Str
	if uid == "" {
		return "", errors.New("the server does not answer as a Kubernetes API server")
	}
	return uid, nil
}

// CheckReady fails while the API server is starting, when its discovery may still lack kinds.
func (c *Client) CheckReady(ctx context.Context) error {
	_, err := c.callNow(ctx, request{verb: "probe", method: http.MethodGet, path: "/readyz"}, probeTimeout)
	if StatusOf(err).Code/100 == 4 {
		return nil // A proxy in front of the member may keep the path to itself.
	}
	return err
}

// HeardSince reports whether the cluster has answered any request since then.
func (c *Client) HeardSince(then time.Time) bool { return c.heard.Load() > then.UnixNano() }

// KubernetesVersion returns the version of the cluster's API server.
func (c *Client) KubernetesVersion(ctx context.Context) (string, error) {
	body, err := c.callNow(ctx, request{verb: "probe", method: http.MethodGet, path: "/version"}, probeTimeout)
	return gjson.Get(body, "gitVersion").Str, err
}
