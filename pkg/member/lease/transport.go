package lease

import (
	"io"
	"net/http"
)

// Guard returns a transport that sends a write only while mayWrite passes. Reads always pass.
// If mayWrite is nil, it returns next.
func Guard(next http.RoundTripper, mayWrite func() error) http.RoundTripper {
	if mayWrite == nil {
		return next
	}
	return guardedTransport{next: next, mayWrite: mayWrite}
}

type guardedTransport struct {
	next     http.RoundTripper
	mayWrite func() error
}

func (g guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet || request.Method == http.MethodHead {
		return g.next.RoundTrip(request)
	}
	if err := g.mayWrite(); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // A transport must close the body, and has a better error to return.
		}
		return nil, err
	}
	if request.Body == nil || request.Body == http.NoBody {
		return g.next.RoundTrip(request)
	}
	// A request can wait for seconds from here on, for a credential or a connection. Its body is read
	// only as it goes out, and no server acts on a request whose body is cut short.
	guarded := *request
	guarded.Body = guardedBody{request.Body, g.mayWrite}
	if request.GetBody != nil {
		guarded.GetBody = func() (io.ReadCloser, error) {
			body, err := request.GetBody()
			return guardedBody{body, g.mayWrite}, err
		}
	}
	return g.next.RoundTrip(&guarded)
}

// WrappedRoundTripper lets client-go find the transport whose idle connections it wants to close.
func (g guardedTransport) WrappedRoundTripper() http.RoundTripper { return g.next }

type guardedBody struct {
	io.ReadCloser
	mayWrite func() error
}

func (b guardedBody) Read(into []byte) (int, error) {
	if err := b.mayWrite(); err != nil {
		return 0, err
	}
	return b.ReadCloser.Read(into)
}
