package server

import (
	"context"
	"net/http"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apiserver/pkg/server/healthz"
	"k8s.io/client-go/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/inspect"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/preview"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/proxy"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/bundle"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/controller"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/hub/fleetview"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/member/lease"
	"github.com/flotilla-dev/flotilla/pkg/member/tunnel"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// wireControllers gives the API its previewer, inspector, proxy and planner. The proxy works until ctx ends.
// It returns a function that runs the controllers until its context ends.
func (o *Options) wireControllers(
	ctx context.Context, config *Config, etcd clientv3.KV, tunnels *tunnel.Table,
) (controlFunc, error) {
	sources, err := o.sources()
	if err != nil {
		return nil, err
	}
	c := controller.Config{
		ProbeInterval: o.ProbeInterval,
		SettleTime:    o.SettleTime,
		View:          &fleetview.View{},
		Usage:         config.API.Store.Ledger,
		Watchdog:      &watchdog.Watchdog{},
	}
	c.Config = hub.Config{
		API:    config.API.Generic.LoopbackClientConfig,
		Host:   config.API.Generic.ClientConfig,
		Turns:  budget.NewTurns(),
		Charts: sandbox.New(o.ChartLimits),
		Members: member.Options{
			Hub:          config.HubName,
			HubNamespace: o.Namespace,
			Inflight:     o.MemberInflight,
			AllowExec:    o.AllowExec,
			Tunnels:      tunnels,
			Sources:      sources,
		},
	}
	if transformers := config.API.Generic.ResourceTransformers; transformers != nil {
		// Notifications that wait are encrypted as Bundles are, because they quote the status of Bundles.
		c.Encryption = transformers.TransformerForResource(v1alpha1.Resource("bundles"))
	}
	previewer, err := preview.New(c.Config)
	if err != nil {
		return nil, err
	}
	inspector, err := inspect.New(c.Config)
	if err != nil {
		return nil, err
	}
	config.API.Proxy, err = proxy.New(ctx, c.Config, config.API.Generic.Authorization.Authorizer)
	if err != nil {
		return nil, err
	}
	config.API.Previewer = previewer
	config.API.Inspector = inspector
	config.API.Ancestry = previewer
	config.API.Planner = bundle.Planner{Hub: config.HubName, Members: c.View}
	checkWatchdog := func(*http.Request) error { return c.Watchdog.Check() }
	config.API.Generic.AddHealthChecks(healthz.NamedCheck("flotilla-controllers", checkWatchdog))
	return o.controlWith(c, config, etcd), nil
}

// controlWith returns what the leader runs: the controllers and, if the data is encrypted, its re-encryption.
func (o *Options) controlWith(c controller.Config, config *Config, etcd clientv3.KV) controlFunc {
	return func(ctx context.Context, mayWrite func() error) error {
		ctx, stop := context.WithCancel(ctx)
		var reencrypting sync.WaitGroup
		defer reencrypting.Wait()
		defer stop()
		if o.encrypts() {
			reencrypting.Go(func() { config.API.Store.Reencrypt(ctx) })
		}
		// The previewer, the inspector and the proxy keep the unguarded settings, because they work on any replica.
		leader := c
		leader.API = guarded(c.API, mayWrite)
		leader.Host = guarded(c.Host, mayWrite)
		leader.Members.MayWrite = mayWrite
		leader.Mark = o.highWaterMark(config, etcd)
		leader.Mark.MayWrite = mayWrite
		return controller.Run(ctx, leader)
	}
}

// guarded returns a configuration whose clients send a write only while mayWrite passes.
func guarded(config *rest.Config, mayWrite func() error) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return lease.Guard(next, mayWrite) })
	return config
}
