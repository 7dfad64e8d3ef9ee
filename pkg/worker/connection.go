package worker

import (
	"context"
	"errors"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

const (
	// Version and nodes are read once in measureEvery to twice as many probes, so that members do not keep in step.
	measureEvery   = 12
	measureTimeout = 5 * time.Second
	// probeBatches is at how many moments of each interval members are probed. Waking the
	// process costs more than a probe does, so members are probed together rather than each at its own time.
	probeBatches = 25
	// minProbePause bounds how often broken watches can have a member probed.
	minProbePause = time.Second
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

	// connectQueued is true while the first probe waits in the pool of checks.
	connectQueued bool
	probing       bool
	// probeAgain is true if what the running probe finds may be out of date.
	probeAgain bool
	probedAt   time.Time
	nextProbe  *time.Timer
	// untilMeasure is in how many probes version and nodes are read next.
	untilMeasure int
	// probed is the report that was last sent.
	probed assignment.Probed
}

func (w *worker) configure(settings *Settings) {
	last := w.settings
	if w.cluster != nil && (settings == nil || settings.UID != last.UID || settings.Route == nil || !settings.Route.SameConnection(last.Route) ||
		w.active && settings.AcceptedID != w.cluster.ID() || w.cluster.Rotate(settings.Route) != nil) {
		w.disconnect()
	}
	w.settings = settings
	w.activate()
	switch {
	case settings == nil:
		clear(w.questions)
	case last == nil && settings.Routine && w.changes.Len()+len(w.questions) == 0:
		w.connectQueued = true
		w.dispatcher.checks.run(w.probeIfQueued)
	case last == nil || last.Serial != settings.Serial:
		w.connectQueued = false
		w.dispatcher.changes.run(w.probe)
	}
}

// connectNow lets a member that somebody is waiting for pass those that are connected only to be checked.
func (w *worker) connectNow() {
	if w.connectQueued {
		w.connectQueued = false
		w.dispatcher.changes.run(w.probe)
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
	w.cluster, w.active, w.untilMeasure, w.search = nil, false, 0, search{}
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

// probe connects to the member, or checks that it is still there, and reports what changed. It takes the lock.
func (w *worker) probe() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.probing {
		return
	}
	w.probing, w.wantedBy = true, nil
	for again := true; again && w.settings != nil && w.settings.Route != nil && w.dispatcher.life.Err() == nil; {
		w.probeAgain = false
		again = !w.probeOnce() || w.probeAgain
	}
	w.probing = false
	w.probeAt(nextProbe(w.name, time.Now(), w.dispatcher.options.ProbeInterval))
}

// probeOnce releases the lock while it works. It returns false if the settings or the cluster changed meanwhile.
func (w *worker) probeOnce() bool {
	settings, before, report := w.settings, w.cluster, assignment.Probed{Member: w.name, Serial: w.settings.Serial}
	if before != nil {
		report.KubernetesVersion, report.Nodes, report.Allocatable = w.probed.KubernetesVersion, w.probed.Nodes, w.probed.Allocatable
	}
	w.untilMeasure--
	measure, renew := w.untilMeasure < 0, w.active
	w.probedAt = time.Now()

	w.mu.Unlock()
	var err error
	cluster := before
	if cluster != nil {
		report.ID, err = cluster.Probe(cluster.Context())
	} else if cluster, err = w.connect(settings.Route); err == nil {
		report.ID = cluster.ID()
	}
	if err == nil {
		report.TokenSecret = message.Shorten(cluster.TokenSecret())
	}
	if err == nil && measure {
		readFacts(cluster, &report)
	}
	if err == nil && renew {
		renewCredential(cluster, settings.Route, &report)
	}
	w.mu.Lock()

	if w.settings == nil || w.settings.Serial != settings.Serial || w.cluster != before || w.dispatcher.life.Err() != nil {
		if cluster != before && cluster != nil {
			cluster.Close()
		}
		return false
	}
	if failure, failed := errors.AsType[*member.Failure](err); failed {
		report = assignment.Probed{Member: w.name, Serial: settings.Serial, Reason: failure.Reason, Message: message.Shorten(failure.Error())}
		if before != nil {
			w.disconnect()
		}
	} else if w.cluster = cluster; report.ID != cluster.ID() {
		// Another cluster answers now, and nothing that the connection has cached is true of it.
		w.disconnect()
		return false
	} else if measure {
		w.untilMeasure = measureEvery + rand.IntN(measureEvery)
		cluster.Tidy(w.strays.UnsortedList())
	}
	if report.RenewalFailure != "" || !sameProbe(&report, &w.probed) {
		report.First = w.probed.Member == "" && settings.Routine
		w.probed = report
		w.dispatcher.report(report)
	}
	if w.cluster != nil && w.cluster.Rotate(w.settings.Route) != nil {
		// The credential has changed since the connection was begun.
		w.disconnect()
		return false
	}
	w.activate()
	return true
}

func sameProbe(a, b *assignment.Probed) bool {
	return a.Serial == b.Serial && a.Reason == b.Reason && a.Message == b.Message && a.ID == b.ID && a.TokenSecret == b.TokenSecret && a.Credential == nil &&
		a.KubernetesVersion == b.KubernetesVersion && a.Nodes == b.Nodes && equality.Semantic.DeepEqual(a.Allocatable, b.Allocatable)
}

// connect does not need the lock.
func (w *worker) connect(route member.Route) (*member.Cluster, error) {
	options := w.dispatcher.options.Connection
	options.Changed = w.objectsChanged
	options.WatchBroke = func() {
		// A broken watch is often the first sign that the member is down.
		w.mu.Lock()
		defer w.mu.Unlock()
		if pause := min(minProbePause, w.dispatcher.options.ProbeInterval); !w.probing {
			w.probeAt(w.probedAt.Add(pause))
		}
	}
	return member.Connect(w.dispatcher.life, route, options)
}

func (w *worker) probeAt(at time.Time) {
	switch {
	case w.settings == nil || w.dispatcher.life.Err() != nil:
	case w.nextProbe == nil:
		w.nextProbe = time.AfterFunc(time.Until(at), w.probe)
	default:
		w.nextProbe.Reset(time.Until(at))
	}
}

// nextProbe returns when a member's batch is next probed. That is within one interval, which failover relies on.
func nextProbe(name string, now time.Time, interval time.Duration) time.Time {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name)) // A hash does not fail.
	offset := interval / probeBatches * time.Duration(hash.Sum32()%probeBatches)
	return now.Add(now.Add(-offset).Truncate(interval).Add(offset + interval).Sub(now))
}

// readFacts adds the member's version and nodes to a report. What cannot be read stays as it was.
func readFacts(cluster *member.Cluster, report *assignment.Probed) {
	ctx, cancel := context.WithTimeout(cluster.Context(), measureTimeout)
	defer cancel()
	if version, err := cluster.KubernetesVersion(ctx); err == nil {
		report.KubernetesVersion = version
	}
	if nodes, allocatable, err := cluster.Nodes(ctx); err == nil {
		report.Nodes, report.Allocatable = nodes, allocatable
	}
}

func renewCredential(cluster *member.Cluster, route member.Route, report *assignment.Probed) {
	var err error
	if report.Credential, err = route.Renew(cluster.Context(), cluster.Client); err != nil {
		report.RenewalFailure = message.Shorten(err.Error())
	}
}
