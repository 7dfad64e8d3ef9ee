package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// roundTrip is about that between two continents.
const roundTrip = 150 * time.Millisecond

// rowDistant is the row burst with a delay between the members and both the hub and the floor.
// The watches that see the objects arrive have no delay.
func (b *bench) rowDistant(ctx context.Context) error {
	relays, closeRelays := context.WithCancel(ctx)
	defer closeRelays()
	delay := func(kubeconfig []byte) ([]byte, error) { return delayed(relays, kubeconfig, roundTrip/2) }
	if err := b.reachMembers(ctx, delay); err != nil {
		return err
	}
	if _, err := b.againstFloor(ctx, fmt.Sprintf(", %s away", roundTrip), 1, 1.2); err != nil {
		return err
	}
	return b.reachMembers(ctx, func(kubeconfig []byte) ([]byte, error) { return kubeconfig, nil })
}

// reachMembers gives the hub and the floor a new kubeconfig for each real member, and warms both up on it.
func (b *bench) reachMembers(ctx context.Context, reroute func(kubeconfig []byte) ([]byte, error)) error {
	secrets := b.fleet.Host.Client.CoreV1().Secrets(fleet.Namespace)
	for i, member := range b.fleet.Members {
		kubeconfig, err := member.ServiceAccountKubeconfig(ctx, fleet.Namespace, "flotilla")
		if err == nil {
			kubeconfig, err = reroute(kubeconfig)
		}
		if err == nil {
			b.direct[i], err = directClient(kubeconfig)
		}
		if err != nil {
			return err
		}
		secret, err := secrets.Get(ctx, member.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		secret.Data["kubeconfig"] = kubeconfig
		if _, err := secrets.Update(ctx, secret, metav1.UpdateOptions{}); err != nil {
			return err
		}
	}
	return errors.Join(b.warmUp(ctx), b.awaitSearches(ctx))
}

// delayed returns a kubeconfig that leads to the same server through a relay, which lasts until ctx ends.
func delayed(ctx context.Context, kubeconfig []byte, delay time.Duration) ([]byte, error) {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil, err
	}
	for _, cluster := range config.Clusters {
		server, err := url.Parse(cluster.Server)
		if err != nil {
			return nil, err
		}
		server.Host, err = startRelay(ctx, server.Host, delay)
		if err != nil {
			return nil, err
		}
		cluster.Server = server.String()
	}
	return clientcmd.Write(*config)
}

// startRelay passes connections on to an address, with a delay in each direction, and returns its own address.
func startRelay(ctx context.Context, address string, delay time.Duration) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", address)
			if err != nil {
				_ = client.Close()
				continue
			}
			context.AfterFunc(ctx, func() {
				_ = client.Close()
				_ = server.Close()
			})
			go copyLate(server, client, delay)
			go copyLate(client, server, delay)
		}
	}()
	return listener.Addr().String(), nil
}

// copyLate delays each byte without limiting how many are on their way, as a long cable does.
func copyLate(to, from net.Conn, delay time.Duration) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	cable := make(chan chunk, 4096)
	go func() {
		defer to.Close()
		for c := range cable {
			time.Sleep(time.Until(c.due))
			_, _ = to.Write(c.data) // If it is broken, the other direction finds out.
		}
	}()
	defer close(cable)
	buffer := make([]byte, 64<<10)
	for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
		cable <- chunk{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
	}
}
