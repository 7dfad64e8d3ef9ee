package proxy

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
)

// silent takes what ReverseProxy would log each time that a caller hangs up.
var silent = log.New(io.Discard, "", 0)

// forward sends a call to its member and copies the answer back, until that or ctx ends.
// It returns an error only if it has written nothing.
func forward(ctx context.Context, w http.ResponseWriter, r *http.Request, c *call, over *connection) (failure error) {
	hijackable := &closingWriter{ResponseWriter: w, ctx: ctx}
	relay := &httputil.ReverseProxy{
		Transport:  asGuest{c.guestIn(over.cluster), c.isStream()},
		BufferPool: tunnel.Buffers,
		ErrorLog:   silent,
		Rewrite: func(r *httputil.ProxyRequest) {
			tunnel.ShareBody(r)
			r.Out.URL = &url.URL{Path: c.action.Path, RawQuery: c.query.Encode()}
			r.Out.Header = headersForMember(r.In.Header, c.upgrade)
			r.Out.Trailer = nil
			if c.upgrade != "" || hostVerbs[c.method] == "get" {
				// The member would never read it, and it would take up room in a tunnel.
				r.Out.Body = nil
				r.Out.ContentLength = 0
			}
		},
		ModifyResponse: func(answer *http.Response) error {
			// A container can answer anything. From the API server, this is about the hub's credential.
			if answer.StatusCode == http.StatusUnauthorized && c.action.Subresource != "proxy" {
				return apierrors.NewUnauthorized("")
			}
			answer.Header = headersForCaller(answer)
			if answer.StatusCode != http.StatusSwitchingProtocols {
				answer.Body = endingWithCaller{answer.Body, r.Context()}
			}
			metrics.ProxyRequests.WithLabelValues("passed").Inc()
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if !hijackable.hijacked {
				failure = over.failed(ctx, c.member, err)
			}
		},
	}
	relay.ServeHTTP(hijackable, r.WithContext(ctx))
	return failure
}

// asGuest is the transport of one call.
type asGuest struct {
	guest    member.Guest
	isStream bool
}

func (a asGuest) RoundTrip(r *http.Request) (*http.Response, error) {
	return a.guest.Send(r, a.isStream)
}

// closingWriter closes an upgraded connection when ctx ends. ReverseProxy closes only the member's side, and would go
// on waiting for a caller who does not read.
type closingWriter struct {
	http.ResponseWriter
	ctx      context.Context
	hijacked bool
}

func (w *closingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *closingWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.hijacked = true
		context.AfterFunc(w.ctx, func() { _ = conn.Close() })
	}
	return conn, buffers, err
}

// endingWithCaller is an answer that simply ends when its caller hangs up, as every watch does.
// After any other error the answer is broken off, and the server logs that.
type endingWithCaller struct {
	io.ReadCloser
	caller context.Context
}

func (e endingWithCaller) Read(into []byte) (int, error) {
	n, err := e.ReadCloser.Read(into)
	if err != nil && errors.Is(e.caller.Err(), context.Canceled) {
		return n, io.EOF
	}
	return n, err
}
