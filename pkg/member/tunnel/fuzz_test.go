package tunnel_test

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
)

// echoingMember switches protocols for any request, and then sends back what it gets.
type echoingMember struct{ requests chan *http.Request }

func (m echoingMember) RoundTrip(r *http.Request) (*http.Response, error) {
	m.requests <- r
	near, far := net.Pipe()
	go func() { _, _ = io.Copy(far, far) }() // It ends when the agent hangs up.
	header := http.Header{"Upgrade": {r.Header.Get("Upgrade")}}
	return &http.Response{StatusCode: http.StatusSwitchingProtocols, Header: header, Body: near}, nil
}

func FuzzAnUpgradeReachesTheMemberAsItWasAsked(f *testing.F) {
	f.Add("api/v1/namespaces/a/pods/b/exec", "ls -l; é", []byte("typed"))
	f.Add("flotilla-tunnel/upgrade/a%2Fb?c", "", []byte{0, '\r', '\n'})
	f.Fuzz(func(t *testing.T, path, command string, typed []byte) {
		member := echoingMember{make(chan *http.Request, 1)}
		agent := tunnel.RelayUpgrades(member, &url.URL{Scheme: "https", Host: "member"})
		asked := &url.URL{Scheme: "http", Host: "edge", Path: "/" + path, RawQuery: url.Values{"c": {command}}.Encode()}
		header := http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Authorization": {"Bearer hub"}}
		request := &http.Request{Method: http.MethodGet, URL: asked, Header: header}
		response, err := tunnel.Upgrade(open(t, "a", agent), request.WithContext(t.Context()))
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()

		got := <-member.requests
		isSame := got.Method == http.MethodGet && got.URL.RequestURI() == asked.RequestURI()
		if !isSame || got.URL.Host != "member" || got.Header.Get("Authorization") != "" {
			t.Fatalf("%s became %s %s with %v", asked, got.Method, got.URL, got.Header)
		}
		session := response.Body.(io.ReadWriter)
		go func() { _, _ = session.Write(typed) }() // The read notices what is lost.
		echoed := make([]byte, len(typed))
		if _, err := io.ReadFull(session, echoed); err != nil || !bytes.Equal(echoed, typed) {
			t.Fatalf("got %q, %v", echoed, err)
		}
	})
}
