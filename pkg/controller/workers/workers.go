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

const (
	// itemTime ends the requests for one item well before the watchdog takes its worker for stuck.
	itemTime = watchdog.Patience / 2
	// An item that fails is tried again after firstRetry, and after twice as long each further time.
	firstRetry = 20 * time.Millisecond
	lastRetry  = 10 * time.Second
)

// Run has count workers handle the items of a queue until ctx ends. An item that fails is
// logged under the key, and tried again after a pause that grows to ten seconds.
func Run[T comparable](
	ctx context.Context, dog *watchdog.Watchdog, key string,
	queue workqueue.TypedDelayingInterface[T], count int, handle func(context.Context, T) error,
) {
	context.AfterFunc(ctx, queue.ShutDown)
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[T](firstRetry, lastRetry)
	config := workqueue.TypedRateLimitingQueueConfig[T]{DelayingQueue: queue}
	p := pool[T]{key: key, queue: workqueue.NewTypedRateLimitingQueueWithConfig(backoff, config), handle: handle}
	var running sync.WaitGroup
	for range count {
		running.Go(func() { p.work(ctx, dog) })
	}
	running.Wait()
}

// pool is what the workers of one queue share.
type pool[T comparable] struct {
	key    string
	queue  workqueue.TypedRateLimitingInterface[T]
	handle func(context.Context, T) error
}

func (p pool[T]) work(ctx context.Context, dog *watchdog.Watchdog) {
	defer utilruntime.HandleCrashWithContext(ctx)
	loop := dog.Watch(ctx, "a worker of the "+p.key+" controller")
	defer loop.Stopped()
	yielded := time.Now()
	for {
		item, closed := p.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		loop.Busy()
		p.process(ctx, item)
		loop.Idle()
		// A worker with a long queue never blocks, and would keep its core from requests for ten milliseconds.
		// Yielding after every item would put each behind all that can run.
		if time.Since(yielded) > time.Millisecond {
			runtime.Gosched()
			yielded = time.Now()
		}
	}
}

func (p pool[T]) process(ctx context.Context, item T) {
	defer p.queue.Done(item)
	ctx, cancel := context.WithTimeout(ctx, itemTime)
	defer cancel()
	err := p.handle(ctx, item)
	if err == nil {
		p.queue.Forget(item)
		return
	}
	if !Overtaken(err) {
		klog.ErrorS(err, "Reconciling failed and will be retried", p.key, item)
	}
	p.queue.AddRateLimited(item)
}

// Overtaken reports whether a request failed only because its object has changed or the server is stopping.
func Overtaken(err error) bool { return apierrors.IsConflict(err) || errors.Is(err, context.Canceled) }
