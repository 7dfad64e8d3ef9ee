package server

import (
	"context"
)

// wireControllers gives the API its previewer, and returns what runs the controllers until its context ends.
func (o *Options) wireControllers(*Config) (func(context.Context) error, error) {
	return func(ctx context.Context) error {
		<-ctx.Done()
		return nil
	}, nil
}
