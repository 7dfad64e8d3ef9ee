package server

import (
	"context"

	"net/http"

	"k8s.io/apiserver/pkg/server/healthz"

	"github.com/flotilla-dev/flotilla/pkg/controller"
	"github.com/flotilla-dev/flotilla/pkg/controller/bundle"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/preview"
	"github.com/flotilla-dev/flotilla/pkg/watchdog"
)

// wireControllers gives the API its previewer and its planner, and returns what runs the controllers until its context ends.
func (o *Options) wireControllers(config *Config) (func(context.Context) error, error) {
	c := controller.Config{ProbeInterval: o.ProbeInterval, Planner: &bundle.Planner{}, Usage: config.API.Store.Ledger, Watchdog: &watchdog.Watchdog{}, Config: hub.Config{
		API: config.API.Generic.LoopbackClientConfig, Host: config.API.Generic.ClientConfig,
		Members: member.Options{Hub: config.HubName, HubNamespace: o.Namespace, Inflight: o.MemberInflight, AllowExec: o.AllowExec},
	}}
	previewer, err := preview.New(c.Config)
	if err != nil {
		return nil, err
	}
	config.API.Previewer, config.API.Planner = previewer, c.Planner
	config.API.Generic.AddHealthChecks(healthz.NamedCheck("flotilla-controllers", func(*http.Request) error { return c.Watchdog.Check() }))
	return func(ctx context.Context) error { return controller.Run(ctx, c) }, nil
}
