// Package agent runs in a member that the hub cannot dial. It keeps a tunnel to the hub open, and passes the
// requests that come through it to its own API server, and nowhere else.
package agent

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/version"
)

const (
	// The pause before the next try grows by half, from firstPause to longestPause. Its second half is random, so that
	// a fleet does not call all at once. Were all of it, some agents would reach long pauses within a short outage.
	firstPause   = 250 * time.Millisecond
	longestPause = 15 * time.Second
	// requestTimeout is how long a request of the agent's own may take.
	requestTimeout = 30 * time.Second
)

// Options configure an agent.
type Options struct {
	// Member is the name of the MemberCluster.
	Member string
	// API reaches the member's own API server.
	API *rest.Config
	// Secret and Namespace name the Secret in the member that has the kubeconfig for the host.
	Secret, Namespace string
	Log               *slog.Logger
	// Readiness, if set, is kept up to date.
	Readiness *Readiness
}

type agent struct {
	Options
	// relay passes on the hub's requests, and upgrades does so for those that switch protocols.
	relay, upgrades http.Handler
	credential      *credential
}

// Run works until ctx ends. It fails only if it cannot begin.
func Run(ctx context.Context, options Options) error {
	config := rest.CopyConfig(options.API)
	// The hub asks for compression itself, if it wants any.
	config.DisableCompression = true
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return fmt.Errorf("reading the address of the member's API server: %w", err)
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return fmt.Errorf("loading the credentials for the member: %w", err)
	}
	upgradable, err := tunnel.TransportForUpgrades(config)
	if err != nil {
		return fmt.Errorf("loading the credentials for the member: %w", err)
	}
	if options.Readiness == nil {
		options.Readiness = &Readiness{}
	}
	relay := tunnel.Relay(transport, func(r *httputil.ProxyRequest) {
		r.SetURL(server)
		// The transport adds the agent's own token only to a request that has none.
		r.Out.Header.Del("Authorization")
	})
	secretURL := server.JoinPath("api/v1/namespaces", options.Namespace, "secrets", options.Secret)
	a := &agent{
		Options:    options,
		relay:      relay,
		upgrades:   tunnel.RelayUpgrades(upgradable, server),
		credential: &credential{member: transport, url: secretURL.String()},
	}
	go a.keepToken(ctx)
	a.keepTunnel(ctx)
	return nil
}

// keepTunnel opens a tunnel again each time that one ends, until ctx ends. It does not log an error twice in a row.
func (a *agent) keepTunnel(ctx context.Context) {
	var lastLogged string
	for pause := firstPause; ; pause = min(pause+pause/2, longestPause) {
		lasted, err := a.runTunnel(ctx)
		if err == nil {
			a.Log.Info("The tunnel has ended", "after", lasted.Round(time.Second))
			lastLogged = ""
			// A tunnel that the hub ends at once does not reset the pause, or the agent would call in a tight loop.
			if lasted > time.Second {
				pause = firstPause
			}
		} else if ctx.Err() == nil && err.Error() != lastLogged {
			lastLogged = err.Error()
			a.Log.Error("Cannot open the tunnel; trying on", "err", err)
		}
		if !sleep(ctx, pause/2+rand.N(pause/2)) {
			return
		}
	}
}

// runTunnel opens one tunnel, serves it until it ends, and returns how long it has lasted.
func (a *agent) runTunnel(ctx context.Context) (time.Duration, error) {
	upgraded, err := a.call(ctx)
	if err != nil {
		return 0, err
	}
	opened := time.Now()
	if err := a.serve(ctx, upgraded); err != nil {
		return 0, err
	}
	return time.Since(opened), nil
}

// serve answers the hub until the tunnel ends. It returns an error if the hub has refused the tunnel.
func (a *agent) serve(ctx context.Context, upgraded io.ReadWriteCloser) error {
	var refusal atomic.Pointer[string]
	var accepted atomic.Bool
	a.Readiness.accepted.Store(&accepted)
	defer a.Readiness.accepted.Store(nil)
	tunnel.Serve(ctx, upgraded, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		why := r.Header.Get(tunnel.HeaderRefusal)
		switch {
		case strings.HasPrefix(r.URL.Path, tunnel.UpgradePath+"/"):
			a.upgrades.ServeHTTP(w, r)
		case r.URL.Path != tunnel.VerdictPath:
			a.relay.ServeHTTP(w, r)
		case why != "":
			refusal.Store(&why)
		default:
			accepted.Store(true)
			a.Log.Info("The tunnel is open")
		}
	}))
	if why := refusal.Load(); why != nil {
		return errors.New("the hub refuses it: " + *why)
	}
	return nil
}

// sleep waits for a duration. It returns false if ctx ends first.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// call asks the hub for a tunnel.
func (a *agent) call(ctx context.Context) (io.ReadWriteCloser, error) {
	// Reading the Secret each time also shows that the member answers, without which a tunnel would be of no use.
	stored, err := a.credential.load(ctx)
	if err != nil {
		return nil, err
	}
	header := http.Header{
		"Connection":       {"Upgrade"},
		"Upgrade":          {tunnel.Protocol},
		tunnel.HeaderToken: {stored.host.BearerToken},
	}
	response, err := askHost(ctx, stored.host, tunnel.Path(a.Member), header, nil)
	if err != nil {
		return nil, err
	}
	upgraded, writable := response.Body.(io.ReadWriteCloser)
	if writable && response.StatusCode == http.StatusSwitchingProtocols {
		return upgraded, nil
	}
	_, err = readAnswer(response)
	if response.StatusCode == http.StatusUnauthorized {
		return nil, fmt.Errorf("the token has expired or was revoked; run `flotilla join %s --agent` again", a.Member)
	}
	if err == nil {
		err = errors.New("the answer is no upgrade, which a proxy on the way may be the cause of")
	}
	return nil, fmt.Errorf("asking the host: %w", err)
}

// askHost posts to the host on a connection of its own. It uses HTTP/1.1, because only that can be upgraded.
func askHost(
	ctx context.Context, host *rest.Config, path string, header http.Header, body []byte,
) (*http.Response, error) {
	trust, err := rest.TLSConfigFor(host)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig for the host: %w", err)
	}
	transport := &http.Transport{
		Proxy:                 host.Proxy,
		DialContext:           (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:       trust,
		TLSNextProto:          map[string]func(string, *tls.Conn) http.RoundTripper{},
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: requestTimeout,
		DisableKeepAlives:     true,
	}
	if transport.Proxy == nil {
		transport.Proxy = http.ProxyFromEnvironment
	}
	address := strings.TrimSuffix(host.Host, "/") + path
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = header
	header.Set("Authorization", "Bearer "+host.BearerToken)
	header.Set("User-Agent", "flotilla-agent/"+version.String())
	return transport.RoundTrip(request)
}
