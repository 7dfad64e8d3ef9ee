// Package simulated serves many light, in-memory stand-ins for members on one loopback listener,
// for the benchmarks and for unit tests. They speak what the hub uses, over TLS and HTTP/2, and a
// bearer token says which of them is meant.
//
// They validate and default nothing, know one field manager, ignore finalizers, and answer a list in one
// page. What they cannot do they refuse.
package simulated

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
)

// Arrival is an object that was applied to a member.
type Arrival struct {
	Member, Resource, Namespace, Name string
	// Labels are shared, and must not be changed.
	Labels map[string]string
}

// Fleet is a set of simulated members.
type Fleet struct {
	// Members are named after the prefix given to Start, and numbered.
	Members []*Member
	// Connections counts the connections accepted, and Writes the requests that could change a member.
	Connections, Writes atomic.Int64

	server   *httptest.Server
	ca       []byte
	byToken  map[string]*Member
	contents contents
	arrived  func(Arrival)
	silent   atomic.Bool
}

// servingCertificate is made once, because its keys take longer than a unit test does.
var servingCertificate = sync.OnceValues(func() (tls.Certificate, error) {
	chain, key, err := certutil.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
})

// Start serves count members until Close. Each apply that changes something is told to arrived, which
// may be called concurrently.
func Start(prefix string, count int, arrived func(Arrival)) (*Fleet, error) {
	certificate, err := servingCertificate()
	if err != nil {
		return nil, err
	}
	f := &Fleet{byToken: map[string]*Member{}, arrived: arrived}
	f.ca = pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: certificate.Certificate[1]})
	for i := range count {
		m, err := newMember(f, fmt.Sprintf("%s-%04d", prefix, i))
		if err != nil {
			return nil, err
		}
		m.token = rand.Text()
		f.Members = append(f.Members, m)
		f.byToken[m.token] = m
	}
	f.server = httptest.NewUnstartedServer(http.HandlerFunc(f.serve))
	f.server.Listener = listener{f.server.Listener, f}
	f.server.EnableHTTP2 = true
	f.server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	f.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	f.server.StartTLS()
	return f, nil
}

// Close drops the listener and every connection.
func (f *Fleet) Close() error { return f.server.Config.Close() }

// Silence makes a black hole of all members: connections stay open, and no byte passes either way.
func (f *Fleet) Silence() { f.silent.Store(true) }

// Heal ends Silence, and breaks the connections that lost bytes to it.
func (f *Fleet) Heal() {
	f.server.CloseClientConnections()
	f.silent.Store(false)
}

// Kubeconfig returns a kubeconfig for the member.
func (m *Member) Kubeconfig() ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			m.Name: {Server: m.fleet.server.URL, CertificateAuthorityData: m.fleet.ca},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{m.Name: {Token: m.token}},
		Contexts:       map[string]*clientcmdapi.Context{m.Name: {Cluster: m.Name, AuthInfo: m.Name}},
		CurrentContext: m.Name,
	})
}

func (f *Fleet) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.Method != http.MethodGet {
		f.Writes.Add(1)
	}
	err := errUnauthorized
	if m := f.byToken[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]; m != nil {
		if m.requests != nil && m.requests.intercept(w, r) {
			return
		}
		err = m.serve(w, r)
	}
	if err != nil {
		code, status := encodeError(err)
		answer(w, code, status)
	}
}

type listener struct {
	net.Listener
	fleet *Fleet
}

// Accept returns a connection that obeys Silence.
func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.fleet.Connections.Add(1)
	return connection{conn, &l.fleet.silent}, nil
}

type connection struct {
	net.Conn
	silent *atomic.Bool
}

func (c connection) Read(data []byte) (int, error) {
	for {
		n, err := c.Conn.Read(data)
		if err != nil || !c.silent.Load() {
			return n, err
		}
	}
}

func (c connection) Write(data []byte) (int, error) {
	if c.silent.Load() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}
