package fleet

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
)

// Request is one request that the hub sent to a member.
type Request struct {
	Method string
	Path   string
	Query  url.Values
	// User is whom the hub impersonated, if anyone.
	User string
}

// IsWrite reports whether the request could change the member.
func (r Request) IsWrite() bool { return r.Method != http.MethodGet && !r.Query.Has("dryRun") }

// IsWatch reports whether the request opens a watch.
func (r Request) IsWatch() bool { return r.Query.Get("watch") == "true" }

// Fault is something that goes wrong with requests. Set one of BlackHole, Refuse and Code, or none;
// Delay goes with any.
type Fault struct {
	// Match chooses the requests; nil chooses all. It must not call the Proxy.
	Match func(Request) bool
	// Times is how many new requests suffer; 0 is no limit.
	Times int

	// Delay holds a request back for this long.
	Delay time.Duration
	// BlackHole neither forwards nor answers, and silences open watches.
	BlackHole bool
	// Refuse breaks requests off with no answer, open watches too.
	Refuse bool
	// Code answers with this HTTP status and does not forward. Message, if set, is the text of that answer.
	Code    int
	Message string
}

type activeFault struct {
	Fault
	hits   int
	healed chan struct{}
}

func (f *activeFault) matches(r Request) bool { return f.Match == nil || f.Match(r) }

// Proxy ends TLS between the hub and a member, to record requests and make them fail.
type Proxy struct {
	// URL is the address that the hub has for the member.
	URL string

	forward http.Handler

	mu       sync.Mutex
	requests []Request
	faults   []*activeFault
	open     map[*exchange]struct{}
}

func (f *Fleet) startProxy(member *Cluster) (*Proxy, error) {
	pair, err := member.ca.issue("proxy")
	if err != nil {
		return nil, err
	}
	certificate, err := tls.X509KeyPair(pair.cert, pair.key)
	if err != nil {
		return nil, err
	}
	// The proxy has no identity of its own: the member sees the hub's token.
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(member.Config))
	if err != nil {
		return nil, err
	}
	upgrades, err := tunnel.TransportForUpgrades(rest.AnonymousClientConfig(member.Config))
	if err != nil {
		return nil, err
	}
	silent := log.New(io.Discard, "", 0)
	p := &Proxy{open: map[*exchange]struct{}{}, forward: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			tunnel.ShareBody(r)
			r.SetURL(&url.URL{Scheme: "https", Host: member.port.address()})
		},
		Transport:     byUpgrade{transport, upgrades},
		FlushInterval: -1,
		ErrorLog:      silent,
		// A stopped member gives no answer, so the proxy must not invent one.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(p.serve))
	server.EnableHTTP2 = true
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
	server.Config.ErrorLog = silent
	server.StartTLS()
	p.URL = server.URL
	f.onClose(func() { _ = server.Config.Close() })
	return p, nil
}

// byUpgrade sends an upgrade by HTTP/1.1, and all else by HTTP/2.
type byUpgrade struct{ usual, upgrades http.RoundTripper }

func (b byUpgrade) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Header.Get("Upgrade") != "" {
		return b.upgrades.RoundTrip(r)
	}
	return b.usual.RoundTrip(r)
}

// Requests returns, oldest first, the requests so far that match, or all for nil.
func (p *Proxy) Requests(match func(Request) bool) []Request {
	p.mu.Lock()
	all := slices.Clone(p.requests)
	p.mu.Unlock()
	return slices.DeleteFunc(all, func(r Request) bool { return match != nil && !match(r) })
}

// Inject starts a fault, which lasts until heal is called. A request suffers the oldest fault that
// matches it. Healing breaks off the requests that a black hole swallowed, and lets watches go on.
func (p *Proxy) Inject(fault Fault) (heal func()) {
	active := &activeFault{Fault: fault, healed: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.faults = append(p.faults, active)
	for e := range p.open {
		switch {
		case !active.matches(e.request):
		case fault.Refuse:
			e.cancel()
		case fault.BlackHole:
			e.silencedUntil = active.healed
		}
	}
	return sync.OnceFunc(func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.faults = slices.DeleteFunc(p.faults, func(f *activeFault) bool { return f == active })
		close(active.healed)
	})
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	e := &exchange{ResponseWriter: w, proxy: p, done: ctx.Done(), cancel: cancel, request: Request{
		Method: r.Method, Path: r.URL.Path, Query: r.URL.Query(), User: r.Header.Get("Impersonate-User"),
	}}
	fault := p.begin(e)
	defer p.end(e)

	if fault.Delay > 0 {
		select {
		case <-time.After(fault.Delay):
		case <-fault.healed:
		case <-ctx.Done():
		}
	}
	switch {
	case fault.BlackHole:
		select {
		case <-fault.healed:
		case <-ctx.Done():
		}
		panic(http.ErrAbortHandler)
	case fault.Refuse:
		panic(http.ErrAbortHandler)
	case fault.Code != 0:
		status := apierrors.NewGenericServerResponse(fault.Code, r.Method, schema.GroupResource{}, "", "injected fault", 0, false).Status()
		status.Message = cmp.Or(fault.Message, status.Message)
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(fault.Code)
		_ = json.NewEncoder(w).Encode(status) // Fails only if the hub has hung up.
	default:
		p.forward.ServeHTTP(e, r.WithContext(ctx))
	}
}

// begin records an exchange and returns the fault that it suffers, or one that does nothing.
func (p *Proxy) begin(e *exchange) *activeFault {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests = append(p.requests, e.request)
	p.open[e] = struct{}{}
	for _, fault := range p.faults {
		if (fault.Times == 0 || fault.hits < fault.Times) && fault.matches(e.request) {
			fault.hits++
			return fault
		}
	}
	return &activeFault{}
}

func (p *Proxy) end(e *exchange) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.open, e)
}

// exchange is a request in flight, whose answer a later fault can hold back or cut.
type exchange struct {
	http.ResponseWriter
	proxy         *Proxy
	request       Request
	done          <-chan struct{}
	cancel        func()
	silencedUntil <-chan struct{} // guarded by proxy.mu
}

func (e *exchange) Write(data []byte) (int, error) {
	e.proxy.mu.Lock()
	until := e.silencedUntil
	e.proxy.mu.Unlock()
	if until != nil {
		select {
		case <-until:
		case <-e.done:
			return 0, context.Canceled
		}
	}
	return e.ResponseWriter.Write(data)
}

// Unwrap lets the reverse proxy flush each watch event.
func (e *exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }
