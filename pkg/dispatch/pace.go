package dispatch

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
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
	// lull is how long no delivery must have ended for the dispatcher to count as idle.
	lull = 20 * time.Millisecond
	// maxYield bounds how long other work waits for that.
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

// AwaitLull holds the caller back for a moment while deliveries follow each other
// closely, so that during a burst work that can wait only trickles.
func (d *Dispatcher) AwaitLull() {
	for began := time.Now(); time.Since(began) < maxYield; {
		wait := time.Until(time.Unix(0, d.delivered.Load()).Add(lull))
		if wait <= 0 {
			return
		}
		time.Sleep(wait)
	}
}
