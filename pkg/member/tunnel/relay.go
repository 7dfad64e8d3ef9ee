package tunnel

import (
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
)

// Relay returns a handler that passes requests on to a transport, as rewrite has addressed them.
// An error of the transport reaches the hub as that, and not as an answer of the member's.
func Relay(transport http.RoundTripper, rewrite func(*httputil.ProxyRequest)) http.Handler {
	return &httputil.ReverseProxy{
		Transport: transport, BufferPool: Buffers, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			ShareBody(r)
			rewrite(r)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			// The local port differs from one try to the next, and would make status differ too.
			if operation, ok := errors.AsType[*net.OpError](err); ok {
				err = operation.Err
			}
			w.Header().Set(HeaderFailure, err.Error())
			w.WriteHeader(http.StatusBadGateway)
		},
	}
}

// ShareBody lets the transport of a proxy close the body of the incoming request, which ReverseProxy prevents.
// An HTTP/2 client stops sending a body once it sees a refusal, and the proxy would wait for the rest of that body
// before it ends the answer.
func ShareBody(r *httputil.ProxyRequest) {
	if r.Out.Body != nil && r.In.ProtoMajor == 2 {
		r.Out.Body = r.In.Body
	}
}

// bufferPool has small buffers, because each open watch keeps one.
type bufferPool struct{ pool sync.Pool }

type buffer [8 << 10]byte

// Buffers are for the ReverseProxies of the hub and the agent.
var Buffers httputil.BufferPool = &bufferPool{sync.Pool{New: func() any { return new(buffer) }}}

func (p *bufferPool) Get() []byte { return p.pool.Get().(*buffer)[:] }

func (p *bufferPool) Put(used []byte) { p.pool.Put((*buffer)(used)) }
