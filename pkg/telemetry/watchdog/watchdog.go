// Package watchdog notices that a controller has stopped or hangs, so that the server fails its liveness check.
package watchdog

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Patience is how long a loop may be busy with one thing before it counts as hung. Whatever a loop waits for has a
// shorter deadline.
const Patience = 5 * time.Minute

// Watchdog watches loops. The zero value is ready for use.
type Watchdog struct {
	// loops holds each *Loop as a key.
	loops sync.Map
}

// Loop is one goroutine that takes up one thing after another.
type Loop struct {
	name    string
	busy    atomic.Pointer[time.Time]
	stopped atomic.Bool
}

// Watch returns a loop that is watched until ctx ends.
func (w *Watchdog) Watch(ctx context.Context, name string) *Loop {
	loop := &Loop{name: name}
	w.loops.Store(loop, nil)
	context.AfterFunc(ctx, func() { w.loops.Delete(loop) })
	return loop
}

// Busy notes that the loop takes something up.
func (l *Loop) Busy() { l.busy.Store(new(time.Now())) }

// Idle notes that the loop waits for more to do.
func (l *Loop) Idle() { l.busy.Store(nil) }

// Stopped notes that the loop has ended. That is a failure for as long as it is watched.
func (l *Loop) Stopped() { l.stopped.Store(true) }

// Check returns an error that names a loop which has stopped or hangs.
func (w *Watchdog) Check() error {
	for key := range w.loops.Range {
		loop := key.(*Loop)
		if loop.stopped.Load() {
			return fmt.Errorf("%s has stopped", loop.name)
		}
		since := loop.busy.Load()
		if since != nil && time.Since(*since) > Patience {
			return fmt.Errorf("%s has been stuck for %s", loop.name, time.Since(*since).Round(time.Second))
		}
	}
	return nil
}
