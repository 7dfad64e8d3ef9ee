package worker

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

// Settings say how to reach a member. They are immutable.
type Settings struct {
	UID types.UID
	// Route is nil if the member cannot be reached at all.
	Route member.Route
	// Serial is changed to have the member probed at once. Reports say which serial they are of.
	Serial uint64
	// AcceptedID is the cluster that may be written to: the one that the member's stored status names.
	AcceptedID string
	// Routine is true if status says that the member is Ready, so that connecting can wait for its turn.
	Routine bool
}

// connection is how a worker stands with its member.
type connection struct {
	// settings are nil while the hub has no such member.
	settings *Settings
	// cluster is nil unless the member answers. active is true once that cluster has been accepted.
	cluster *member.Cluster
	active  bool

	// connectQueued is true while the first probe waits in the pacer as a check.
	connectQueued bool
	probing       bool
	// probeAgain is true if what the running probe finds may be out of date.
	probeAgain bool
	probedAt   time.Time
	nextProbe  clock.Timer
	// untilMeasure is in how many probes version and nodes are read next.
	untilMeasure int
	// probed is the report that was last sent.
	probed assignment.Probed
}

func (w *worker) configure(settings *Settings) {
	last := w.settings
	if w.cluster != nil && !w.carryOverConnection(settings) {
		w.disconnect()
	}
	w.settings = settings
	w.activate()
	switch {
	case settings == nil:
		clear(w.questions)
	case last == nil && settings.Routine && w.changes.Len()+len(w.questions) == 0:
		w.connectQueued = true
		w.start(pacing.Check, w.probeIfQueued)
	case last == nil || last.Serial != settings.Serial:
		w.connectQueued = false
		w.start(pacing.Change, w.probe)
	}
}

// carryOverConnection gives the open connection the credential of new settings, which may be nil.
// It returns false if that connection cannot serve for them.
func (w *worker) carryOverConnection(next *Settings) bool {
	if next == nil || next.UID != w.settings.UID {
		return false
	}
	if next.Route == nil || !next.Route.SameConnection(w.settings.Route) {
		return false
	}
	if w.active && next.AcceptedID != w.cluster.ID() {
		return false
	}
	return w.cluster.Rotate(next.Route) == nil
}

// connectNow lets a member that somebody is waiting for pass those that are connected only to be checked.
func (w *worker) connectNow() {
	if w.connectQueued {
		w.connectQueued = false
		w.start(pacing.Change, w.probe)
	}
}

// probeIfQueued takes the lock.
func (w *worker) probeIfQueued() {
	w.mu.Lock()
	queued := w.connectQueued
	w.connectQueued = false
	w.mu.Unlock()
	if queued {
		w.probe()
	}
}

// activate starts work in the member, if the cluster that answers is the accepted one.
func (w *worker) activate() {
	if w.active || w.cluster == nil || w.cluster.ID() != w.settings.AcceptedID {
		return
	}
	w.active = true
	w.schedule()
	w.putQuestions()
	w.startSearch()
}

// disconnect ends all work in the member, and withdraws what was reported of it.
func (w *worker) disconnect() {
	w.cluster.Close()
	wasActive := w.active
	w.cluster = nil
	w.active = false
	w.untilMeasure = 0
	w.resetSearch()
	if !wasActive {
		return
	}
	// What the search found goes with the connection, so the search has to be done again.
	w.reportSearch()
	for _, d := range w.deliveries {
		w.resync(d)
	}
	for owner := range w.strays {
		w.reportStrays(owner)
	}
}

// connect does not need the lock.
func (w *worker) connect(route member.Route) (*member.Cluster, error) {
	options := w.dispatcher.options.Connection
	options.Changed = w.objectsChanged
	options.WatchBroke = w.probeSoon
	return member.Connect(w.dispatcher.life, route, options)
}
