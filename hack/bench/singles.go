package main

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// gap lets the status writes of one change finish before the next is timed.
const gap = 100 * time.Millisecond

// single times one new ConfigMap, and then leaves a gap.
func (b *bench) single(ctx context.Context, into *times, to target, send sender) error {
	took, err := b.deliver(ctx, b.newBatch(1, 1, to), send)
	if err != nil {
		return err
	}
	*into = append(*into, took)
	return pause(ctx, gap)
}

// singlesAgainstFloor lets a sample of Flotilla's and one change of the floor take turns.
func (b *bench) singlesAgainstFloor(ctx context.Context, work string, sample func(i int, into *times) error) error {
	var floor, flotilla times
	c, err := b.measure(ctx, func() (err error) {
		for i := 0; i < b.samples && err == nil; i++ {
			err = b.single(ctx, &floor, b.realMembers(), b.applyDirectly)
			if err == nil {
				err = sample(i, &flotilla)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	b.report.ratio(work+", against the floor's one change", flotilla, floor, 3)
	b.report.cost(fmt.Sprintf("%s: %d of each", b.report.row, b.samples), c)
	return b.clear(ctx)
}

func (b *bench) rowOne(ctx context.Context) error {
	return b.singlesAgainstFloor(ctx, "one new Bundle", func(_ int, into *times) error {
		return b.single(ctx, into, b.realMembers(), b.createBundles)
	})
}

// rowDrift edits each object only once, because the hub backs off from a fight.
func (b *bench) rowDrift(ctx context.Context) error {
	load := b.newBatch(b.samples, 1, b.realMembers())
	if _, err := b.deliver(ctx, load, b.createBundles); err != nil {
		return err
	}
	if err := b.awaitReady(ctx, load); err != nil {
		return err
	}
	edit := fmt.Appendf(nil, `{"data":{"value":%q}}`, drifted)
	return b.singlesAgainstFloor(ctx, "drift until repaired", func(i int, into *times) error {
		one := &batch{name: load.name, configMaps: load.configMaps[i : i+1], copies: 1}
		took, err := b.deliver(ctx, one, func(ctx context.Context, one *batch) error {
			configMaps := b.direct[i%len(b.direct)].CoreV1().ConfigMaps(namespace)
			_, err := configMaps.Patch(ctx, one.configMaps[0].name, types.MergePatchType, edit, metav1.PatchOptions{})
			return err
		})
		if err != nil {
			return err
		}
		*into = append(*into, took)
		return pause(ctx, gap)
	})
}
