package worker

import (
	"context"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/pkg/worker/apply"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// worker looks after one member. It has no goroutine of its own while there is nothing to do.
// Its lock guards all of its fields, and is never held during a request. Methods expect the
// lock to be held unless they say that they take it.
type worker struct {
	dispatcher *Dispatcher
	name       string

	mu sync.Mutex
	// retired is true once the dispatcher has let go of the worker.
	retired bool
	paused  bool
	// deliveries is the table of which Bundle wants what in this member.
	deliveries map[manifest.Owner]*deliveryState
	// wantedBy finds rows of that table by the name of an object, and may list too many. It is made when
	// something is to be pruned and dropped at the next probe, because keeping it for every
	// member would take too much memory.
	wantedBy map[string][]manifest.Owner
	// strays are the Bundles that were reported to have objects here and no work.
	strays sets.Set[manifest.Owner]
	// handOvers has, for each delivery that another Bundle holds up, the verdicts that do so.
	handOvers map[*deliveryState]verdicts
	// abandonedAt is when a Bundle last changed what it wants before it had all of that here.
	abandonedAt assignment.Tick
	// questions are true once they have been put to the member, and are dropped when it has answered.
	questions map[assignment.Question]bool
	// counting is true while the room in the member is being counted.
	counting bool

	queues
	connection
	search search
}

// deliveryState is what a worker remembers of one Bundle in its member.
type deliveryState struct {
	// assignment is nil if it was taken away during a sync.
	assignment *assignment.Assignment
	// result is the one that was last reported.
	result *assignment.Result
	// unappliedSince is when an assignment that is not routine came, until the member has applied it.
	// While it is set, somebody is waiting, and so a resync counts as a change rather than a check.
	unappliedSince time.Time
	retry          clock.Timer
	// supersede is set during a sync, and tells that sync that it has become out of date.
	supersede context.CancelFunc
	// generated is nil unless the Bundle has generators.
	generated *generatedRows
	due       urgency
	// retryNow makes the next sync try again whatever failed, without backing off.
	retryNow bool
	// renderAgain keeps the next sync from using the kept rendering.
	renderAgain bool

	// The rest belongs to the sync that is under way.

	// counted is true if the dispatcher counts objects of charts for the delivery.
	counted bool
	memory  apply.Memory
	// kept is the last sync's rendering, which spares the next one a render.
	// It is nil if the namespace has no room for it.
	kept *prepare.Rendering
	// keeper is nil unless the Bundle may have a record.
	keeper *prepare.Keeper
}

func newWorker(d *Dispatcher, name string) *worker {
	return &worker{
		dispatcher: d, name: name, deliveries: map[manifest.Owner]*deliveryState{}, strays: sets.New[manifest.Owner](),
		handOvers: map[*deliveryState]verdicts{}, questions: map[assignment.Question]bool{},
	}
}

func (w *worker) retireIfUnused() {
	w.retired = w.settings == nil && len(w.deliveries)+len(w.questions) == 0 && !w.paused
	if w.retired {
		w.dispatcher.workers.CompareAndDelete(w.name, w)
	}
}

func (d *deliveryState) syncing() bool { return d.supersede != nil }

// hasWork reports whether the delivery is to do something in the member. d may be nil.
func (d *deliveryState) hasWork() bool {
	return d != nil && d.assignment != nil && !d.assignment.Idle()
}

// setAssignment replaces a Bundle's assignment, or with nil takes it away.
func (w *worker) setAssignment(owner manifest.Owner, a *assignment.Assignment) {
	d := w.deliveries[owner]
	if d == nil {
		d = &deliveryState{}
		w.deliveries[owner] = d
	}
	w.noteAbandoned(d, a)
	last := d.assignment
	d.assignment = a
	if a != nil && (last == nil || last.Wanted != a.Wanted) {
		w.index(a)
	}
	w.forgetGenerated(d)
	if a == nil || last == nil || last.DecidedAt != a.DecidedAt {
		if a != nil && !a.Routine {
			d.unappliedSince = w.dispatcher.clock.Now()
		}
		d.result = nil
		w.resync(d)
	}
	if a == nil && !d.syncing() {
		w.drop(owner)
	}
	w.reportStrays(owner)
	w.wakeWaitingFor(owner)
}

// drop forgets a delivery that is not being synced.
func (w *worker) drop(owner manifest.Owner) {
	w.dispatcher.keep(w.deliveries[owner], owner.Namespace, prepare.Rendering{})
	_ = w.dispatcher.countChartObjects(w.deliveries[owner], owner.Namespace, 0) // Holding nothing always succeeds.
	w.dropRecord(w.deliveries[owner], owner)
	delete(w.deliveries, owner)
}

func (w *worker) pause(paused bool) {
	if w.paused != paused {
		w.paused = paused
		for _, d := range w.deliveries {
			w.resync(d)
		}
	}
}

// resync withdraws what was reported of a delivery, stops a sync under way from writing, and queues another.
func (w *worker) resync(d *deliveryState) {
	if d.syncing() {
		d.supersede()
	}
	d.retryNow = true
	d.stopRetry()
	delete(w.handOvers, d)
	if d.result != nil {
		d.result = nil
		w.dispatcher.report(assignment.Synced{Assignment: d.assignment})
	}
	if d.unappliedSince.IsZero() {
		w.enqueue(d, check)
	} else {
		w.enqueue(d, change)
	}
}

func (d *deliveryState) stopRetry() {
	if d.retry != nil {
		d.retry.Stop()
		d.retry = nil
	}
}

// objectsChanged is told by the member's watches whose objects changed. It takes the lock.
func (w *worker) objectsChanged(owner manifest.Owner) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The first list of a kind looks like a change to every object, and must not turn the
	// checks after a restart into changes.
	if d := w.deliveries[owner]; d != nil && d.due == notDue {
		w.enqueue(d, change)
	}
	w.reportStrays(owner)
}

// reportStrays reports it if a Bundle has begun, or ceased, to have objects here that no assignment looks after.
func (w *worker) reportStrays(owner manifest.Owner) {
	present := w.active && !w.deliveries[owner].hasWork() && w.cluster.Has(owner)
	if present == w.strays.Has(owner) {
		return
	}
	w.strays.Delete(owner)
	if present {
		w.strays.Insert(owner)
	}
	w.dispatcher.report(assignment.Strays{Member: w.name, Owner: owner, Present: present})
}

// sync carries out one assignment and reports the result. It releases the lock while it works.
func (w *worker) sync(d *deliveryState) {
	in, cluster := apply.Input{Assignment: d.assignment, SettleTime: w.dispatcher.options.SettleTime}, w.cluster
	owner := in.Owner
	in.Clock = w.dispatcher.clock
	in.Template = w.templateOf(d.assignment)
	if w.paused && in.Halt == "" {
		halted := *in.Assignment
		halted.Halt = v1alpha1.ReasonMemberPaused
		in.Assignment = &halted
	}
	wanted, supersede := context.WithCancel(cluster.Context())
	defer supersede()
	in.Superseded = func() bool { return wanted.Err() != nil }
	in.HandOver = w.handOverFor(d, in.Superseded)
	if d.retryNow {
		d.memory.RetryNow()
	}
	if d.renderAgain {
		w.dispatcher.keep(d, owner.Namespace, prepare.Rendering{})
	}
	d.renderAgain = false
	d.supersede = supersede
	d.retryNow = false
	w.schedule()
	w.mu.Unlock()

	w.unfollowRecord(cluster, d, in)
	out := w.renderAndSync(wanted, cluster, d, in)
	w.followRecord(cluster, d, in, out)

	w.mu.Lock()
	d.supersede = nil
	if !in.Superseded() {
		w.finish(d, out)
	} else if len(out.Events) > 0 {
		// The result is out of date, but what was done to the member is still worth telling.
		w.dispatcher.report(assignment.Synced{Assignment: in.Assignment, Events: out.Events})
	}
	if d.assignment == nil {
		w.drop(owner)
		w.retireIfUnused()
	}
	due := d.due
	d.due = notDue
	w.enqueue(d, due)
}

// finish reports what a sync found, if that is news, and sets the time of the next one.
func (w *worker) finish(d *deliveryState, out apply.Output) {
	d.stopRetry()
	if next := out.NextSync(); !next.IsZero() {
		d.retry = w.dispatcher.after(next.Sub(w.dispatcher.clock.Now()), func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.enqueue(d, change)
		})
	}
	if out.RetryAt.IsZero() {
		delete(w.handOvers, d)
	}
	needsBacklog, imminent := w.handOvers[d].needBacklog()
	// If a hand-over is about to be decided, or was decided during the sync, this result would only flicker in status.
	news := !imminent && !d.retryNow && !reflect.DeepEqual(d.result, out.Result)
	if news {
		d.result = out.Result
		if !d.unappliedSince.IsZero() && assignment.Applied(out.State, out.Reason) {
			metrics.DeliveryDuration.Observe(w.dispatcher.clock.Since(d.unappliedSince).Seconds())
			d.unappliedSince = time.Time{}
		}
	}
	if news || needsBacklog || len(out.Events) > 0 {
		w.dispatcher.report(assignment.Synced{
			Assignment: d.assignment, Result: d.result, Events: out.Events, NeedsBacklog: needsBacklog,
		})
	}
}
