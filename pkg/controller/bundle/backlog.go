package bundle

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

const (
	// backlogPause is the least time between two backlogs, so that many hand-overs share one.
	backlogPause = 10 * time.Millisecond
	listTimeout  = 5 * time.Second
	// catchUpTimeout is short, since a ClusterBundle that was deleted right after the
	// list will never be heard of again.
	catchUpTimeout = 2 * time.Second
	catchUpPoll    = 5 * time.Millisecond
)

// backlog draws up an assignment.Backlog when a worker has reported that it needs one.
type backlog struct {
	clusterBundles metadata.ResourceInterface
	cache          *bundleCache
	requested      chan struct{}
	// lagging, if set, returns the followers of sources that have not resolved the same commit.
	lagging func() []assignment.Followers
	// changes counts what could make a Bundle drop an object.
	changes atomic.Uint64

	// The rest belongs to whoever calls next.
	// caughtUpWith is the number of changes as of which the cache is known to have every ClusterBundle.
	caughtUpWith uint64
	last         assignment.Backlog
}

func newBacklog(clusterBundles metadata.ResourceInterface, cache *bundleCache) *backlog {
	return &backlog{clusterBundles: clusterBundles, cache: cache, requested: make(chan struct{}, 1)}
}

// noteChange must be called before any decision can be made on the change.
func (b *backlog) noteChange() { b.changes.Add(1) }

func (b *backlog) request() {
	select {
	case b.requested <- struct{}{}:
	default:
	}
}

// publishBacklogs sends the workers a new backlog after each request, as soon as there is anything new to say.
func (c *Controller) publishBacklogs(ctx context.Context) {
	loop := c.Watchdog.Watch(ctx, "the publisher of backlogs")
	for {
		select {
		case <-c.backlog.requested:
		case <-ctx.Done():
			return
		}
		loop.Busy()
		if backlog := c.backlog.next(ctx); backlog != nil {
			c.Dispatcher.SetBacklog(backlog)
		}
		loop.Idle()
		time.Sleep(backlogPause)
	}
}

// next returns a new backlog, or nil if nothing has happened since the last.
func (b *backlog) next(ctx context.Context) *assignment.Backlog {
	if b.last.Taken == assignment.Tick(b.cache.clock.Load()) && b.last.Failure == "" {
		return nil
	}
	taken := b.cache.tick()
	if err := b.catchUp(ctx); err != nil {
		b.last.Failure = message.Shorten(err.Error())
	} else {
		b.last = *b.draw(taken)
	}
	return new(b.last)
}

// draw asks about sources first.
// A Bundle that has resolved a commit by then is either undecided or has its assignments.
func (b *backlog) draw(taken assignment.Tick) *assignment.Backlog {
	var lagging []assignment.Followers
	if b.lagging != nil {
		lagging = b.lagging()
	}
	drawn := b.cache.backlog(taken)
	drawn.Lagging = lagging
	return drawn
}

// catchUp returns once the cache has the ClusterBundles as they were at the latest change. An object is
// added to its next Bundle before its owner drops it, but Bundles and ClusterBundles come through
// separate watches, so the controller can hear of the drop first.
func (b *backlog) catchUp(ctx context.Context) error {
	changes := b.changes.Load()
	if b.caughtUpWith == changes {
		return nil
	}
	listCtx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	list, err := b.clusterBundles.List(listCtx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing ClusterBundles: %w", err)
	}
	err = wait.PollUntilContextTimeout(ctx, catchUpPoll, catchUpTimeout, true, func(context.Context) (bool, error) {
		list.Items = slices.DeleteFunc(list.Items, b.cached)
		return len(list.Items) == 0, nil
	})
	if err != nil {
		return fmt.Errorf("waiting to hear of the latest change to ClusterBundle %s: %w", list.Items[0].Name, err)
	}
	b.caughtUpWith = changes
	return nil
}

// cached reports whether the cache is up to date with a ClusterBundle. One that is being
// deleted does not matter: it takes nothing over, and may have left the cache by now.
func (b *backlog) cached(stored metav1.PartialObjectMetadata) bool {
	known := b.cache.bundle(manifest.Owner{Name: stored.Name})
	return stored.DeletionTimestamp != nil || known != nil && !newer(&stored, known)
}
