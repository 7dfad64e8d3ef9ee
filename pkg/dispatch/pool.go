package dispatch

import (
	"sync"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// slotLease is how long a task may keep its slot.
const slotLease = 250 * time.Millisecond

// pool runs tasks in the order in which they came, and only so many at once. Without it, a change
// to thousands of members would hold a goroutine and buffers for every one of its requests.
//
// A task that takes longer than slotLease is waiting for its member, not for the hub. It then goes
// on without a slot, so that members that never answer cannot fill the pool.
type pool struct {
	slots int

	mu      sync.Mutex
	waiting []func()
	taken   int
	// idleSince is when the last slot was given back.
	idleSince time.Time
}

func newPool(slots int) *pool { return &pool{slots: slots} }

// run queues a task. It never blocks.
func (p *pool) run(task func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken < p.slots {
		p.taken++
		go p.work(task)
	} else {
		p.waiting = append(p.waiting, task)
	}
}

// work uses one slot for a task and those that follow it.
func (p *pool) work(task func()) {
	defer utilruntime.HandleCrash()
	if task == nil {
		return
	}
	lease := time.AfterFunc(slotLease, func() { p.work(p.next()) })
	for task(); lease.Stop(); task() {
		if task = p.next(); task == nil {
			return
		}
		lease.Reset(slotLease)
	}
}

// next returns the task that has waited longest. If there is none, it gives the caller's slot back.
func (p *pool) next() (task func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 {
		p.waiting, p.idleSince = nil, time.Now()
		p.taken--
		return nil
	}
	task, p.waiting[0], p.waiting = p.waiting[0], nil, p.waiting[1:]
	return task
}

// idleFor returns for how long no task has had a slot.
func (p *pool) idleFor() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken > 0 {
		return 0
	}
	return time.Since(p.idleSince)
}
