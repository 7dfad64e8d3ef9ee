package integration

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"time"
)

const (
	maxRedirects = 5
	// stepTimeout bounds connecting, the handshake and the wait for an answer to begin.
	// The caller bounds the whole call.
	stepTimeout = 15 * time.Second
	// lookupTimeout is short, because a hub behind a proxy may have no DNS server that answers.
	lookupTimeout = 3 * time.Second
)

var (
	errNotPublic = errors.New("its address is neither public nor that of an Integration")
	errUnchecked = errors.New("the hub cannot resolve that name, and so follows it through the proxy " +
		"only if it is a name of the internet with https, or that of an Integration")
	errUntrusted = errors.New("the identity token goes there " +
		"only if an Integration for that host names the same Secret")
)

// dialControl is the type of net.Dialer's Control, which may refuse an address before it is dialled.
type dialControl = func(network, address string, conn syscall.RawConn) error

// NewClient returns a client that stays within a reach, and shows the credentials only to servers that it trusts.
// It adds the Secret's headers, but neither its token nor its password, and keeps no connection open.
func NewClient(reach Reach, credentials Credentials) *http.Client {
	newTransport := func(certificates []tls.Certificate, control dialControl) *http.Transport {
		return &http.Transport{
			Proxy:       http.ProxyFromEnvironment,
			DialContext: (&net.Dialer{Timeout: stepTimeout, Control: control}).DialContext,
			TLSClientConfig: &tls.Config{
				RootCAs:      credentials.authorities,
				Certificates: certificates,
				MinVersion:   tls.VersionTLS12,
			},
			TLSHandshakeTimeout:    stepTimeout,
			ResponseHeaderTimeout:  stepTimeout,
			MaxResponseHeaderBytes: 64 << 10,
			DisableKeepAlives:      true,
		}
	}
	return &http.Client{
		Transport: &transport{
			reach:       reach,
			credentials: credentials,
			trusted:     newTransport(credentials.certificates, nil),
			named:       newTransport(nil, nil),
			public:      newTransport(nil, onlyPublic),
			proxy:       http.ProxyFromEnvironment,
			lookup:      net.DefaultResolver.LookupNetIP,
		},
		CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
			switch {
			case len(earlier) > maxRedirects:
				return fmt.Errorf("the server redirects more than %d times", maxRedirects)
			case earlier[0].URL.Scheme == "https" && next.URL.Scheme != "https":
				return errors.New("the server redirects from https to http")
			}
			return nil
		},
	}
}

// onlyPublic sees the address that is about to be dialled, so a name cannot resolve to another one after the check.
func onlyPublic(_, address string, _ syscall.RawConn) error {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil || !Public(parsed.Addr()) {
		return errNotPublic
	}
	return nil
}

// transport chooses for each request, redirects included, what it may carry and where it may go.
type transport struct {
	reach       Reach
	credentials Credentials
	// Only trusted shows the client's certificate, and only public checks the address that it dials.
	trusted, named, public http.RoundTripper

	proxy  func(*http.Request) (*url.URL, error)
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if t.reach.Trusts(r.URL) {
		for name, values := range t.credentials.headers {
			r.Header[name] = values
		}
		return t.trusted.RoundTrip(r)
	}
	// A registry's client sends the identity token in the body of a POST.
	if t.credentials.IdentityToken != "" && r.Method == http.MethodPost {
		return nil, errUntrusted
	}
	// Any other bearer token is one that this server gave out for an anonymous pull.
	_, _, hasPassword := r.BasicAuth()
	if hasPassword || r.Header.Get("Authorization") == "Bearer "+t.credentials.Token {
		r.Header.Del("Authorization")
	}
	if t.reach.Named(r.URL) {
		return t.named.RoundTrip(r)
	}
	if proxy, _ := t.proxy(r); proxy == nil {
		return t.public.RoundTrip(r)
	}
	if err := t.checkProxied(r.Context(), r.URL); err != nil {
		return nil, err
	}
	return t.named.RoundTrip(r)
}

// checkProxied says why a URL may not be called through a proxy. The proxy dials, so only the name can be checked.
func (t *transport) checkProxied(ctx context.Context, u *url.URL) error {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	// An address resolves to itself, with no DNS.
	addresses, err := t.lookup(ctx, "ip", u.Hostname())
	switch {
	case slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !Public(a) }):
		return errNotPublic
	case err == nil:
		return nil
	case u.Scheme == "https" && publicName(u.Hostname()):
		// Wherever the proxy connects to, no request is sent unless that server has a certificate for the name.
		return nil
	}
	return errUnchecked
}
