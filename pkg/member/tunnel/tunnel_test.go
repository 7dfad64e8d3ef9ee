package tunnel_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
)

// open returns a tunnel to an agent that answers with a handler.
func open(t *testing.T, clusterID string, handler http.Handler) *tunnel.Tunnel {
	hubEnd, agentEnd := net.Pipe()
	go tunnel.Serve(t.Context(), agentEnd, handler)
	client, _, err := tunnel.Client(t.Context(), hubEnd)
	if err != nil {
		t.Fatal(err)
	}
	return &tunnel.Tunnel{Member: "edge", ClusterID: clusterID, RoundTripper: client}
}

func send(t *testing.T, transport http.RoundTripper, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://edge"+path, body)
	if err != nil {
		return nil, err
	}
	return transport.RoundTrip(request)
}

func ask(t *testing.T, transport http.RoundTripper, body io.Reader) string {
	response, err := send(t, transport, "/", body)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func says(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
}

func TestStreamsThatNobodyReadsBlockNoOther(t *testing.T) {
	const stuck = 16
	large := make([]byte, 8<<20)
	arrived := make(chan struct{})
	edge := open(t, "a", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/watch":
			for err := error(nil); err == nil; {
				_, err = w.Write(large)
			}
		case "/upload":
			arrived <- struct{}{}
			<-r.Context().Done()
		default:
			_, _ = io.Copy(w, r.Body)
		}
	}))
	for range stuck {
		watch, err := send(t, edge, "/watch", nil)
		if err != nil {
			t.Fatal(err)
		}
		defer watch.Body.Close()
		go send(t, edge, "/upload", bytes.NewReader(large)) //nolint:errcheck // It gets no answer.
		<-arrived
	}
	if got := ask(t, edge, bytes.NewReader(large)); len(got) != len(large) {
		t.Errorf("got %.100q", got)
	}
}

func TestAConnectionStaysWithItsCluster(t *testing.T) {
	var table tunnel.Table
	transport := table.Transport("edge", "a")
	expect := func(want string) {
		t.Helper()
		if got := ask(t, transport, nil); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	expect(tunnel.ErrNone.Error())
	closeFirst := table.Add(open(t, "a", says("first")))
	table.Add(open(t, "b", says("impostor")))
	expect("first")
	closeSecond := table.Add(open(t, "a", says("second")))
	closeFirst()
	expect("second")
	closeSecond()
	expect(tunnel.ErrNone.Error())

	transport = table.Transport("edge", "a")
	expect("impostor")
	table.Add(open(t, "a", says("third")))
	expect(tunnel.ErrNone.Error())
}

func TestAMemberThatDoesNotAnswerItsAgentGivesNoAnswer(t *testing.T) {
	var table tunnel.Table
	down := &http.Transport{Proxy: func(*http.Request) (*url.URL, error) { return nil, errors.New("it is down") }}
	toMember := func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "member.invalid"}) }
	table.Add(open(t, "a", tunnel.Relay(down, toMember)))
	if got := ask(t, table.Transport("edge", ""), strings.NewReader("")); got != "its agent says: it is down" {
		t.Errorf("got %q", got)
	}
}
