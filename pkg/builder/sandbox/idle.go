package sandbox

import (
	"sync"
	"time"
)

// reuseFor is for how long after its start a child takes further jobs. That bounds how much of its CPU limit
// the earlier ones have used.
const reuseFor = 500 * time.Millisecond

// idleChildren keeps children between jobs. Starting a process costs ten times what a small chart does, and a chart
// that draws is rendered for each member. A child works for one share only, so that it holds nothing of another
// tenant's.
type idleChildren struct {
	mu sync.Mutex
	// shares has that of each child.
	shares map[*child]string
	// waiting counts those who wait for the memory to start a child.
	waiting int
}

// take returns a child that has worked for a share, or nil.
func (i *idleChildren) take(share string) *child {
	i.mu.Lock()
	defer i.mu.Unlock()
	for c, its := range i.shares {
		if its == share {
			delete(i.shares, c)
			return c
		}
	}
	return nil
}

// keep stops a child unless it may take another job, and nobody needs its memory.
func (i *idleChildren) keep(share string, c *child) {
	left := reuseFor - time.Since(c.started)
	i.mu.Lock()
	defer i.mu.Unlock()
	if left <= 0 || i.waiting > 0 {
		stopSoon(c)
		return
	}
	if i.shares == nil {
		i.shares = map[*child]string{}
	}
	i.shares[c] = share
	time.AfterFunc(left, func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		if _, isIdle := i.shares[c]; isIdle {
			delete(i.shares, c)
			stopSoon(c)
		}
	})
}

// makeRoom stops all idle children, and keeps none until done is called.
func (i *idleChildren) makeRoom() (done func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.waiting++
	for c := range i.shares {
		stopSoon(c)
	}
	clear(i.shares)
	return func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.waiting--
	}
}

func stopSoon(c *child) {
	go func() { _ = c.stop() }() // It has no job whose ending could matter.
}
