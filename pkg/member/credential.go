package member

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"github.com/flotilla-dev/flotilla/pkg/member/token"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/version"
)

// credential is how a client's requests get in. It is immutable.
type credential struct {
	transport http.RoundTripper
	// header is what every request has. The transport copies a request for each of these that it has to add itself.
	header http.Header
	claims token.Claims
}

// use has new requests made with the credentials of a configuration. Those that are open go on.
func (c *Client) use(config *rest.Config) error {
	config = rest.CopyConfig(config)
	config.Dial = c.dialer.DialContext
	config.UserAgent = "flotilla/" + version.String()
	config.WrapTransport = transport.Wrappers(withSmallBuffers, config.WrapTransport)
	roundTripper, err := rest.TransportFor(config)
	if err != nil {
		return fmt.Errorf("loading the credentials: %w", err)
	}
	next := &credential{
		transport: roundTripper,
		header:    http.Header{"User-Agent": {config.UserAgent}, "Accept": {runtime.ContentTypeJSON}},
		claims:    token.Parse(config.BearerToken),
	}
	if config.BearerToken != "" && config.BearerTokenFile == "" && config.ExecProvider == nil {
		next.header.Set("Authorization", "Bearer "+config.BearerToken)
	}
	if last := c.credential.Swap(next); last != nil {
		utilnet.CloseIdleConnectionsFor(last.transport)
	}
	return nil
}

// typedTransport is for client-go's own clients, which read an answer whole however large it is.
type typedTransport struct{ *Client }

func (t typedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := t.credential.Load().transport.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxResponse)
	}
	return response, err
}

// TokenSecret returns the name of the Secret that the token in use is bound to, if
// any. For a member with an agent, that is the agent's token.
func (c *Cluster) TokenSecret() string {
	if route, called := (*c.route.Load()).(agent); called {
		if open := c.options.Tunnels.Find(route.member, c.id); open != nil {
			return open.TokenSecret
		}
	}
	return c.credential.Load().claims.Secret.Name
}

// renewToken returns the client's kubeconfig with a new token of the same life
// span, or nil if none is due.
func (c *Client) renewToken(ctx context.Context, kubeconfig []byte, now time.Time) ([]byte, error) {
	claims := c.credential.Load().claims
	if !claims.Due(now) {
		return nil, nil
	}
	config, user, err := load(kubeconfig)
	if err != nil {
		return nil, err
	}
	path, body := claims.Renewal()
	renewal := request{method: http.MethodPost, path: path, contentType: runtime.ContentTypeJSON, body: body}
	answer, err := c.callNow(ctx, renewal, requestTimeout)
	if err == nil {
		user.Token, err = token.Renewed([]byte(answer))
	}
	if err != nil {
		return nil, fmt.Errorf("requesting a token for ServiceAccount %s/%s: %w", claims.Namespace, claims.Name, err)
	}
	return clientcmd.Write(*config)
}
