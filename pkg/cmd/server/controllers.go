package server

import (
	"context"
	"net/http"
	"path"
	"strings"

	"k8s.io/apiserver/pkg/server/healthz"

	"github.com/flotilla-dev/flotilla/pkg/budget"
	"github.com/flotilla-dev/flotilla/pkg/chart/runner"
	"github.com/flotilla-dev/flotilla/pkg/controller"
	"github.com/flotilla-dev/flotilla/pkg/controller/bundle"
	"github.com/flotilla-dev/flotilla/pkg/highwater"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/inspect"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/preview"
	"github.com/flotilla-dev/flotilla/pkg/store"
	"github.com/flotilla-dev/flotilla/pkg/tunnel"
	"github.com/flotilla-dev/flotilla/pkg/watchdog"
)

// wireControllers gives the API its previewer, inspector and planner, and returns what runs the controllers until its context ends.
func (o *Options) wireControllers(config *Config, connect store.Connect, tunnels *tunnel.Table) (func(context.Context) error, error) {
	sources, err := o.sources()
	if err != nil {
		return nil, err
	}
	c := controller.Config{ProbeInterval: o.ProbeInterval, SettleTime: o.SettleTime, Planner: &bundle.Planner{}, Usage: config.API.Store.Ledger, Watchdog: &watchdog.Watchdog{}, Config: hub.Config{
		API: config.API.Generic.LoopbackClientConfig, Host: config.API.Generic.ClientConfig, Turns: budget.NewTurns(), Charts: runner.New(o.ChartLimits),
		Members: member.Options{Hub: config.HubName, HubNamespace: o.Namespace, Inflight: o.MemberInflight, AllowExec: o.AllowExec, Tunnels: tunnels, Sources: sources},
	}}
	previewer, err := preview.New(c.Config)
	if err != nil {
		return nil, err
	}
	inspector, err := inspect.New(c.Config)
	if err != nil {
		return nil, err
	}
	config.API.Previewer, config.API.Inspector, config.API.Planner = previewer, inspector, c.Planner
	config.API.Generic.AddHealthChecks(healthz.NamedCheck("flotilla-controllers", func(*http.Request) error { return c.Watchdog.Check() }))
	return func(ctx context.Context) error {
		return o.withMark(ctx, config, connect, func(mark *highwater.Mark) error {
			c.Mark = mark
			return controller.Run(ctx, c)
		})
	}, nil
}

// withMark calls use with the high-water mark, whose connection to etcd lasts until that returns.
func (o *Options) withMark(ctx context.Context, config *Config, connect store.Connect, use func(*highwater.Mark) error) error {
	storage := &o.Recommended.Etcd.StorageConfig
	etcd, err := connect(ctx, storage.Transport)
	if err != nil {
		return err
	}
	defer etcd.Close()
	return use(&highwater.Mark{
		Etcd: etcd, Prefix: strings.TrimSuffix(path.Join("/", storage.Prefix), "/") + "/",
		Host: config.Host.CoreV1().ConfigMaps(o.Namespace), ConfigMap: hubConfigMap,
	})
}
