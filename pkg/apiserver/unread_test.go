package apiserver

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func serveWithTimeout(t *testing.T, http2 bool, timeout time.Duration, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(cutOffUnread(handler, timeout))
	server.EnableHTTP2 = http2
	server.StartTLS()
	t.Cleanup(server.Close)
	return server
}

func TestAnAnswerThatIsNotReadIsBrokenOff(t *testing.T) {
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2", "WebSocket"} {
		t.Run(protocol, func(t *testing.T) {
			failed := make(chan error, 1)
			server := serveWithTimeout(t, protocol == "HTTP/2", 200*time.Millisecond, func(
				w http.ResponseWriter, _ *http.Request,
			) {
				var to io.Writer = w
				if protocol == "WebSocket" {
					conn, buffers, _ := w.(http.Hijacker).Hijack()
					defer conn.Close()
					_, _ = buffers.WriteString("HTTP/1.1 200 OK\r\n\r\n")
					to = buffers
				}
				_, err := to.Write(make([]byte, 64<<20))
				failed <- err
			})
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL, nil)
			if protocol == "WebSocket" {
				request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
			}
			answer, err := server.Client().Do(request)
			if err != nil {
				t.Fatal(err)
			}
			defer answer.Body.Close()
			if err := <-failed; err == nil {
				t.Error("the whole answer was written, though nobody read it")
			}
		})
	}
}

func TestAnIdleAnswerStaysOpen(t *testing.T) {
	const timeout = 300 * time.Millisecond
	server := serveWithTimeout(t, true, timeout, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "one ")
		w.(http.Flusher).Flush()
		time.Sleep(2 * timeout)
		_, _ = io.WriteString(w, "two")
	})
	answer, err := server.Client().Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	if body, err := io.ReadAll(answer.Body); string(body) != "one two" || err != nil {
		t.Errorf("got %q, %v", body, err)
	}
}
