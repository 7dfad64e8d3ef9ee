package dispatch

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	// changeSlots is how many syncs and connections that somebody waits for are worked on at once, over all members.
	changeSlots = 512
	// checkSlots is how many members are connected or checked at once after a restart.
	checkSlots = 64
)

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
	// idleAfter is how long the pools must have been empty for a burst of work to count as over.
	idleAfter = 20 * time.Millisecond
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

// Yield waits until no sync is under way, but not for longer than maxYield.
// Background work calls it before each step, and so only trickles during a burst.
func (d *Dispatcher) Yield(ctx context.Context) {
	for began := time.Now(); time.Since(began) < maxYield && ctx.Err() == nil; {
		idle := min(d.changes.idleFor(), d.checks.idleFor())
		if idle >= idleAfter {
			return
		}
		time.Sleep(idleAfter - idle)
	}
}
