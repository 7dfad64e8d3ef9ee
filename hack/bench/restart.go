package main

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

func (b *bench) rowRest(ctx context.Context) error {
	if err := b.burst(ctx, &series{}, b.newBatch(b.objects, 1, b.realMembers()), b.createBundles, true); err != nil {
		return err
	}
	if _, err := b.atRest(ctx); err != nil {
		return err
	}
	took, c, err := b.restart(ctx, b.objects, len(b.fleet.Members), func() error { return nil })
	if err != nil {
		return err
	}
	b.report.limit("member writes after a restart", c.memberWrites, 0, "%.0f")
	b.report.took("resynchronised in", took)
	return b.clear(ctx)
}

func (b *bench) atRest(ctx context.Context) (cost, error) {
	c, err := b.measure(ctx, func() error { return pause(ctx, b.rest) })
	if err == nil {
		b.report.limit("hub and member writes in "+b.rest.String()+" at rest", c.hubWrites+c.memberWrites, 0, "%.0f")
		b.report.cost("rest", c)
	}
	return c, err
}

// restart returns the time from starting a new server until it has checked that many Bundles, with that
// many watches on members. As soon as the host serves its API, meanwhile is called.
func (b *bench) restart(
	ctx context.Context, bundles, watches int, meanwhile func() error,
) (took time.Duration, c cost, err error) {
	server := b.fleet.Server
	if err := server.Stop(); err != nil {
		return 0, cost{}, err
	}
	used := b.cpu()
	began := time.Now()
	used.server = 0
	if err := server.Start(ctx); err != nil {
		return 0, cost{}, err
	}
	progress("  serving after %s", times{time.Since(began)})
	c, err = b.costSince(ctx, nil, used, func() error {
		if err := meanwhile(); err != nil {
			return err
		}
		var earlier fleet.Metrics
		return until(ctx, 1100*time.Millisecond, func() (string, error) {
			now, err := server.Metrics(ctx)
			if err != nil || earlier.Resynchronised(now, bundles, watches) {
				return "", err
			}
			earlier = now
			took = time.Since(began)
			return "the server has not resynchronised", nil
		})
	})
	if err == nil {
		b.report.cost("restart", c)
	}
	return took, c, err
}
