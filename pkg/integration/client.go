package integration

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"time"
)

const (
	maxRedirects = 5
	// stepTimeout bounds connecting, the handshake and the wait for an answer to begin. The caller bounds the whole call.
	stepTimeout = 15 * time.Second
)

var errNotPublic = errors.New("the server leads to an address that is neither public nor that of an Integration")

// NewClient returns a client that stays within a reach, and shows the credentials only to servers that it trusts.
// It adds no Authorization header itself, and keeps no connection open.
func NewClient(reach Reach, credentials Credentials) *http.Client {
	newTransport := func(certificates []tls.Certificate, control func(_, address string, _ syscall.RawConn) error) *http.Transport {
		return &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: stepTimeout, Control: control}).DialContext,
			TLSClientConfig:     &tls.Config{RootCAs: credentials.authorities, Certificates: certificates, MinVersion: tls.VersionTLS12},
			TLSHandshakeTimeout: stepTimeout, ResponseHeaderTimeout: stepTimeout, MaxResponseHeaderBytes: 64 << 10, DisableKeepAlives: true,
		}
	}
	return &http.Client{
		Transport: &transport{reach: reach, trusted: newTransport(credentials.certificates, nil), named: newTransport(nil, nil), public: newTransport(nil, onlyPublic)},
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
	if parsed, err := netip.ParseAddrPort(address); err != nil || !Public(parsed.Addr()) {
		return errNotPublic
	}
	return nil
}

type transport struct {
	reach                  Reach
	trusted, named, public *http.Transport
}

func (t *transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if t.reach.Trusts(r.URL) {
		return t.trusted.RoundTrip(r)
	}
	// A registry's client may have got a token without any credentials, and that is the server's own.
	if _, _, basic := r.BasicAuth(); basic || len(t.reach.trusted) > 0 {
		r = r.Clone(r.Context())
		r.Header.Del("Authorization")
	}
	if t.reach.Named(r.URL) {
		return t.named.RoundTrip(r)
	}
	if proxy, _ := http.ProxyFromEnvironment(r); proxy == nil {
		return t.public.RoundTrip(r)
	}
	// It is the proxy that dials, so the name is all that can be checked.
	addresses, err := net.DefaultResolver.LookupNetIP(r.Context(), "ip", r.URL.Hostname())
	if err != nil || slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !Public(a) }) {
		return nil, errNotPublic
	}
	return t.named.RoundTrip(r)
}
