package fleet

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
)

// EtcdNode is an etcd server that runs in this process.
type EtcdNode struct {
	// URL is where clients reach it.
	URL string

	config  *embed.Config
	running *embed.Etcd
	closing sync.WaitGroup
}

// startEtcd starts a cluster that only the holder of the returned ca.crt, tls.crt and tls.key can
// use. They are also in the fleet's folder called name.
func (f *Fleet) startEtcd(ctx context.Context, name string, size int) ([]*EtcdNode, map[string][]byte, error) {
	dir := filepath.Join(f.Dir, name)
	ca, err := newAuthority(name)
	if err != nil {
		return nil, nil, err
	}
	credentials, err := ca.issueFiles(dir, name)
	if err != nil {
		return nil, nil, err
	}
	nodes := make([]*EtcdNode, size)
	peers := make([]string, size)
	for i := range nodes {
		config, err := f.etcdConfig(dir, fmt.Sprintf("node-%d", i))
		if err != nil {
			return nil, nil, err
		}
		nodes[i] = &EtcdNode{URL: config.ListenClientUrls[0].String(), config: config}
		peers[i] = config.Name + "=" + config.ListenPeerUrls[0].String()
	}
	// No node is ready before a quorum runs, so all are launched before any is waited for.
	for _, node := range nodes {
		node.config.InitialCluster = strings.Join(peers, ",")
		if err := node.launch(); err != nil {
			return nil, nil, err
		}
		f.onClose(func() {
			node.Stop()
			node.closing.Wait()
		})
	}
	for _, node := range nodes {
		if err := node.await(ctx); err != nil {
			return nil, nil, err
		}
	}
	return nodes, credentials, nil
}

func (f *Fleet) etcdConfig(dir, name string) (*embed.Config, error) {
	var urls [2][]url.URL
	for i := range urls {
		p, err := f.reservePort()
		if err != nil {
			return nil, err
		}
		urls[i] = []url.URL{{Scheme: "https", Host: p.address()}}
	}
	c := embed.NewConfig()
	c.Name, c.Dir = name, filepath.Join(dir, name)
	c.ListenClientUrls, c.AdvertiseClientUrls = urls[0], urls[0]
	c.ListenPeerUrls, c.AdvertisePeerUrls = urls[1], urls[1]
	// With a listener for HTTP apart, etcd serves gRPC natively and not through Go's slower HTTP/2 server.
	c.ListenClientHttpUrls = []url.URL{{Scheme: "https", Host: "127.0.0.1:0"}}
	c.EnableGRPCGateway = false
	c.ClientTLSInfo = transport.TLSInfo{
		CertFile:       filepath.Join(dir, "tls.crt"),
		KeyFile:        filepath.Join(dir, "tls.key"),
		TrustedCAFile:  filepath.Join(dir, "ca.crt"),
		ClientCertAuth: true,
	}
	c.PeerTLSInfo = c.ClientTLSInfo
	c.UnsafeNoFsync = !f.options.Fsync
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	return c, nil
}

// Start brings a stopped node back with its data.
func (n *EtcdNode) Start(ctx context.Context) error {
	if err := n.launch(); err != nil {
		return err
	}
	return n.await(ctx)
}

// Stop ends the node as a crash would, without handing its leadership over.
func (n *EtcdNode) Stop() {
	if n.running != nil {
		n.running.Server.HardStop()
		// Closing gives connected clients seconds to leave, which the caller should not have to sit through.
		n.closing.Go(n.running.Close)
		n.running = nil
	}
}

// IsLeader reports whether the node runs and leads its cluster.
func (n *EtcdNode) IsLeader() bool {
	return n.running != nil && n.running.Server.Leader() == n.running.Server.MemberID()
}

// connect returns a client that lasts until it is closed.
func (n *EtcdNode) connect() (*clientv3.Client, error) {
	config, err := n.config.ClientTLSInfo.ClientConfig()
	if err != nil {
		return nil, err
	}
	return clientv3.New(clientv3.Config{Endpoints: []string{n.URL}, TLS: config, Logger: zap.NewNop()})
}

func (n *EtcdNode) launch() (err error) {
	n.closing.Wait()
	if n.running, err = embed.StartEtcd(n.config); err != nil {
		return fmt.Errorf("starting etcd: %w", err)
	}
	return nil
}

func (n *EtcdNode) await(ctx context.Context) error {
	select {
	case <-n.running.Server.ReadyNotify():
		return nil
	case <-time.After(patience):
		return fmt.Errorf("etcd at %s did not become ready", n.URL)
	case <-ctx.Done():
		return ctx.Err()
	}
}
