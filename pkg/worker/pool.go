package worker

import (
	"runtime"
	"runtime/metrics"
	"sync"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const (
	// poolTick is how often a pool with waiting tasks looks whether the hub has time for more.
	poolTick = 2 * time.Millisecond
	// poolPatience is after how long a waiting task is started even though the hub is busy.
	poolPatience = 20 * time.Millisecond
	// A task counts as young for one to two periods. One that takes longer is waiting for a member that is slow or dead.
	youngPeriod = 150 * time.Millisecond
	// burstTasks is how many young or waiting tasks make a burst.
	burstTasks = 8
)

// pool starts tasks in the order in which they came, as fast as the hub and the members take them.
// Without it, a change to thousands of members would hold a goroutine and buffers for each of
// its requests at once, and all other work would queue behind those.
//
// It has no fixed number of slots, because members that never answer could fill any number.
// It goes by how many goroutines are waiting for a CPU, and by how many tasks began only just now.
type pool struct {
	// limit bounds the young tasks.
	limit int
	// cpuRoom returns how many more tasks the hub has time for.
	cpuRoom func() int
	// above, if set, is a pool whose tasks go first: they count towards the limit of this one too.
	above *pool

	mu      sync.Mutex
	waiting []func()
	// watching is true while a goroutine looks after the waiting tasks.
	watching bool
	// startedAt is when a task was last started, and burstAt when that was last one of many.
	startedAt, burstAt time.Time
	// young counts the running tasks that began in the present period, and in the one before.
	young    [2]*int
	periodAt time.Time
}

// cpuRoom returns a function that says by how many the goroutines that wait for a CPU are fewer than perCPU for each.
func cpuRoom(perCPU int) func() int {
	return func() int {
		sample := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
		metrics.Read(sample)
		return perCPU*runtime.GOMAXPROCS(0) - int(sample[0].Value.Uint64())
	}
}

// run starts or queues a task. It never blocks.
func (p *pool) run(task func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting = append(p.waiting, task); len(p.waiting) == 1 && p.room() > 0 {
		go p.work(p.take())
	} else if !p.watching {
		p.watching = true
		go p.watch()
	}
}

// work runs a task, and then others for as long as there is room, on a stack that has grown already.
func (p *pool) work(task func(), young *int) {
	defer utilruntime.HandleCrash()
	for task != nil {
		task()
		p.mu.Lock()
		*young--
		if task = nil; len(p.waiting) > 0 && p.room() > 0 {
			task, young = p.take()
		}
		p.mu.Unlock()
	}
}

// watch starts the waiting tasks that no finishing task gets to, until there are none.
func (p *pool) watch() {
	for watching := true; watching; {
		time.Sleep(poolTick)
		p.mu.Lock()
		count := p.room()
		if time.Since(p.startedAt) >= poolPatience {
			count = max(count, 1)
		}
		for range min(count, len(p.waiting)) {
			go p.work(p.take())
		}
		if watching = len(p.waiting) > 0; !watching {
			p.watching, p.waiting = false, nil
		}
		p.mu.Unlock()
	}
}

// room returns how many tasks may be started now. It expects the lock to be held.
func (p *pool) room() int {
	room := p.limit - p.countYoung()
	if p.above != nil {
		p.above.mu.Lock()
		room -= p.above.countYoung() + len(p.above.waiting)
		p.above.mu.Unlock()
	}
	if room <= 0 {
		return 0
	}
	return min(room, p.cpuRoom())
}

// countYoung expects the lock to be held.
func (p *pool) countYoung() int {
	if age := time.Since(p.periodAt); age >= 2*youngPeriod {
		p.young, p.periodAt = [2]*int{new(int), new(int)}, time.Now()
	} else if age >= youngPeriod {
		p.young, p.periodAt = [2]*int{new(int), p.young[0]}, time.Now()
	}
	return *p.young[0] + *p.young[1]
}

// take returns the task that has waited longest, and the counter that it is in. It expects the lock to be held.
func (p *pool) take() (task func(), young *int) {
	task, p.waiting[0], p.waiting, p.startedAt = p.waiting[0], nil, p.waiting[1:], time.Now()
	if *p.young[0]++; *p.young[0]+*p.young[1]+len(p.waiting) >= burstTasks {
		p.burstAt = p.startedAt
	}
	return task, p.young[0]
}

// sinceBurst returns how long ago the pool last had many tasks at once.
func (p *pool) sinceBurst() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.burstAt)
}
