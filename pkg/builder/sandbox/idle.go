package sandbox

import (
	"sync"
	"time"
)

// idleFor is how long a child waits for a further job.
const idleFor = 500 * time.Millisecond

// idleChildren keeps children between jobs. Starting a process costs ten times what a small chart does, and a chart
// that draws is rendered for each member. A child works for one share only, so that it holds nothing of another
// tenant's.
type idleChildren struct {
	mu       sync.Mutex
	children map[*child]*pause
	// waiting counts those who wait for the memory to start a child.
	waiting int
}

// pause is the time of one child between two jobs.
type pause struct{ share string }

// take returns a child that has worked for a share, or nil.
func (i *idleChildren) take(share string) *child {
	i.mu.Lock()
	defer i.mu.Unlock()
	for c, p := range i.children {
		if p.share == share {
			delete(i.children, c)
			return c
		}
	}
	return nil
}

// keep stops a child unless it has most of its CPU time left, and nobody needs its memory.
func (i *idleChildren) keep(share string, c *child) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if c.spent > c.limits.CPU/4 || i.waiting > 0 {
		stopSoon(c)
		return
	}
	if i.children == nil {
		i.children = map[*child]*pause{}
	}
	p := &pause{share}
	i.children[c] = p
	time.AfterFunc(idleFor, func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		if i.children[c] == p {
			delete(i.children, c)
			stopSoon(c)
		}
	})
}

// makeRoom stops all idle children, and keeps none until done is called.
func (i *idleChildren) makeRoom() (done func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.waiting++
	for c := range i.children {
		stopSoon(c)
	}
	clear(i.children)
	return func() {
		i.mu.Lock()
		defer i.mu.Unlock()
		i.waiting--
	}
}

func stopSoon(c *child) {
	go func() { _ = c.stop() }() // It has no job whose ending could matter.
}
