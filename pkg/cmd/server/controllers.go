package server

import (
	"context"

	"github.com/flotilla-dev/flotilla/pkg/controller"
	"github.com/flotilla-dev/flotilla/pkg/controller/bundle"
	"github.com/flotilla-dev/flotilla/pkg/preview"
)

// wireControllers gives the API its previewer and its planner, and returns what runs the controllers until its context ends.
func (o *Options) wireControllers(config *Config) (func(context.Context) error, error) {
	c := controller.Config{
		Hub: config.API.Generic.LoopbackClientConfig, Host: config.API.Generic.ClientConfig,
		HubName: config.HubName, Namespace: o.Namespace,
		MemberInflight: o.MemberInflight, ProbeInterval: o.ProbeInterval, AllowExec: o.AllowExec,
		Planner: &bundle.Planner{},
	}
	previewer, err := preview.New(c)
	if err != nil {
		return nil, err
	}
	config.API.Previewer, config.API.Planner = previewer, c.Planner
	return func(ctx context.Context) error { return controller.Run(ctx, c) }, nil
}
