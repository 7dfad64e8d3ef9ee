package main

import (
	"context"
	"fmt"
	"os"
	"time"
)

const scalePool = "member"

// scaleRows are the rows of the benchmark on simulated members. The first two always run.
var scaleRows = []row{
	{"join", (*bench).scaleJoin},
	{"deliver", (*bench).scaleDeliver},
	{"one", (*bench).scaleOne},
	{"rest", (*bench).scaleRest},
	{"restart", (*bench).scaleRestart},
}

// scaleMemory is in MiB.
const scaleMemory = 1536

func (b *bench) scaleJoin(ctx context.Context) error {
	c, err := b.measure(ctx, func() error {
		began := time.Now()
		pool, err := b.join(ctx, scalePool, b.members)
		if err == nil {
			b.report.note(fmt.Sprintf("%d simulated members Ready, on %d connections", b.members, pool.Connections.Load()), times{time.Since(began)}.String())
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
	b.report.limit(fmt.Sprintf("%d Bundles on %d members each", b.bundles, b.count), s.delivered[0].Seconds(), 120, "%.1f s")
	b.report.note("until all say Ready", s.ready.String())
	b.report.note("peak memory of this process", figure("%.0f MiB", peakMiB(os.Getpid())))
	b.report.limit("server's peak memory", s.cost().peak, scaleMemory, "%.0f MiB")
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
		b.report.limit("server's CPU at rest", c.cpu.server/b.rest.Seconds(), 0.1, "%.3f cores")
		b.report.limit("server's peak memory by then", c.peak, scaleMemory, "%.0f MiB")
	}
	return err
}

func (b *bench) scaleRestart(ctx context.Context) error {
	var meanwhile times
	pool := b.pools[scalePool]
	before := pool.Writes.Load()
	// The new Bundle goes to members that have its namespace, so that each gets one write.
	used := b.arrivals.members()
	to := target{copies: b.count}
	to.placement.Clusters = used[:b.count]
	took, c, err := b.restart(ctx, b.bundles+1, len(used), func() error { return b.single(ctx, &meanwhile, to, b.createBundles) })
	if err != nil {
		return err
	}
	b.report.limit("resynchronised after a restart", took.Seconds(), 60, "%.1f s")
	b.report.note("a new Bundle, created once the API is back", meanwhile.String())
	b.report.limit("member writes after a restart, that Bundle's aside", float64(pool.Writes.Load()-before-int64(b.count)), 0, "%.0f")
	b.report.limit("server's peak memory after a restart", c.peak, scaleMemory, "%.0f MiB")
	return nil
}
