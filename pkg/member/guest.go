package member

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/tidwall/gjson"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/transport"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
)

// maxReviewBytes bounds the answer to a question about a guest.
const maxReviewBytes = 1 << 20

// Guest is a user of the host for whom the hub passes requests on to a member.
type Guest struct {
	Cluster *Cluster
	// User and Groups are the names that the member is given.
	User   string
	Groups []string
}

// Send sends a request as the guest, and returns whatever the member answers. Of the request's URL, only the path and
// the query count. Its headers are sent as they are. isStream says that the request may last for more than a minute.
func (g Guest) Send(r *http.Request, isStream bool) (*http.Response, error) {
	if g.User == "" {
		// Without a name, the request would have the hub's own rights.
		return nil, errors.New("the guest has no name")
	}
	address, err := url.Parse(g.Cluster.base)
	if err != nil {
		return nil, withoutAddress(err)
	}
	address.Path += r.URL.Path
	address.RawPath = ""
	address.RawQuery = r.URL.RawQuery
	r = r.Clone(r.Context())
	r.URL = address
	r.Host = ""
	r.RequestURI = ""
	r.Header.Set(transport.ImpersonateUserHeader, g.User)
	r.Header[transport.ImpersonateGroupHeader] = g.Groups

	route := *g.Cluster.route.Load()
	usual := g.Cluster.credential.Load().transport
	isUpgrade := r.Header.Get("Upgrade") != ""
	if _, hasAgent := route.(agent); hasAgent {
		r.Header.Set(tunnel.HeaderGuest, tunnel.GuestRequest)
		if isStream {
			r.Header.Set(tunnel.HeaderGuest, tunnel.GuestStream)
		}
		if isUpgrade {
			return tunnel.Upgrade(usual, r)
		}
	}
	if isUpgrade {
		return g.Cluster.dialUpgrade(route, r)
	}
	return usual.RoundTrip(r)
}

// dialUpgrade sends a request on a connection of its own, since the usual one is HTTP/2.
func (c *Cluster) dialUpgrade(route Route, r *http.Request) (*http.Response, error) {
	config, err := route.Config(c.options)
	if err != nil {
		return nil, err
	}
	config.Dial = c.dialer.DialContext
	upgrades, err := tunnel.TransportForUpgrades(config)
	if err != nil {
		return nil, fmt.Errorf("loading the credentials: %w", err)
	}
	response, err := upgrades.RoundTrip(r)
	if err == nil && response.StatusCode != http.StatusSwitchingProtocols {
		response.Body = closingIdle{response.Body, upgrades}
	}
	return response, err
}

// closingIdle is the body of a refused upgrade. No other request would ever use its connection.
type closingIdle struct {
	io.ReadCloser
	transport http.RoundTripper
}

func (c closingIdle) Close() error {
	defer utilnet.CloseIdleConnectionsFor(c.transport)
	return c.ReadCloser.Close()
}

// KnownAs returns who the member takes the guest for. That is the hub itself if something on the way, such as an
// authenticating gateway, drops the headers of impersonation.
func (g Guest) KnownAs(ctx context.Context) (string, error) {
	const review = `{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}`
	answer, err := g.ask(ctx, "/apis/authentication.k8s.io/v1/selfsubjectreviews", []byte(review))
	return gjson.Get(answer, "status.userInfo.username").Str, err
}

// May reports whether the member allows the guest something.
func (g Guest) May(ctx context.Context, action authorizationv1.SelfSubjectAccessReviewSpec) (bool, error) {
	review := authorizationv1.SelfSubjectAccessReview{Spec: action}
	review.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"))
	body, err := json.Marshal(review)
	if err != nil {
		return false, err
	}
	answer, err := g.ask(ctx, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", body)
	return gjson.Get(answer, "status.allowed").Bool(), err
}

func (g Guest) ask(ctx context.Context, path string, review []byte) (string, error) {
	return g.Cluster.callNow(ctx, request{
		method: http.MethodPost, path: path, contentType: runtime.ContentTypeJSON, body: review,
		user: g.User, groups: g.Groups, maxBytes: maxReviewBytes,
	}, requestTimeout)
}
