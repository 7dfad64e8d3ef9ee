package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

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

func (o *Options) run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	transport := &o.Recommended.Etcd.StorageConfig.Transport
	limits := quota.Limits{Stored: o.NamespaceStored.Value(), Decoded: o.NamespaceDecoded.Value(), DeliveredObjects: o.NamespaceDelivered}
	ledger, connect := quota.NewLedger(limits, nil), store.Connect(connectEtcd)
	if o.DataDir != "" {
		etcd, err := etcd.Start(ctx, etcd.Options{Dir: o.DataDir, Size: o.EtcdSize.Value(), Fail: fail, Abort: abort})
		if err != nil {
			return err
		}
		defer etcd.Stop()
		etcd.Connect(transport)
		ledger, connect = quota.NewLedger(limits, etcd.Space), etcd.Client
	} else if err := checkEtcd(ctx, *transport); err != nil {
		return err
	}

	// The client outlives ctx, because the controllers raise the high-water mark as they stop.
	etcd, err := connect(context.WithoutCancel(ctx), *transport)
	if err != nil {
		return err
	}
	defer etcd.Close()
	versionMark := store.VersionMark{Etcd: etcd, Prefix: o.etcdPrefix()}
	if err := versionMark.Check(ctx); err != nil {
		return err
	}

	config, err := o.Config(ctx)
	if err != nil {
		return err
	}
	// This comes before any other write, those of the peers included, because it looks whether etcd is empty.
	if err := o.highWaterMark(config, etcd).Begin(ctx); err != nil {
		return err
	}
	stored := store.New(ledger, connect)
	config.API.Store = stored
	config.API.Generic.AddReadyzChecks(healthz.NamedCheck("flotilla-store", func(*http.Request) error { return stored.CheckLoaded() }))
	// Tunnels last until the process ends, so that an agent does not call again while this replica could still be the one to answer.
	tunnelsCtx, closeTunnels := context.WithCancel(context.WithoutCancel(ctx))
	defer closeTunnels()
	tunnels, err := o.wireTunnels(tunnelsCtx, config)
	if err != nil {
		return err
	}
	control, err := o.wireControllers(config, etcd, tunnels)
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
	serving := make(chan struct{})
	if err := server.AddPostStartHook("start-flotilla-controllers", func(genericapiserver.PostStartHookContext) error {
		close(serving)
		return nil
	}); err != nil {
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
