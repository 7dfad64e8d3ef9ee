// Package workers runs the workers of a controller's queue.
package workers

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
)

// itemTime ends the requests for one item well before the watchdog takes its worker for stuck.
const itemTime = watchdog.Patience / 2

// Run has count workers handle the items of a queue until ctx ends. An item that fails is
// logged under the key, and tried again after a pause that grows to ten seconds.
func Run[T comparable](ctx context.Context, dog *watchdog.Watchdog, key string, queue workqueue.TypedDelayingInterface[T], count int, handle func(context.Context, T) error) {
	context.AfterFunc(ctx, queue.ShutDown)
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[T](20*time.Millisecond, 10*time.Second)
	var running sync.WaitGroup
	for range count {
		running.Go(func() {
			defer utilruntime.HandleCrashWithContext(ctx)
			loop, yielded := dog.Watch(ctx, "a worker of the "+key+" controller"), time.Now()
			defer loop.Stopped()
			for item, closed := queue.Get(); !closed && ctx.Err() == nil; item, closed = queue.Get() {
				loop.Busy()
				itemCtx, cancel := context.WithTimeout(ctx, itemTime)
				err := handle(itemCtx, item)
				if cancel(); err == nil {
					backoff.Forget(item)
				} else {
					if !Overtaken(err) {
						klog.ErrorS(err, "Reconciling failed and will be retried", key, item)
					}
					queue.AddAfter(item, backoff.When(item))
				}
				queue.Done(item)
				loop.Idle()
				// A worker with a long queue never blocks, and would keep its CPU from requests for ten milliseconds at a time.
				if time.Since(yielded) > time.Millisecond {
					runtime.Gosched()
					yielded = time.Now()
				}
			}
		})
	}
	running.Wait()
}

// Overtaken reports whether a request failed only because its object has changed or the server is stopping.
func Overtaken(err error) bool { return apierrors.IsConflict(err) || errors.Is(err, context.Canceled) }
