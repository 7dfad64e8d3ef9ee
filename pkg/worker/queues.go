package worker

import (
	"time"

	"github.com/flotilla-dev/flotilla/pkg/fairness/fairqueue"
)

const (
	// changesPerTurn is how many syncs a member begins in one turn. Requests that follow each other
	// on one connection share system calls and CPU caches, which saves about a quarter of their cost.
	changesPerTurn = 8
	// slowCheck is how long one check may hold up the others of its member.
	slowCheck = 100 * time.Millisecond
)

// urgency says which of a worker's queues a delivery waits in.
type urgency uint8

const (
	notDue urgency = iota
	// check is for a sync that is expected to find the member as status has it, as after a restart.
	check
	// change is for a sync that somebody may be waiting for.
	change
)

// queues hold the deliveries of one member that are due for a sync. In each, namespaces take turns,
// and one namespace has at most as many syncs under way as the member takes requests at once.
type queues struct {
	checks, changes fairqueue.Queue[string, *deliveryState]
	// checksOffered is true while the worker has a task in the dispatcher's pool of checks, and changesOffered counts those in the other.
	checksOffered  bool
	changesOffered int
}

// enqueue makes a delivery due. One that is being synced is queued when that ends.
func (w *worker) enqueue(d *deliveryState, due urgency) {
	if due <= d.due || !d.hasWork() {
		return
	}
	if d.due = due; d.syncing() {
		return
	}
	// A check that becomes a change stays in the queue of checks, where syncNext passes over it.
	w.queue(due).Push(d.assignment.Owner.Namespace, w.dispatcher.options.Connection.Inflight, d)
	w.dispatcher.queued.Store(true)
	if due == change {
		w.connectNow()
	}
	w.schedule()
}

func (w *worker) queue(due urgency) *fairqueue.Queue[string, *deliveryState] {
	if due == change {
		return &w.changes
	}
	return &w.checks
}

func (w *worker) maySync() bool { return w.active && w.dispatcher.life.Err() == nil }

// syncNext syncs the next delivery of a queue, and reports whether there was one.
func (w *worker) syncNext(due urgency) bool {
	for queue := w.queue(due); w.maySync() && queue.Ready(); {
		namespace, d := queue.Pop()
		waited := d.due == due && !d.syncing()
		if waited {
			d.due = notDue
		}
		// What was decided for a member that has left must not be done to another that joins under its name.
		if !waited || !d.hasWork() || d.assignment.Member.UID != w.settings.UID {
			queue.Done(namespace)
			continue
		}
		w.sync(d)
		queue.Done(namespace)
		w.schedule()
		return true
	}
	return false
}

// schedule asks the dispatcher's pools for a turn. A worker waits for one turn at most
// in each, so members alternate however long their queues are.
func (w *worker) schedule() {
	if !w.maySync() {
		return
	}
	if w.changesOffered == 0 && w.changes.Ready() {
		w.changesOffered = min(w.changes.Len(), changesPerTurn)
		for range w.changesOffered {
			w.dispatcher.changes.run(w.syncOneChange)
		}
	}
	if w.checks.Ready() && !w.checksOffered {
		w.checksOffered = true
		w.dispatcher.checks.run(w.syncAllChecks)
	}
}

// syncOneChange takes the lock.
func (w *worker) syncOneChange() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.changesOffered--
	w.syncNext(change)
}

// syncAllChecks takes the lock. It does all of a member's checks in one turn, because the first one
// lists the objects of all, and the cache has to keep those whole until they have been examined.
func (w *worker) syncAllChecks() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for more := true; more; {
		// A check that takes long is waiting for the member. The others then go on in another turn.
		slow := time.AfterFunc(slowCheck, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.checksOffered = false
			w.schedule()
		})
		if more = w.syncNext(check); !slow.Stop() {
			return
		}
	}
	w.checksOffered = false
	w.schedule()
}

// depth returns how many deliveries wait for their turn. Those of a member that is known to be down wait for the member instead.
func (w *worker) depth() int {
	if w.settings == nil || !w.active && !w.connectQueued && !w.probing {
		return 0
	}
	return w.checks.Len() + w.changes.Len()
}
