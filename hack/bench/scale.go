package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const scalePool = "member"

// scaleRows are the rows of the benchmark on simulated members. The first two always run.
var scaleRows = []row{
	{"join", (*bench).scaleJoin},
	{"deliver", (*bench).scaleDeliver},
	{"one", (*bench).scaleOne},
	{"rest", (*bench).scaleRest},
	{"page", (*bench).scalePage},
	{"get", (*bench).scaleGet},
	{"restart", (*bench).scaleRestart},
	{"search", (*bench).scaleSearch},
	{"chart", (*bench).scaleChart},
	{"agents", (*bench).scaleAgents},
}

// memoryTarget is in MiB.
func (b *bench) memoryTarget() float64 {
	switch {
	case b.count > 100:
		return 2560
	case b.members > 1000:
		return 1536
	}
	return 700
}

func (b *bench) scaleJoin(ctx context.Context) error {
	c, err := b.measure(ctx, func() error {
		began := time.Now()
		pool, err := b.join(ctx, scalePool, b.members)
		if err != nil {
			return err
		}
		b.report.took(fmt.Sprintf("%d simulated members Ready", b.members), time.Since(began))
		b.report.note("their connections", fmt.Sprint(pool.Connections.Load()))
		err = b.awaitMembers(ctx, v1alpha1.ConditionSearched)
		if err == nil {
			b.report.took("and searched", time.Since(began))
		}
		return err
	})
	b.report.cost("join", c)
	return err
}

func (b *bench) scaleDeliver(ctx context.Context) error {
	var s series
	load := b.newBatch(b.bundles, 1, inPool(scalePool, b.count))
	if err := b.burst(ctx, &s, load, b.createBundles, true); err != nil {
		return err
	}
	work := fmt.Sprintf("%d Bundles on %d members each", b.bundles, b.count)
	b.report.limit(work, s.delivered[0].Seconds(), 120*max(1, float64(load.deliveries())/1e5), "%.1f s")
	b.report.took("until all say Ready", s.ready...)
	b.report.note("peak memory of this process", figure("%.0f MiB", peakMiB(os.Getpid())))
	b.report.limit("server's peak memory", s.cost().peak, b.memoryTarget(), "%.0f MiB")
	b.report.cost("deliver", s.cost())
	return nil
}

func (b *bench) scaleOne(ctx context.Context) error {
	var placed times
	c, err := b.measure(ctx, func() (err error) {
		for i := 0; i < b.samples && err == nil; i++ {
			err = b.single(ctx, &placed, inPool(scalePool, b.count), b.createBundles)
		}
		return err
	})
	if err != nil {
		return err
	}
	b.bundles += b.samples
	b.report.limit("one more placement, 90th percentile", placed.percentile(90).Seconds(), 1, "%.3f s")
	b.report.note("median", placed.String())
	b.report.cost(fmt.Sprintf("one: %d placements", b.samples), c)
	return nil
}

func (b *bench) scaleRest(ctx context.Context) error {
	c, err := b.atRest(ctx)
	if err == nil {
		b.report.limit("server's CPU at rest", c.cpu.server/b.rest.Seconds(), 0.08, "%.3f cores")
		b.report.limit("server's peak memory by then", c.peak, b.memoryTarget(), "%.0f MiB")
	}
	return err
}

// scaleRestart restarts the server several times, because one restart can take half as long again as the next.
func (b *bench) scaleRestart(ctx context.Context) error {
	pool := b.pools[scalePool]
	before := pool.Writes.Load()
	// Each new Bundle goes to members that have its namespace, so that each gets one write.
	used := b.arrivals.members()
	to := target{copies: b.count}
	to.placement.Clusters = used[:b.count]
	var (
		resynchronised, meanwhile times
		peak                      float64
	)
	for range b.repeats {
		b.bundles++
		took, c, err := b.restart(ctx, b.bundles, len(used), func() error {
			return b.single(ctx, &meanwhile, to, b.createBundles)
		})
		if err != nil {
			return err
		}
		resynchronised = append(resynchronised, took)
		peak = max(peak, c.peak)
	}
	b.report.limit("resynchronised after a restart", resynchronised.median().Seconds(), 60, "%.1f s")
	b.report.note("with its range", resynchronised.String())
	b.report.limit("a new Bundle, created once the API is back", meanwhile.median().Seconds(), 2, "%.2f s")
	b.report.note("with its range", meanwhile.String())
	writes := pool.Writes.Load() - before - int64(b.repeats*b.count)
	b.report.limit("member writes after a restart, that Bundle's aside", float64(writes), 0, "%.0f")
	b.report.limit("server's peak memory after a restart", peak, b.memoryTarget(), "%.0f MiB")
	return nil
}

// scaleSearch waits for the searches that go on in the background after a restart.
func (b *bench) scaleSearch(ctx context.Context) error {
	began := time.Now()
	before, err := b.fleet.Server.Metrics(ctx)
	if err != nil {
		return err
	}
	c, err := b.costSince(ctx, before, b.cpu(), func() error { return b.awaitSearches(ctx) })
	if err == nil {
		b.report.took("all members searched, after a further", time.Since(began))
		b.report.limit("server's peak memory by then", c.peak, b.memoryTarget(), "%.0f MiB")
		b.report.cost("search", c)
	}
	return err
}
