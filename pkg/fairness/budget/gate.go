// Package budget shares the server's CPU and memory among namespaces. A Gate makes work wait for
// room, an Allowance refuses what would stay in memory, and a Meter is charged as a computation goes on.
// ClusterBundles count as the namespace "".
package budget

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
	"k8s.io/utils/clock"
)

// Gate admits work by weight. A namespace gets at most its share, so the rest is always there for others.
type Gate struct {
	share int64
	total *semaphore.Weighted
	// clock times the turns of the meters that wait at this gate.
	clock clock.PassiveClock

	mu     sync.Mutex
	shares map[string]*gateShare
}

type gateShare struct {
	*semaphore.Weighted
	// users counts those who hold a part of the share or wait for one.
	users int
}

// NewGate returns a gate with a share for each namespace, and a total for all of them.
func NewGate(share, total int64) *Gate {
	return &Gate{
		share:  share,
		total:  semaphore.NewWeighted(total),
		clock:  clock.RealClock{},
		shares: map[string]*gateShare{},
	}
}

// Enter waits for room, in the order of arrival, until ctx ends. Work that weighs
// more than the share takes all of the share. leave may be called more than once.
func (g *Gate) Enter(ctx context.Context, namespace string, weight int64) (leave func(), err error) {
	return g.enter(namespace, weight, func(s *semaphore.Weighted, weight int64) error {
		return s.Acquire(ctx, weight)
	})
}

// TryEnter is Enter without the wait. It returns nil if there is no room.
func (g *Gate) TryEnter(namespace string, weight int64) (leave func()) {
	leave, _ = g.enter(namespace, weight, func(s *semaphore.Weighted, weight int64) error {
		if !s.TryAcquire(weight) {
			return context.DeadlineExceeded
		}
		return nil
	})
	return leave
}

func (g *Gate) enter(namespace string, weight int64, acquire func(*semaphore.Weighted, int64) error) (func(), error) {
	weight = min(weight, g.share)
	share := g.use(namespace, 1)
	// The share comes first, so that a namespace never has more than its share waiting for the total.
	if err := acquire(share, weight); err != nil {
		g.use(namespace, -1)
		return nil, err
	}
	if err := acquire(g.total, weight); err != nil {
		share.Release(weight)
		g.use(namespace, -1)
		return nil, err
	}
	return sync.OnceFunc(func() {
		g.total.Release(weight)
		share.Release(weight)
		g.use(namespace, -1)
	}), nil
}

// use changes the number of users of a namespace's share, and returns the share. One with no users is dropped.
func (g *Gate) use(namespace string, users int) *semaphore.Weighted {
	g.mu.Lock()
	defer g.mu.Unlock()
	share := g.shares[namespace]
	if share == nil {
		share = &gateShare{Weighted: semaphore.NewWeighted(g.share)}
		g.shares[namespace] = share
	}
	share.users += users
	if share.users == 0 {
		delete(g.shares, namespace)
	}
	return share.Weighted
}
