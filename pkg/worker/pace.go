package worker

import (
	"context"
	"runtime"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// newPools returns the pool for changes, and the one for checks, which gets only what the first leaves.
func newPools() (changes, checks *pool) {
	changes = &pool{limit: 256 * runtime.GOMAXPROCS(0), cpuRoom: cpuRoom(32)}
	return changes, &pool{limit: 16 * runtime.GOMAXPROCS(0), cpuRoom: cpuRoom(2), above: changes}
}

// Bundles of bulkSize and more share one rate, in bytes a second, over all members.
// Sent as fast as possible to many members, they would take all of the hub's CPU and
// gigabytes of buffers. A rate, unlike a number of slots, cannot be held by a dead member.
const (
	bulkSize  = 1 << 20
	bulkRate  = 32 << 20
	bulkBurst = 16 << 20
	// requestCost is how many bytes take the hub as long as a request does.
	requestCost = 16 << 10
)

const (
	// burstOverAfter is how long the pools must have been calm for a burst to count as over.
	burstOverAfter = 100 * time.Millisecond
	// maxYield is how long other work waits for that.
	maxYield = 500 * time.Millisecond
)

func sizeOf(objects []*manifest.Object) (bytes int) {
	for _, object := range objects {
		bytes += len(object.Body)
	}
	return bytes
}

// paceOf returns what holds back the applies of a large Bundle, and nil for any other.
func (d *Dispatcher) paceOf(objects []*manifest.Object) func(context.Context, []*manifest.Object) {
	if sizeOf(objects) < bulkSize {
		return nil
	}
	return func(ctx context.Context, due []*manifest.Object) {
		// It fails only once ctx has ended, and then so do the applies.
		_ = d.bulk.WaitN(ctx, min(sizeOf(due)+requestCost*len(due), bulkBurst))
	}
}

// Yield waits until a burst of syncs is over, but not for longer than maxYield.
// Background work calls it before each step, and so only trickles during a burst.
func (d *Dispatcher) Yield(ctx context.Context) {
	for deadline := time.Now().Add(maxYield); ctx.Err() == nil; {
		wait := min(burstOverAfter-min(d.changes.sinceBurst(), d.checks.sinceBurst()), time.Until(deadline))
		if wait <= 0 {
			return
		}
		time.Sleep(wait)
	}
}
