package apiserver

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/util/responsewriter"
)

// shortcut is a transport of the loopback client. It hands the server's own writes straight to its handler, with
// all of its filters. Each Bundle causes two of those, and TLS and HTTP/2 would be a good part of what they cost.
type shortcut struct {
	// network takes reads, whose answers may be streams, and the requests that are relayed for a user.
	network http.RoundTripper
	handler http.Handler
}

// WrappedRoundTripper lets client-go find the connections below.
func (s shortcut) WrappedRoundTripper() http.RoundTripper { return s.network }

// RoundTrip implements http.RoundTripper.
func (s shortcut) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet || r.Header.Get(authenticationv1.ImpersonateUserHeader) != "" {
		return s.network.RoundTrip(r)
	}
	if r.Body != nil {
		defer r.Body.Close()
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	// The caller may be serving a request itself. The handler must not see that one's user or place at the gates.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stop := context.AfterFunc(r.Context(), cancel)
	defer stop()

	answer := responsewriter.NewInMemoryResponseWriter()
	if err := s.serve(answer, asReceived(ctx, r)); err != nil {
		return nil, err
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode:    answer.RespCode(),
		Header:        answer.Header(),
		Body:          io.NopCloser(bytes.NewReader(answer.Data())),
		ContentLength: int64(len(answer.Data())),
		Request:       r,
	}, nil
}

// serve ends only the request if the handler panics, as an HTTP server does. The filters have logged the panic.
func (s shortcut) serve(w http.ResponseWriter, r *http.Request) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the request was broken off: %v", cause)
		}
	}()
	s.handler.ServeHTTP(w, r)
	return nil
}

// asReceived returns a copy of a client's request as a server would have read it. Handlers may change that copy.
func asReceived(ctx context.Context, r *http.Request) *http.Request {
	received := r.Clone(ctx)
	received.RequestURI = r.URL.RequestURI()
	received.RemoteAddr = "127.0.0.1:0"
	if received.Body == nil {
		received.Body = http.NoBody
	}
	return received
}
