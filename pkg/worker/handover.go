package worker

import (
	"iter"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
)

// verdicts are those that hold up a delivery, each with one of the cases that it was given for.
type verdicts map[handover.Verdict]handover.Case

// Row implements handover.Table.
func (w *worker) Row(owner manifest.Owner) (handover.Row, bool) {
	if d := w.deliveries[owner]; d != nil && d.assignment != nil {
		return w.rowOf(d), true
	}
	return handover.Row{}, false
}

// Rows implements handover.Table.
func (w *worker) Rows(object manifest.ID) iter.Seq2[manifest.Owner, handover.Row] {
	if w.wantedBy == nil {
		w.wantedBy = map[string][]manifest.Owner{}
		for _, d := range w.deliveries {
			w.index(d.assignment)
		}
	}
	return func(yield func(manifest.Owner, handover.Row) bool) {
		for _, name := range []string{object.Name, ""} {
			for _, owner := range w.wantedBy[name] {
				// A tenant can take nothing outside its namespace, and asking for its row could start a render.
				if owner.Namespaced() && owner.Namespace != object.Namespace {
					continue
				}
				if row, assigned := w.Row(owner); assigned && !yield(owner, row) {
					return
				}
			}
		}
	}
}

// index adds what an assignment wants to wantedBy, if that is in use. a may be nil.
func (w *worker) index(a *assignment.Assignment) {
	if w.wantedBy == nil || a == nil {
		return
	}
	for name := range a.Wanted.ObjectNames() {
		w.wantedBy[name] = append(w.wantedBy[name], a.Owner)
	}
}

// noteAbandoned is told of a delivery's next assignment, which may be nil. A Bundle may drop an object that it was yet
// to take over, because that has gone on to a third Bundle, or back. Only a later backlog knows of that.
func (w *worker) noteAbandoned(d *deliveryState, next *assignment.Assignment) {
	last := d.assignment
	if last == nil || next == nil || last.Wanted == next.Wanted && last.Remove == next.Remove {
		return
	}
	hadAll := !last.AwaitsLatest && d.result != nil && assignment.Applied(d.result.State, d.result.Reason)
	if !hadAll {
		w.abandonedAt = max(w.abandonedAt, next.WantedAt)
	}
}

// handOverFor returns the function that decides hand-overs for one sync. That function takes the lock.
// It remembers what holds the delivery up, so that the delivery is synced again as soon as that changes.
func (w *worker) handOverFor(d *deliveryState, superseded func() bool) func(handover.Case) handover.Verdict {
	return func(c handover.Case) handover.Verdict {
		w.mu.Lock()
		defer w.mu.Unlock()
		if c.Asker == c.Owner {
			c.DecidedAt = max(c.DecidedAt, w.abandonedAt)
		}
		verdict := handover.Decide(c, w, w.dispatcher.backlog.Load())
		if verdict.Outcome != handover.Free && !superseded() {
			if w.handOvers[d] == nil {
				w.handOvers[d] = verdicts{}
			}
			w.handOvers[d][verdict] = c
		}
		offersCRD := verdict.Outcome == handover.Reserved && c.Asker == c.Owner && c.Object.GroupKind() == manifest.CRD
		if next := w.deliveries[verdict.For]; offersCRD && next != nil {
			// A Bundle that shares a CRD is Ready without owning it, and so does not ask for it again by itself.
			w.enqueue(next, change)
		}
		return verdict
	}
}

// needBacklog reports whether a later backlog could change a verdict, and whether one is sure to come at once.
func (v verdicts) needBacklog() (needed, imminent bool) {
	for verdict := range v {
		needed = needed || verdict.Provisional
		imminent = imminent || verdict.Outcome == handover.Wait && verdict.Failure == ""
	}
	return needed, imminent
}

// wakeWaitingFor syncs again the deliveries that a Bundle holds up, once its assignment has changed.
func (w *worker) wakeWaitingFor(owner manifest.Owner) {
	w.wake(func(verdict handover.Verdict, c handover.Case) bool {
		return verdict.For == owner || c.Owner == owner && c.Asker != owner
	})
}

// reviewHandOvers syncs again the deliveries for which the latest backlog gives another verdict.
func (w *worker) reviewHandOvers() {
	w.wake(func(verdict handover.Verdict, c handover.Case) bool {
		return verdict.Provisional && verdict != handover.Decide(c, w, w.dispatcher.backlog.Load())
	})
}

func (w *worker) wake(outdated func(handover.Verdict, handover.Case) bool) {
	for d, verdicts := range w.handOvers {
		for verdict, c := range verdicts {
			if outdated(verdict, c) {
				delete(w.handOvers, d)
				d.retryNow = true
				w.enqueue(d, change)
				break
			}
		}
	}
}
