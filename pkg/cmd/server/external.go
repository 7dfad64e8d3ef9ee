package server

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"k8s.io/apiserver/pkg/storage/storagebackend"
)

// etcdCheckTimeout is long enough to outlast an election in the external etcd.
const etcdCheckTimeout = 5 * time.Second

func newEtcdClient(
	ctx context.Context, c storagebackend.TransportConfig, options ...grpc.DialOption,
) (_ *clientv3.Client, err error) {
	config := clientv3.Config{
		Endpoints:            c.ServerList,
		Context:              ctx,
		Logger:               zap.NewNop(),
		DialOptions:          options,
		DialKeepAliveTime:    30 * time.Second,
		DialKeepAliveTimeout: 10 * time.Second,
	}
	if c.CertFile != "" || c.KeyFile != "" || c.TrustedCAFile != "" {
		info := transport.TLSInfo{CertFile: c.CertFile, KeyFile: c.KeyFile, TrustedCAFile: c.TrustedCAFile}
		config.TLS, err = info.ClientConfig()
		if err != nil {
			return nil, err
		}
	}
	return clientv3.New(config)
}

func connectEtcd(ctx context.Context, c storagebackend.TransportConfig) (*clientv3.Client, error) {
	return newEtcdClient(ctx, c)
}

// checkEtcd returns an error unless the external etcd answers. The generic server would only hang and log.
func checkEtcd(ctx context.Context, c storagebackend.TransportConfig) error {
	if err := readFromEtcd(ctx, c); err != nil {
		return fmt.Errorf("cannot reach etcd at %s (--etcd-servers): %w", strings.Join(c.ServerList, ","), err)
	}
	return nil
}

func readFromEtcd(ctx context.Context, c storagebackend.TransportConfig) error {
	// The client reports only that time ran out. The reason is in the error that gRPC gave it.
	var reason error
	noteReason := func(
		ctx context.Context, method string, request, reply any,
		conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
	) error {
		reason = invoke(ctx, method, request, reply, conn, options...)
		return reason
	}
	client, err := newEtcdClient(ctx, c, grpc.WithChainUnaryInterceptor(noteReason))
	if err != nil {
		return err
	}
	defer client.Close()
	bounded, cancel := context.WithTimeout(ctx, etcdCheckTimeout)
	defer cancel()
	_, err = client.Get(bounded, "health")
	if err != nil && reason != nil && ctx.Err() == nil {
		return reason
	}
	return err
}
