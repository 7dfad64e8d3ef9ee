package fleet

import (
	"context"
	"fmt"
	"io"
	"net/http"

	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
)

// echo is the simulated node's exec. It switches to any protocol, speaks none, and sends back what it gets.
func echo(w http.ResponseWriter, r *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	defer conn.Close()
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n",
		r.Header.Get("Upgrade"))
	_, _ = io.Copy(conn, conn) // It ends when the client hangs up.
}

// OpenEcho opens an exec session with a pod of a simulated node, which sends back each byte that it gets.
// The protocol is "websocket" or "SPDY/3.1". The session lasts until it is closed or ctx ends.
func OpenEcho(ctx context.Context, config *rest.Config, protocol, namespace, pod string) (io.ReadWriteCloser, error) {
	transport, err := tunnel.TransportForUpgrades(config)
	if err != nil {
		return nil, err
	}
	address := config.Host + "/api/v1/namespaces/" + namespace + "/pods/" + pod + "/exec?command=cat&stdin=1&stdout=1"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	session, upgraded := response.Body.(io.ReadWriteCloser)
	if !upgraded {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body) // The status says enough if this fails.
		return nil, fmt.Errorf("%s: %s", response.Status, text)
	}
	context.AfterFunc(ctx, func() { _ = session.Close() })
	return session, nil
}
