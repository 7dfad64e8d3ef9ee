package apiserver

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"slices"
	"time"

	"k8s.io/apiserver/pkg/endpoints/responsewriter"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/admission"
)

// A client has readTimeout to take each piece of an answer. Otherwise it
// could make the server hold the answer for ever.
const (
	readTimeout = 10 * time.Second
	pieceBytes  = 1 << 20
)

// cutOffUnread breaks off any answer that its client does not read: a watch, an object, a list or a log.
// It must come before the generic filters, which write through it and may outlast the request.
func cutOffUnread(next http.Handler, timeout time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admission.FromLoopback(r.Context()) {
			next.ServeHTTP(w, r)
			return
		}
		controller := http.NewResponseController(w)
		answer := &timedAnswer{
			ResponseWriter: w, controller: controller, isWebSocket: wsstream.IsWebSocketRequest(r),
			body: timedWriter{to: w, setDeadline: controller.SetWriteDeadline, timeout: timeout},
		}
		next.ServeHTTP(responsewriter.WrapForHTTP1Or2(answer), r)
	})
}

// timedWriter has a deadline only while it writes, so an idle watch stays open.
type timedWriter struct {
	to          io.Writer
	setDeadline func(time.Time) error
	timeout     time.Duration
}

func (t timedWriter) Write(data []byte) (written int, _ error) {
	defer t.clearDeadline()
	for piece := range slices.Chunk(data, pieceBytes) {
		t.startDeadline()
		n, err := t.to.Write(piece)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// Setting a deadline fails only on a connection that is closed, which the write then reports.

func (t timedWriter) startDeadline() { _ = t.setDeadline(time.Now().Add(t.timeout)) }

func (t timedWriter) clearDeadline() { _ = t.setDeadline(time.Time{}) }

// timedAnswer is a ResponseWriter whose writes have deadlines.
type timedAnswer struct {
	http.ResponseWriter
	controller  *http.ResponseController
	body        timedWriter
	isWebSocket bool
}

func (a *timedAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (a *timedAnswer) Write(data []byte) (int, error) { return a.body.Write(data) }

func (a *timedAnswer) Flush() {
	a.body.startDeadline()
	defer a.body.clearDeadline()
	_ = a.controller.Flush() // A failure ends the request's context.
}

// Hijack gives a watch over a WebSocket the same deadlines. A tunnel has keep-alives of its own.
func (a *timedAnswer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffers, err := a.controller.Hijack()
	if err == nil && a.isWebSocket {
		timed := timedWriter{to: conn, setDeadline: conn.SetWriteDeadline, timeout: a.body.timeout}
		buffers.Writer = bufio.NewWriter(timed)
	}
	return conn, buffers, err
}
