package server

import (
	"context"
	"net"
	"path"
	"strconv"

	"k8s.io/client-go/metadata"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel/entrance"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel/peers"
	"github.com/flotilla-dev/flotilla/staging-apis/client/clientset"
)

// wireTunnels gives the API its entrance for agents, and shares their tunnels with other replicas, until ctx ends.
func (o *Options) wireTunnels(ctx context.Context, config *Config) (*tunnel.Table, error) {
	hub, err := clientset.NewForConfig(config.API.Generic.LoopbackClientConfig)
	if err != nil {
		return nil, err
	}
	host, err := metadata.NewForConfig(config.API.Generic.ClientConfig)
	if err != nil {
		return nil, err
	}
	table := &tunnel.Table{}
	config.API.Entrance = entrance.New(ctx, entrance.Options{
		Table:     table,
		Namespace: o.Namespace,
		Hub:       hub,
		Host:      host,
		Tokens:    config.Host.AuthenticationV1().TokenReviews(),
	})
	if o.PeerIP == "" {
		if o.DataDir == "" {
			klog.InfoS("Without --peer-ip, no other replica can use the tunnels that agents open to this one")
		}
		return table, nil
	}
	storage := &o.Recommended.Etcd.StorageConfig
	etcd, err := connectEtcd(ctx, storage.Transport)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = etcd.Close() })
	prefix := path.Join("/", storage.Prefix, "peers")
	address := net.JoinHostPort(o.PeerIP, strconv.Itoa(o.PeerPort))
	others, err := peers.New(table, etcd, prefix, address)
	if err != nil {
		return nil, err
	}
	go others.Run(ctx)
	return table, nil
}
