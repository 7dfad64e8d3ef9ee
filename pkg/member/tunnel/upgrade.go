package tunnel

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
)

// HTTP/2 has no upgrades. So the hub wraps one in a POST below UpgradePath, and the agent makes the real request.
// If the member switches protocols, the body of that POST and the body of its answer are the two directions.
const (
	// UpgradePath is put before the path of the real request.
	UpgradePath = OwnPaths + "upgrade"
	// headerMethod has the method of the real request.
	headerMethod = "Flotilla-Method"
	// headerUpgrade has the protocol that the request asks for and, in the answer, the one that the member has
	// switched to, or notSwitched. An agent that knows no upgrades does not set it.
	headerUpgrade = "Flotilla-Upgrade"
	notSwitched   = "none"
)

// ErrOldAgent is the error of an upgrade through an agent that knows none.
var ErrOldAgent = errors.New("the agent is too old to pass on an upgraded connection")

// TransportForUpgrades returns a transport to an API server that speaks only HTTP/1.1, which can be upgraded.
func TransportForUpgrades(config *rest.Config) (http.RoundTripper, error) {
	config = rest.CopyConfig(config)
	config.NextProtos = []string{"http/1.1"}
	return rest.TransportFor(config)
}

// Upgrade sends a request for an upgrade through a tunnel. Its answer is like that of an http.Transport:
// if the status is 101, the body is the upgraded connection.
func Upgrade(through http.RoundTripper, r *http.Request) (*http.Response, error) {
	sent, send := io.Pipe()
	wrapped := r.Clone(r.Context())
	wrapped.Method = http.MethodPost
	wrapped.URL.Path = UpgradePath + r.URL.Path
	wrapped.Body = sent
	wrapped.ContentLength = -1
	wrapped.Header.Set(headerMethod, r.Method)
	wrapped.Header.Set(headerUpgrade, r.Header.Get("Upgrade"))
	wrapped.Header.Del("Connection")
	wrapped.Header.Del("Upgrade")

	response, err := through.RoundTrip(wrapped)
	if err != nil {
		return nil, errors.Join(err, send.Close())
	}
	switch protocol := response.Header.Get(headerUpgrade); protocol {
	case "":
		return nil, errors.Join(ErrOldAgent, send.Close(), response.Body.Close())
	case notSwitched:
		return response, send.Close()
	default:
		response.Header.Set("Connection", "Upgrade")
		response.Header.Set("Upgrade", protocol)
		return &http.Response{
			StatusCode: http.StatusSwitchingProtocols, ProtoMajor: 1, ProtoMinor: 1,
			Header: response.Header, Body: upgraded{response.Body, send}, Request: r,
		}, nil
	}
}

// upgraded is the hub's end of an upgraded connection that goes through a tunnel.
type upgraded struct {
	io.ReadCloser
	send *io.PipeWriter
}

// Write drops what is sent after the member has hung up. An error would make a proxy close the connection, and lose
// the last of the member's output, which may not have been read yet. Read reports the end.
func (u upgraded) Write(data []byte) (int, error) {
	_, _ = u.send.Write(data)
	return len(data), nil
}

// CloseWrite tells the agent that nothing more will be sent.
func (u upgraded) CloseWrite() error { return u.send.Close() }

func (u upgraded) Close() error { return errors.Join(u.send.Close(), u.ReadCloser.Close()) }

// RelayUpgrades returns the agent's handler for the requests below UpgradePath.
// The transport must be one of TransportForUpgrades.
func RelayUpgrades(transport http.RoundTripper, server *url.URL) http.Handler {
	return Relay(unwrapping{transport}, func(r *httputil.ProxyRequest) {
		r.Out.URL.Path = strings.TrimPrefix(r.In.URL.Path, UpgradePath)
		r.Out.URL.RawPath = ""
		r.SetURL(server)
		r.Out.Header.Del("Authorization")
	})
}

// unwrapping makes the real request for one that Upgrade has wrapped.
type unwrapping struct{ member http.RoundTripper }

func (u unwrapping) RoundTrip(wrapped *http.Request) (*http.Response, error) {
	ctx := wrapped.Context()
	r := wrapped.Clone(ctx)
	r.Method = wrapped.Header.Get(headerMethod)
	r.Body = nil
	r.ContentLength = 0
	r.Header.Set("Connection", "Upgrade")
	r.Header.Set("Upgrade", wrapped.Header.Get(headerUpgrade))
	r.Header.Del(headerMethod)
	r.Header.Del(headerUpgrade)

	response, err := u.member.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	connection, writable := response.Body.(io.ReadWriteCloser)
	if response.StatusCode != http.StatusSwitchingProtocols || !writable {
		response.Header.Set(headerUpgrade, notSwitched)
		return response, nil
	}
	context.AfterFunc(ctx, func() { _ = connection.Close() })
	go func() {
		// After a failed write the member's last output is still to be read, so only the hub's end closes it.
		if _, err := io.Copy(connection, wrapped.Body); err == nil {
			_ = connection.Close()
		}
	}()
	response.Header.Set(headerUpgrade, response.Header.Get("Upgrade"))
	response.Header.Del("Content-Length")
	return &http.Response{StatusCode: http.StatusOK, Header: response.Header, Body: connection, ContentLength: -1}, nil
}
