package worker

import (
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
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

// Pacer returns the queue that starts the work of all members. Work that should give way to that waits in it too.
func (d *Dispatcher) Pacer() *pacing.Queue { return d.pacer }

// start has a task of the member run when its turn comes. The task is called without the lock.
func (w *worker) start(priority pacing.Priority, task func()) {
	w.dispatcher.pacer.Add(priority, w.name, task)
}

// after has a function called once some time has passed. The function is called without any lock.
func (d *Dispatcher) after(wait time.Duration, call func()) clock.Timer {
	// A fake clock makes the call while it holds its own lock, which the function may need.
	return d.clock.AfterFunc(wait, func() { go call() })
}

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
		d.waitForBulk(ctx, sizeOf(due)+requestCost*len(due))
	}
}

// waitForBulk returns once the rate of large Bundles allows that many bytes, or ctx has ended.
func (d *Dispatcher) waitForBulk(ctx context.Context, bytes int) {
	now := d.clock.Now()
	reservation := d.bulk.ReserveN(now, min(bytes, bulkBurst))
	wait := reservation.DelayFrom(now)
	if wait == 0 {
		return
	}
	timer := d.clock.NewTimer(wait)
	defer timer.Stop()
	select {
	case <-timer.C():
	case <-ctx.Done():
		reservation.CancelAt(d.clock.Now())
	}
}
