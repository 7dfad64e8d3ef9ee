package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/member/lease"
	"github.com/flotilla-dev/flotilla/pkg/storage/etcd"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/pkg/storage/store"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/version"
)

// Run serves until the context ends. It then stops the controllers, the API and etcd, in that order,
// so that each can finish its writes.
func (o *Options) Run(ctx context.Context) error {
	err := o.run(ctx)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// run opens the storage, and then serves from it.
func (o *Options) run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	transport := &o.Recommended.Etcd.StorageConfig.Transport
	limits := quota.Limits{
		Stored:           o.NamespaceStored.Value(),
		Decoded:          o.NamespaceDecoded.Value(),
		DeliveredObjects: o.NamespaceDelivered,
	}
	ledger := quota.NewLedger(limits, nil)
	connect := store.Connect(connectEtcd)
	if o.DataDir != "" {
		embedded, err := etcd.Start(ctx, etcd.Options{
			Dir: o.DataDir, Size: o.EtcdSize.Value(), Fail: fail, Abort: abort,
		})
		if err != nil {
			return err
		}
		defer embedded.Stop()
		embedded.Connect(transport)
		ledger = quota.NewLedger(limits, embedded.Space)
		connect = embedded.Client
	} else if err := checkEtcd(ctx, *transport); err != nil {
		return err
	}

	// The client outlives ctx, because the controllers raise the high-water mark as they stop.
	client, err := connect(context.WithoutCancel(ctx), *transport)
	if err != nil {
		return err
	}
	defer client.Close()
	versionMark := store.VersionMark{Etcd: client, Prefix: o.etcdPrefix()}
	if err := versionMark.Check(ctx); err != nil {
		return err
	}

	config, err := o.Config(ctx)
	if err != nil {
		return err
	}
	// This comes before any other write, those of the peers included, because it looks whether etcd is empty.
	if err := o.highWaterMark(config, client).Begin(ctx); err != nil {
		return err
	}
	config.API.Store = store.New(ledger, connect)
	return o.serve(ctx, fail, config, client, versionMark)
}

// serve wires the tunnels and the controllers to the API, and runs them all until ctx ends.
// fail ends ctx, with the reason that serve then returns.
func (o *Options) serve(
	ctx context.Context, fail context.CancelCauseFunc, config *Config, etcd clientv3.KV, versionMark store.VersionMark,
) error {
	stored := config.API.Store
	checkLoaded := func(*http.Request) error { return stored.CheckLoaded() }
	config.API.Generic.AddReadyzChecks(healthz.NamedCheck("flotilla-store", checkLoaded))
	// Tunnels last until the process ends, so that an agent does not call again while this replica could still be
	// the one to answer.
	tunnelsCtx, closeTunnels := context.WithCancel(context.WithoutCancel(ctx))
	defer closeTunnels()
	tunnels, err := o.wireTunnels(tunnelsCtx, config)
	if err != nil {
		return err
	}
	control, err := o.wireControllers(tunnelsCtx, config, etcd, tunnels)
	if err != nil {
		return err
	}
	server, err := config.API.Complete().New()
	if err != nil {
		return err
	}
	if err := o.claimData(ctx, config, versionMark); err != nil {
		return err
	}
	var following sync.WaitGroup
	defer following.Wait()
	defer fail(nil)
	following.Go(func() { stored.Run(ctx) })
	following.Go(func() { fail(versionMark.Keep(ctx)) })
	return o.runAPIAndControllers(ctx, fail, config, server, control)
}

// runAPIAndControllers starts the controllers once the API serves, and stops the API once they have stopped.
func (o *Options) runAPIAndControllers(
	ctx context.Context,
	fail context.CancelCauseFunc,
	config *Config,
	server *genericapiserver.GenericAPIServer,
	control controlFunc,
) error {
	serving := make(chan struct{})
	noteServing := func(genericapiserver.PostStartHookContext) error {
		close(serving)
		return nil
	}
	if err := server.AddPostStartHook("start-flotilla-controllers", noteServing); err != nil {
		return fmt.Errorf("adding the controllers' hook: %w", err)
	}
	if config.Certificate != nil {
		go config.Certificate.Run(ctx)
	}

	klog.InfoS("Starting Flotilla", "version", version.String(), "hub", config.HubName)
	apiCtx, stopAPI := context.WithCancel(context.WithoutCancel(ctx))
	defer stopAPI()
	go func() {
		defer stopAPI()
		select {
		case <-serving:
		case <-ctx.Done():
			return
		}
		if o.DataDir != "" {
			// The lock on the folder already makes this the only replica.
			fail(control(ctx, nil))
		} else {
			fail(lead(ctx, config.Host.CoordinationV1(), o.Namespace, lease.SystemClock(), control))
		}
	}()
	if err := server.PrepareRun().RunWithContext(apiCtx); err != nil {
		return fmt.Errorf("serving: %w", err)
	}
	return context.Cause(ctx)
}

// abort ends the process at once, for a fault that leaves nothing to shut down in order.
func abort(err error) {
	klog.ErrorS(err, "Cannot go on")
	klog.FlushAndExit(klog.ExitFlushTimeout, 1)
}
