package fleet

import (
	"context"
	"net"
	"os"
	"os/exec"
	"runtime"
)

// Network is a network namespace with nothing but loopback, as a site behind NAT is to the hub: what runs in it
// can call out to the host, and no other process can dial in. Nil is this process's own.
type Network struct {
	namespace *os.File
	relays    []*Relay
}

// NewNetwork returns one that lasts until Close. It fails without Linux, or without the right to make one.
func NewNetwork() (*Network, error) {
	n := &Network{}
	return n, n.inside(func() (err error) {
		n.namespace, err = newNamespace()
		return err
	})
}

// Close ends the ways out.
func (n *Network) Close() error {
	for _, relay := range n.relays {
		relay.Close()
	}
	return n.namespace.Close()
}

// enter moves the calling goroutine in for good. Its thread ends with it.
func (n *Network) enter() error {
	runtime.LockOSThread()
	if n == nil || n.namespace == nil {
		return nil
	}
	return enterNamespace(n.namespace)
}

// inside runs a function in the network. A socket stays in the one that it was made in.
func (n *Network) inside(run func() error) error {
	result := make(chan error)
	go func() {
		err := n.enter()
		if err == nil {
			err = run()
		}
		result <- err
	}()
	return <-result
}

// dial lets a test act as somebody on site.
func (n *Network) dial(ctx context.Context, network, address string) (connection net.Conn, _ error) {
	err := n.inside(func() (err error) {
		connection, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return connection, err
}

// letOut has a loopback address within the network lead to the same one outside.
func (n *Network) letOut(address string) error { return n.relay(n, address, nil, address) }

// letIn has a loopback address outside lead to the same one within the network.
func (n *Network) letIn(address string) error { return n.relay(nil, address, n, address) }

// relay has an address in one network lead to an address in another, until n is closed.
func (n *Network) relay(from *Network, listenAt string, to *Network, leadTo string) error {
	return from.inside(func() error {
		listener, err := net.Listen("tcp", listenAt)
		if err == nil {
			n.relays = append(n.relays, newRelay(listener, to, leadTo))
		}
		return err
	})
}

// run runs a program in the network to its end.
func (n *Network) run(ctx context.Context, program string, args ...string) error {
	return n.inside(func() error {
		_, err := output(exec.CommandContext(ctx, program, args...))
		return err
	})
}
