package tunnel

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"
)

func serveHTTP2(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestARefusalThatOvertakesTheBodyOfItsRequestIsPassedOnWhole(t *testing.T) {
	member := serveHTTP2(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		w.(http.Flusher).Flush()
		_, _ = io.WriteString(w, "refused") // The test notices if it is lost.
	}))
	relay := serveHTTP2(t, Relay(member.Client().Transport, func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "https", Host: member.Listener.Addr().String()})
	}))

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	late, _ := io.Pipe()
	request, err := http.NewRequestWithContext(ctx, http.MethodDelete, relay.URL, late)
	if err != nil {
		t.Fatal(err)
	}
	response, err := relay.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || string(text) != "refused" {
		t.Errorf("got %q, %v", text, err)
	}
}
