package worker

import (
	"time"

	"github.com/flotilla-dev/flotilla/pkg/fairness/fairqueue"
	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
)

// slowCheck is how long one check may hold up the others of its member.
const slowCheck = 100 * time.Millisecond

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
	// checksOffered is true while the worker has a task for its checks in the pacer.
	checksOffered bool
	// changesOffered counts the tasks for its changes that wait there.
	changesOffered int
}

// enqueue makes a delivery due. One that is being synced is queued when that ends.
func (w *worker) enqueue(d *deliveryState, due urgency) {
	if due <= d.due || !d.hasWork() {
		return
	}
	d.due = due
	if d.syncing() {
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
		if d.due != due || d.syncing() {
			// This place is left over from before the delivery became more urgent.
			queue.Done(namespace)
			continue
		}
		d.due = notDue
		// What was decided for a member that has left must not be done to another that joins under its name.
		if !d.hasWork() || d.assignment.Member.UID != w.settings.UID {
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

// schedule asks the pacer for a turn. A worker waits for one turn at most at
// each priority, so members alternate however long their queues are.
func (w *worker) schedule() {
	if !w.maySync() {
		return
	}
	// Changes that come while the member waits join its turn, because a full turn costs less for each of them.
	for w.changes.Ready() && w.changesOffered < min(w.changes.Len(), pacing.TurnLength) {
		w.changesOffered++
		w.start(pacing.Change, w.syncOneChange)
	}
	if w.checks.Ready() && !w.checksOffered {
		w.checksOffered = true
		w.start(pacing.Check, w.syncAllChecks)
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
		// A check that takes long is waiting for the member. Another turn then takes up the others.
		slow := w.dispatcher.after(slowCheck, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.checksOffered = false
			w.schedule()
		})
		more = w.syncNext(check)
		if !slow.Stop() {
			// That turn may come only after all other members have listed their objects, so this one goes on too.
			for w.syncNext(check) {
			}
			return
		}
	}
	w.checksOffered = false
	w.schedule()
}

// depth returns how many deliveries wait for their turn.
// Those of a member that is known to be down wait for the member instead.
func (w *worker) depth() int {
	connecting := w.connectQueued || w.probing
	down := !w.active && !connecting
	if w.settings == nil || down {
		return 0
	}
	return w.checks.Len() + w.changes.Len()
}
