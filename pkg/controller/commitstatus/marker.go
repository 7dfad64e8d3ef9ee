// Package commitstatus tells forges how commits have fared. It follows what is stored, beside the other controllers,
// and so delays none of them.
package commitstatus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/controller/events"
	"github.com/flotilla-dev/flotilla/pkg/controller/workers"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/integration/forge"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
	hubinformers "github.com/flotilla-dev/flotilla/staging-apis/client/informers/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// gatherFor lets the Bundles that one commit changes share a request.
	gatherFor = time.Second
	// resendWithin is how young a commit must be for a new leader to mark it again, in case the last one did not.
	resendWithin = time.Hour
	// A request that fails is repeated after twice as long each time, and dropped after maxAttempts.
	maxAttempts = 10
	senders     = 4
	// reasonSuperseded is for a commit that was still pending when its Bundle moved on.
	reasonSuperseded = "Superseded"
)

// Options are the marker's connections.
type Options struct {
	HubName   string
	Directory *call.Directory
	Informers hubinformers.Interface
	Watchdog  *watchdog.Watchdog
	Clock     clock.PassiveClock
	// MayWrite, if set, fails once this replica no longer leads.
	MayWrite func() error
}

// subject is what one status on a forge is about.
type subject struct{ namespace, repository, commit string }

// tally is how the Bundles of a namespace have fared with a commit.
type tally struct {
	// urls are those by which they read the repository. The forge has one status for all of them.
	urls     sets.Set[string]
	verdicts map[string]verdict
	// current counts the Bundles that are still at the commit.
	current  int
	sent     forge.Status
	attempts int
}

// Marker marks commits.
type Marker struct {
	Options
	apps  *forge.Apps
	queue workqueue.TypedDelayingInterface[subject]

	mu       sync.Mutex
	tallies  map[subject]*tally
	subjects map[manifest.Owner][]subject
}

// New returns a Marker that follows the Bundles until ctx ends.
func New(ctx context.Context, options Options) (*Marker, error) {
	m := &Marker{
		Options: options, apps: forge.NewApps(options.Clock), queue: workqueue.NewTypedDelayingQueue[subject](),
		tallies: map[subject]*tally{}, subjects: map[manifest.Owner][]subject{},
	}
	context.AfterFunc(ctx, m.queue.ShutDown)
	loop := func() *watchdog.Loop { return m.Watchdog.Watch(ctx, "a handler of commit statuses") }
	for informer, handler := range map[cache.SharedIndexInformer]cache.ResourceEventHandler{
		m.Informers.Bundles().Informer(): events.On(loop(), m.bundleChanged),
		m.Informers.ClusterBundles().Informer(): events.On(loop(), func(before, after *v1alpha1.ClusterBundle) {
			m.bundleChanged((*v1alpha1.Bundle)(before), (*v1alpha1.Bundle)(after))
		}),
	} {
		if _, err := informer.AddEventHandler(handler); err != nil {
			return nil, fmt.Errorf("watching for commit statuses: %w", err)
		}
	}
	return m, nil
}

// Run sends statuses until ctx ends.
func (m *Marker) Run(ctx context.Context) {
	workers.Run(ctx, m.Watchdog, "commit", m.queue, senders, m.send)
}

func (m *Marker) bundleChanged(before, after *v1alpha1.Bundle) {
	owner := plan.OwnerOf(cmp.Or(after, before))
	var marks []mark
	if after != nil {
		marks = marksOf(after)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	left := m.subjects[owner]
	delete(m.subjects, owner)
	for _, mark := range marks {
		address, err := integration.ParseSource(mark.url)
		if err != nil {
			// Validation refuses such a URL.
			continue
		}
		s := subject{namespace: owner.Namespace, repository: integration.RepositoryName(address), commit: mark.commit}
		if slices.Contains(m.subjects[owner], s) {
			continue
		}
		m.subjects[owner] = append(m.subjects[owner], s)
		if m.tallies[s] == nil {
			m.tallies[s] = &tally{urls: sets.New[string](), verdicts: map[string]verdict{}}
		}
		t := m.tallies[s]
		t.urls.Insert(mark.url)
		t.current++
		isOldNews := before == nil && m.Clock.Since(mark.since) > resendWithin
		if t.verdicts[owner.Name] != mark.verdict && !isOldNews {
			m.queue.AddAfter(s, gatherFor)
		}
		t.verdicts[owner.Name] = mark.verdict
	}
	for _, s := range left {
		t := m.tallies[s]
		t.current--
		if slices.Contains(m.subjects[owner], s) {
			continue
		}
		if t.verdicts[owner.Name].state == forge.Pending {
			t.verdicts[owner.Name] = verdict{forge.Pending, reasonSuperseded}
		}
		m.queue.AddAfter(s, gatherFor)
	}
}

// send tells the forge of a commit, unless it has been told the same. It repeats a failure by itself.
func (m *Marker) send(ctx context.Context, s subject) error {
	m.mu.Lock()
	t := m.tallies[s]
	if t == nil {
		m.mu.Unlock()
		return nil
	}
	status := forge.Status{Commit: s.commit, Context: path.Join("flotilla", m.HubName, s.namespace)}
	status.State, status.Description = summarize(t.verdicts)
	urls, isNews := sets.List(t.urls), status != t.sent
	m.mu.Unlock()

	var err error
	if isNews {
		err = m.setThroughAny(ctx, s.namespace, urls, status)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	t.attempts++
	if pause, again := retryPause(err, t.attempts); again {
		m.queue.AddAfter(s, pause)
		return nil
	}
	if err != nil {
		metrics.CommitStatuses.WithLabelValues("dropped").Inc()
		klog.ErrorS(call.Cause(err), "A commit is left without its status",
			"repository", s.repository, "commit", s.commit)
	}
	t.attempts = 0
	t.sent = status
	// If the tally has changed meanwhile, it is in the queue again.
	state, description := summarize(t.verdicts)
	if t.current == 0 && state == status.State && description == status.Description {
		delete(m.tallies, s)
	}
	return nil
}

// retryPause says whether a request that has ended with an error, which may be nil, is to be repeated, and when.
func retryPause(err error, attempts int) (_ time.Duration, again bool) {
	refused, isRefused := errors.AsType[*forge.Refused](err)
	if err == nil || attempts >= maxAttempts || (isRefused && refused.Lasts()) {
		return 0, false
	}
	if limited, isLimited := errors.AsType[*forge.RateLimited](err); isLimited {
		return min(limited.Wait, time.Hour), true
	}
	return time.Second << (attempts - 1), true
}

// setThroughAny marks a commit once, if an Integration through which a namespace reads the repository asks for that.
func (m *Marker) setThroughAny(ctx context.Context, namespace string, urls []string, status forge.Status) error {
	var failure error
	for _, url := range urls {
		grant, err := sources.Authorize(ctx, sources.Cached{Directory: m.Directory}, namespace, url)
		// The status of a Bundle that may not read the repository says so already.
		if err != nil || grant.Forge == "" {
			continue
		}
		failure = m.set(ctx, grant, status)
		if failure == nil {
			return nil
		}
	}
	return failure
}

func (m *Marker) set(ctx context.Context, grant sources.Grant, status forge.Status) error {
	if m.MayWrite != nil {
		if err := m.MayWrite(); err != nil {
			return err
		}
	}
	statuses, err := forge.OpenStatuses(forge.Kind(grant.Forge), grant.Access, m.apps)
	if err != nil {
		return err
	}
	if err := statuses.Set(ctx, status); err != nil {
		return err
	}
	metrics.CommitStatuses.WithLabelValues("sent").Inc()
	return nil
}
