package tunnel_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
)

func upgrade(t *testing.T, agent http.Handler) (*http.Response, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://edge/exec?command=ls", nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"SPDY/3.1"}}
	return tunnel.Upgrade(open(t, "a", agent), request)
}

func agentOf(t *testing.T, member http.HandlerFunc) http.Handler {
	server := httptest.NewServer(member)
	t.Cleanup(server.Close)
	address := &url.URL{Scheme: "http", Host: server.Listener.Addr().String()}
	return tunnel.RelayUpgrades(server.Client().Transport, address)
}

func TestTheLastOutputOfAnUpgradedConnectionArrivesWhole(t *testing.T) {
	output := bytes.Repeat([]byte("x"), 512<<10)
	agent := agentOf(t, func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n")
		_, _ = io.CopyN(conn, conn, int64(len("typed "))) // The test notices what is lost.
		fmt.Fprintf(conn, "%s %s %s", r.Method, r.URL, output)
	})
	agentIsDone := make(chan struct{})
	response, err := upgrade(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(agentIsDone)
		agent.ServeHTTP(w, r)
	}))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	session := response.Body.(io.ReadWriter)
	fmt.Fprint(session, "typed ")
	<-agentIsDone
	if _, err := session.Write(output); err != nil {
		t.Errorf("a write after the end fails, so a proxy would drop what is unread: %v", err)
	}
	got, err := io.ReadAll(session)
	if err != nil || string(got) != "typed GET /exec?command=ls "+string(output) {
		t.Errorf("got %d bytes, %.40q, %v", len(got), got, err)
	}
}

func TestTheRefusalOfAnUpgradeIsToldFromAnAgentThatKnowsNone(t *testing.T) {
	refuse := func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "not you", http.StatusForbidden) }
	response, err := upgrade(t, agentOf(t, refuse))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusForbidden || string(text) != "not you\n" {
		t.Errorf("got %d %q", response.StatusCode, text)
	}
	_, err = upgrade(t, http.HandlerFunc(refuse)) //nolint:bodyclose // There is no answer.
	if !errors.Is(err, tunnel.ErrOldAgent) {
		t.Errorf("got %v", err)
	}
}
