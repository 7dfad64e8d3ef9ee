package worker

import (
	"context"
	"errors"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
)

const (
	// Version and nodes are read once in measureEvery to twice as many probes, so that members do not keep in step.
	measureEvery   = 12
	measureTimeout = 5 * time.Second
	// probeBatches is at how many moments of each interval members are probed. Waking the process
	// costs more than a probe does, so members are probed together rather than each at its own time.
	probeBatches = 25
	// minProbePause bounds how often broken watches can have a member probed.
	minProbePause = time.Second
)

// probe connects to the member, or checks that it is still there, and reports what changed. It takes the lock.
func (w *worker) probe() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.probing {
		return
	}
	w.probing = true
	w.wantedBy = nil
	for w.mayProbe() {
		w.probeAgain = false
		settled := w.probeOnce()
		if settled && !w.probeAgain {
			break
		}
	}
	w.probing = false
	w.probeAt(nextProbe(w.name, w.dispatcher.clock.Now(), w.dispatcher.options.ProbeInterval))
}

func (w *worker) mayProbe() bool {
	return w.settings != nil && w.settings.Route != nil && w.dispatcher.life.Err() == nil
}

// probeOnce releases the lock while it works. It returns false if the settings or the cluster changed meanwhile.
func (w *worker) probeOnce() bool {
	settings := w.settings
	before := w.cluster
	report := assignment.Probed{Member: w.name, Serial: settings.Serial}
	if before != nil {
		report.KubernetesVersion = w.probed.KubernetesVersion
		report.Nodes = w.probed.Nodes
		report.Allocatable = w.probed.Allocatable
	}
	w.untilMeasure--
	measure := w.untilMeasure < 0
	// Renewing is a write, so it waits until the cluster has been accepted.
	renew := w.active
	w.probedAt = w.dispatcher.clock.Now()

	w.mu.Unlock()
	cluster, err := w.reach(before, settings.Route, &report)
	if err == nil && measure {
		readFacts(cluster, &report)
	}
	if err == nil && renew {
		renewCredential(cluster, settings.Route, &report)
	}
	w.mu.Lock()

	if !w.stillHas(settings, before) {
		if cluster != before && cluster != nil {
			cluster.Close()
		}
		return false
	}
	if failure, failed := errors.AsType[*member.Failure](err); failed {
		w.probeFailed(failure, settings)
		return true
	}
	w.cluster = cluster
	if report.ID != cluster.ID() {
		// Another cluster answers now, and nothing that the connection has cached is true of it.
		w.disconnect()
		return false
	}
	if measure {
		w.untilMeasure = measureEvery + rand.IntN(measureEvery)
		cluster.Tidy(w.strays.UnsortedList())
	}
	w.reportProbe(report, settings)
	if cluster.Rotate(w.settings.Route) != nil {
		// The credential has changed since the connection was begun.
		w.disconnect()
		return false
	}
	w.activate()
	return true
}

// reach probes the open connection, or makes one if that is nil, and notes who answers. It does not need the lock.
func (w *worker) reach(open *member.Cluster, route member.Route, report *assignment.Probed) (*member.Cluster, error) {
	cluster := open
	if cluster == nil {
		connected, err := w.connect(route)
		if err != nil {
			return nil, err
		}
		cluster = connected
		report.ID = cluster.ID()
	} else {
		id, err := cluster.Probe(cluster.Context())
		if err != nil {
			return cluster, err
		}
		report.ID = id
	}
	report.TokenSecret = message.Shorten(cluster.TokenSecret())
	return cluster, nil
}

// stillHas reports whether a probe that began with those settings and that connection is still of use.
func (w *worker) stillHas(settings *Settings, cluster *member.Cluster) bool {
	if w.settings == nil || w.dispatcher.life.Err() != nil {
		return false
	}
	return w.settings.Serial == settings.Serial && w.cluster == cluster
}

func (w *worker) probeFailed(failure *member.Failure, settings *Settings) {
	if w.cluster != nil {
		w.disconnect()
	}
	w.reportProbe(assignment.Probed{
		Member:  w.name,
		Serial:  settings.Serial,
		Reason:  failure.Reason,
		Message: message.Shorten(failure.Error()),
	}, settings)
}

// reportProbe sends a report if it has news.
func (w *worker) reportProbe(report assignment.Probed, settings *Settings) {
	renewal := report.Credential != nil || report.RenewalFailure != ""
	if !renewal && sameAnswer(&report, &w.probed) && sameFacts(&report, &w.probed) {
		return
	}
	was, is := w.probed.KubernetesVersion, report.KubernetesVersion
	if was != "" && is != "" && was != is {
		w.renderChartsAgain()
	}
	report.First = w.probed.Member == "" && settings.Routine
	w.probed = report
	w.dispatcher.report(report)
}

func sameAnswer(a, b *assignment.Probed) bool {
	sameFailure := a.Reason == b.Reason && a.Message == b.Message
	sameIdentity := a.ID == b.ID && a.TokenSecret == b.TokenSecret
	return a.Serial == b.Serial && sameFailure && sameIdentity
}

func sameFacts(a, b *assignment.Probed) bool {
	sameRoom := maps.EqualFunc(a.Allocatable, b.Allocatable, resource.Quantity.Equal)
	return a.KubernetesVersion == b.KubernetesVersion && a.Nodes == b.Nodes && sameRoom
}

// probeSoon is told when a watch breaks, which is often the first sign that the member is down. It takes the lock.
func (w *worker) probeSoon() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.probing {
		pause := min(minProbePause, w.dispatcher.options.ProbeInterval)
		w.probeAt(w.probedAt.Add(pause))
	}
}

func (w *worker) probeAt(at time.Time) {
	if w.settings == nil || w.dispatcher.life.Err() != nil {
		return
	}
	if w.nextProbe != nil {
		w.nextProbe.Stop()
	}
	w.nextProbe = w.dispatcher.after(at.Sub(w.dispatcher.clock.Now()), w.probe)
}

// nextProbe returns when a member's batch is next probed. That is within one interval, which failover relies on.
func nextProbe(name string, now time.Time, interval time.Duration) time.Time {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name)) // A hash does not fail.
	offset := interval / probeBatches * time.Duration(hash.Sum32()%probeBatches)
	last := now.Add(-offset).Truncate(interval).Add(offset)
	// Truncate drops the monotonic reading of a time, and adding to now keeps it.
	return now.Add(last.Add(interval).Sub(now))
}

// readFacts adds the member's version and nodes to a report. What cannot be read stays as it was.
func readFacts(cluster *member.Cluster, report *assignment.Probed) {
	ctx, cancel := context.WithTimeout(cluster.Context(), measureTimeout)
	defer cancel()
	if version, err := cluster.KubernetesVersion(ctx); err == nil {
		report.KubernetesVersion = version
	}
	if nodes, allocatable, err := cluster.Nodes(ctx); err == nil {
		report.Nodes = nodes
		report.Allocatable = allocatable
	}
}

func renewCredential(cluster *member.Cluster, route member.Route, report *assignment.Probed) {
	credential, err := route.Renew(cluster.Context(), cluster.Client)
	report.Credential = credential
	if err != nil {
		report.RenewalFailure = message.Shorten(err.Error())
	}
}
