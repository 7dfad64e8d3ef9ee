package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// speedRows are the rows of the benchmark on real members. The first always runs.
var speedRows = []row{
	{"warm-up", (*bench).warmUp},
	{"burst", (*bench).rowBurst},
	{"packed", (*bench).rowPacked},
	{"distant", (*bench).rowDistant},
	{"agents", (*bench).rowAgents},
	{"proxy", (*bench).rowProxy},
	{"one", (*bench).rowOne},
	{"drift", (*bench).rowDrift},
	{"chart", (*bench).rowChart},
	{"writes", (*bench).rowWrites},
	{"blackhole", (*bench).rowBlackHole},
	{"tenfold", (*bench).rowTenfold},
	{"large", (*bench).rowLarge},
	{"versions", (*bench).rowVersions},
	{"rest", (*bench).rowRest},
	// The server deletes this row's charts some time later, which the rows above would count as writes at rest.
	{"hostile", (*bench).rowHostile},
	{"full", (*bench).rowFull},
}

// series is a burst, repeated.
type series struct {
	delivered, ready times
	costs            []cost
}

// cost is that of the median burst.
func (s *series) cost() cost { return s.costs[slices.Index(s.delivered, s.delivered.median())] }

// burst sends a batch into a quiet fleet. With untilReady, its cost includes the Bundles' last status.
func (b *bench) burst(ctx context.Context, s *series, load *batch, send sender, untilReady bool) error {
	c, err := b.measure(ctx, func() error {
		began := time.Now()
		took, err := b.deliver(ctx, load, send)
		if err != nil {
			return err
		}
		progress("  %d deliveries in %s", load.deliveries(), times{took})
		s.delivered = append(s.delivered, took)
		if untilReady {
			err = b.awaitReady(ctx, load)
			s.ready = append(s.ready, time.Since(began))
		}
		return err
	})
	s.costs = append(s.costs, c)
	return err
}

// bundleBurst measures new Bundles for the real members, and removes them.
func (b *bench) bundleBurst(ctx context.Context, s *series, objects, perBundle int) error {
	if err := b.burst(ctx, s, b.newBatch(objects, perBundle, b.realMembers()), b.createBundles, true); err != nil {
		return err
	}
	return b.clear(ctx)
}

// warmUp opens the connections and fills the caches on both paths.
func (b *bench) warmUp(ctx context.Context) error {
	for _, send := range []sender{b.applyDirectly, b.createBundles} {
		if _, err := b.deliver(ctx, b.newBatch(min(b.objects, 100), 1, b.realMembers()), send); err != nil {
			return err
		}
	}
	return b.clear(ctx)
}

// againstFloor lets the floor and Flotilla take turns, so that both meet the same machine.
func (b *bench) againstFloor(ctx context.Context, where string, perBundle int, most float64) (*series, error) {
	var floor, flotilla series
	for range b.repeats {
		if err := b.burst(ctx, &floor, b.newBatch(b.objects, 1, b.realMembers()), b.applyDirectly, false); err != nil {
			return nil, err
		}
		if err := b.clear(ctx); err != nil {
			return nil, err
		}
		if err := b.bundleBurst(ctx, &flotilla, b.objects, perBundle); err != nil {
			return nil, err
		}
	}
	work := fmt.Sprintf("%d objects, %d per Bundle%s, against the floor", b.objects, perBundle, where)
	b.report.ratio(work, flotilla.delivered, floor.delivered, most)
	b.report.took("until all say Ready", flotilla.ready...)
	b.report.otherCost(b.report.row+": the floor", floor.cost())
	b.report.cost(b.report.row+": Flotilla", flotilla.cost())
	return &flotilla, nil
}

func (b *bench) rowBurst(ctx context.Context) error {
	s, err := b.againstFloor(ctx, "", 1, 1.6)
	if err == nil {
		b.report.limit("server's peak memory after the first burst", s.costs[0].peak, 170, "%.0f MiB")
		b.report.note("after the last", figure("%.0f MiB", s.costs[len(s.costs)-1].peak))
	}
	return err
}

func (b *bench) rowPacked(ctx context.Context) error {
	_, err := b.againstFloor(ctx, "", b.perBundle, 1.2)
	return err
}

func (b *bench) rowWrites(ctx context.Context) error {
	var created, changed series
	load := b.newBatch(b.objects, 1, b.realMembers())
	if err := b.burst(ctx, &created, load, b.createBundles, true); err != nil {
		return err
	}
	edits := makeBatch(load.name+"-changed", load.name, b.objects, 1, b.realMembers())
	if err := b.burst(ctx, &changed, edits, b.changeBundles, true); err != nil {
		return err
	}
	deliveries := float64(load.deliveries())
	b.report.limit("member writes per new object", created.cost().memberWrites/deliveries, 1, "%.3f")
	b.report.limit("member writes per changed object", changed.cost().memberWrites/deliveries, 1, "%.3f")
	b.report.limit("hub writes per new Bundle", created.cost().hubWrites/float64(len(load.bundles)), 4, "%.3f")
	b.report.cost("writes: new Bundles", created.cost())
	b.report.cost("writes: changed Bundles", changed.cost())
	return b.clear(ctx)
}

func (b *bench) rowTenfold(ctx context.Context) error {
	var usual, tenfold series
	for range b.repeats {
		if err := b.bundleBurst(ctx, &usual, b.objects, 1); err != nil {
			return err
		}
	}
	if err := b.bundleBurst(ctx, &tenfold, 10*b.objects, 1); err != nil {
		return err
	}
	b.report.ratio(
		fmt.Sprintf("%d Bundles, against %d", 10*b.objects, b.objects), tenfold.delivered, usual.delivered, 11,
	)
	b.report.took("until all say Ready", tenfold.ready...)
	b.report.cost("tenfold", tenfold.cost())
	return nil
}

func (b *bench) rowBlackHole(ctx context.Context) error {
	var usual, hampered series
	for range b.repeats {
		if err := b.bundleBurst(ctx, &usual, b.objects, 1); err != nil {
			return err
		}
		if err := b.blackHoleBurst(ctx, &hampered); err != nil {
			return err
		}
	}
	b.report.ratio(
		"a burst with a fourth member black-holed, against without", hampered.delivered, usual.delivered, 1.1,
	)
	b.report.cost("blackhole: without", usual.cost())
	b.report.cost("blackhole: with", hampered.cost())
	return nil
}

// blackHoleBurst silences a working member as the burst begins, so the hub has yet to find out.
func (b *bench) blackHoleBurst(ctx context.Context, s *series) error {
	const name = "silent"
	pool, err := b.join(ctx, name, 1)
	if err != nil {
		return err
	}
	if _, err := b.deliver(ctx, b.newBatch(1, 1, inPool(name, 1)), b.createBundles); err != nil {
		return err
	}
	load := b.newBatch(b.objects, 1, b.realMembers(pool.Members[0].Name))
	err = b.burst(ctx, s, load, func(ctx context.Context, load *batch) error {
		pool.Silence()
		return b.createBundles(ctx, load)
	}, false)
	if err != nil {
		return err
	}
	pool.Heal()
	if err := b.clear(ctx); err != nil {
		return err
	}
	return b.leave(ctx, name)
}
