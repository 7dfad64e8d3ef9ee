package peers

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
)

// These headers say which tunnel a request between replicas is for.
const (
	headerMember  = "Flotilla-Member"
	headerCluster = "Flotilla-Cluster"
)

var errStranger = errors.New("the certificate is not that of a replica")

// identity is a certificate that lasts as long as the process. Other replicas know it by its bytes, so it needs no
// name, no issuer and no expiry.
type identity = tls.Certificate

func newIdentity() (*identity, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	return &identity{Certificate: [][]byte{certificate}, PrivateKey: private}, err
}

// tlsConfig returns the TLS settings for either end. They accept the certificates for which known is true.
func (p *Peers) tlsConfig(known func(certificate []byte) bool) *tls.Config {
	return &tls.Config{
		MinVersion:         tls.VersionTLS13,
		Certificates:       []tls.Certificate{*p.identity},
		ClientAuth:         tls.RequireAnyClientCert,
		InsecureSkipVerify: true, //nolint:gosec // VerifyConnection takes its place.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !known(state.PeerCertificates[0].Raw) {
				return errStranger
			}
			return nil
		},
	}
}

// replica is another replica of the server.
type replica struct {
	entry
	transport *http.Transport
}

func (p *Peers) newReplica(e entry) *replica {
	isItsOwn := func(certificate []byte) bool { return bytes.Equal(certificate, e.Certificate) }
	return &replica{e, &http.Transport{
		ForceAttemptHTTP2:   true,
		HTTP2:               tunnel.Settings(1 << 20),
		DialContext:         (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSHandshakeTimeout: 5 * time.Second,
		TLSClientConfig:     p.tlsConfig(isItsOwn),
	}}
}

// forwarder sends requests to the replica that holds a tunnel.
type forwarder struct {
	holder *replica
	tunnel entry
}

func (f forwarder) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL.Scheme = "https"
	r.URL.Host = f.holder.Address
	r.Header.Set(headerMember, f.tunnel.Member)
	r.Header.Set(headerCluster, f.tunnel.ClusterID)
	response, err := f.holder.transport.RoundTrip(r)
	if _, down := errors.AsType[*net.OpError](err); down {
		// The replica has gone, and its tunnels with it. The member is as it was, and its agent will call again.
		return nil, tunnel.ErrNone
	}
	return response, err
}

// serve passes the others' requests into the tunnels that this replica holds.
func (p *Peers) serve(ctx context.Context) error {
	toAgent := func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme = "http"
		r.Out.URL.Host = "agent"
	}
	server := &http.Server{
		Handler:           tunnel.Relay(localTunnels{p.table}, toAgent),
		TLSConfig:         p.tlsConfig(p.isReplica),
		HTTP2:             tunnel.Settings(16 << 10),
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          log.New(io.Discard, "", 0),
	}
	// Members share a connection, so its buffer must suffice even if all its streams are uploads that nobody reads.
	// Further streams get further connections.
	server.HTTP2.MaxReceiveBufferPerConnection = 4<<20 - 1
	server.HTTP2.MaxConcurrentStreams = 250
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	return server.ServeTLS(p.listener, "", "")
}

func (p *Peers) isReplica(certificate []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, other := range p.replicas {
		if bytes.Equal(other.Certificate, certificate) {
			return true
		}
	}
	return false
}

// localTunnels never passes a request on to a third replica, so none can go round in a circle.
type localTunnels struct{ table *tunnel.Table }

func (l localTunnels) RoundTrip(r *http.Request) (*http.Response, error) {
	found := l.table.Find(r.Header.Get(headerMember), r.Header.Get(headerCluster))
	if found == nil || found.Remote {
		return nil, tunnel.ErrNone
	}
	return found.RoundTrip(r)
}
