package fleet

import (
	"context"
	"io"
	"net"
	"sync/atomic"
)

// Relay passes connections on to one address, as a router does.
type Relay struct {
	listener net.Listener
	// era counts the times that the relay has forgotten its connections.
	era atomic.Int64
}

// StartRelay returns one on loopback that leads to a cluster's API server.
func StartRelay(to *Cluster) (*Relay, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return newRelay(listener, nil, to.port.address()), nil
}

// newRelay leads to an address in a network.
func newRelay(listener net.Listener, network *Network, to string) *Relay {
	r := &Relay{listener: listener}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := network.dial(context.Background(), "tcp", to); err != nil {
				_ = client.Close()
			} else {
				go r.pass(server, client, r.era.Load())
				go r.pass(client, server, r.era.Load())
			}
		}
	}()
	return r
}

func (r *Relay) pass(to, from net.Conn, era int64) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if r.era.Load() != era {
			// Not even the end of the connection gets through.
			_, _ = io.Copy(io.Discard, from)
			_ = from.Close()
			return
		}
		if _, unwritten := to.Write(buffer[:n]); err != nil || unwritten != nil {
			_ = to.Close()
			return
		}
	}
}

// URL returns the address to use in place of the cluster's.
func (r *Relay) URL() string { return "https://" + r.listener.Addr().String() }

// Forget drops all bytes of the connections that are open, and tells neither end, as a NAT does that has restarted.
func (r *Relay) Forget() { r.era.Add(1) }

// Close refuses new connections.
func (r *Relay) Close() { _ = r.listener.Close() }
