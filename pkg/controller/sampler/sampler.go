// Package sampler runs the checks that decisions ask for, and tells the Bundle controller when one has news.
// It keeps nothing that a restart could lose: status has all that counts.
package sampler

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-dev/flotilla/pkg/controller/workers"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/fairness/fairqueue"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/analysis"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/watchdog"
	"github.com/flotilla-dev/flotilla/pkg/template"
)

// A namespace has workerShare of the workers, each of which takes up to batch samples of one Bundle at once.
const workerCount, workerShare, batch = 16, 2, 8

// Options are the sampler's connections.
type Options struct {
	Directory *call.Directory
	Turns     *budget.Gate
	// Member returns nil for one that is gone.
	Member func(name string) *placement.Member
	// News is called when a decision on a Bundle is due.
	News func(manifest.Owner)
}

// Sampler is safe for concurrent use.
type Sampler struct {
	Options
	queue workqueue.TypedDelayingInterface[manifest.Owner]

	mu      sync.Mutex
	bundles map[manifest.Owner]map[analysis.Key]*running
}

// running is one check of one member. It is guarded by the sampler's lock.
type running struct {
	request analysis.Request
	// tally has no time until the first sample.
	tally analysis.Tally
}

// New returns a sampler that has nothing to do yet.
func New(options Options) *Sampler {
	lane := func(owner manifest.Owner) fairqueue.Lane {
		return fairqueue.Lane{Namespace: owner.Namespace, Share: workerShare}
	}
	return &Sampler{
		Options: options, queue: fairqueue.NewTyped("checks", lane),
		bundles: map[manifest.Owner]map[analysis.Key]*running{},
	}
}

// Run works until ctx ends.
func (s *Sampler) Run(ctx context.Context, dog *watchdog.Watchdog) {
	workers.Run(ctx, dog, "check", s.queue, workerCount, s.work)
}

// Set replaces the checks of a Bundle. Those that it had already keep their tallies.
func (s *Sampler) Set(owner manifest.Owner, requests []analysis.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.bundles[owner]
	delete(s.bundles, owner)
	if len(requests) == 0 {
		return
	}
	s.bundles[owner] = make(map[analysis.Key]*running, len(requests))
	for _, request := range requests {
		r := before[request.Key]
		if r == nil {
			r = &running{tally: analysis.Tally{CheckStatus: request.Known}}
		}
		r.request, s.bundles[owner][request.Key] = request, r
	}
	s.queue.Add(owner)
}

// Tallies returns those of the Bundle's checks that have been sampled.
func (s *Sampler) Tallies(owner manifest.Owner) map[analysis.Key]analysis.Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bundles[owner] == nil {
		return nil
	}
	tallies := map[analysis.Key]analysis.Tally{}
	for key, r := range s.bundles[owner] {
		if !r.tally.At.IsZero() {
			tallies[key] = r.tally
		}
	}
	return tallies
}

// due returns the checks that have waited longest for a sample.
// If none is due, it has the Bundle queued again when one is.
func (s *Sampler) due(owner manifest.Owner, now time.Time) map[analysis.Key]*running {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []*running
	for _, r := range s.bundles[owner] {
		all = append(all, r)
	}
	slices.SortFunc(all, func(a, b *running) int { return a.request.Due(a.tally).Compare(b.request.Due(b.tally)) })
	due := map[analysis.Key]*running{}
	for _, r := range all[:min(len(all), batch)] {
		if at := r.request.Due(r.tally); at.After(now) {
			s.queue.AddAfter(owner, at.Sub(now))
			break
		}
		due[r.request.Key] = r
	}
	return due
}

func (s *Sampler) work(ctx context.Context, owner manifest.Owner) error {
	now := time.Now()
	var group sync.WaitGroup
	for key, r := range s.due(owner, now) {
		s.queue.Add(owner)
		group.Go(func() {
			if sample := s.sample(ctx, owner, key); ctx.Err() == nil && s.add(r, sample, now) {
				s.News(owner)
			}
		})
	}
	group.Wait()
	return nil
}

// add counts a sample, and reports whether a decision may be waiting for it.
func (s *Sampler) add(r *running, sample analysis.Sample, at time.Time) bool {
	metrics.CheckSamples.WithLabelValues(string(sample.Verdict)).Inc()
	s.mu.Lock()
	defer s.mu.Unlock()
	before := r.tally
	r.tally = before.Add(r.request.Key, sample, at)
	return r.request.Awaits(before, at) || analysis.IsNews(before.CheckStatus, r.tally.CheckStatus)
}

func (s *Sampler) sample(ctx context.Context, owner manifest.Owner, key analysis.Key) analysis.Sample {
	member := s.Member(key.Member)
	if member == nil {
		return analysis.Unknown(errors.New("the member is gone"))
	}
	meter := budget.NewMeter(ctx, s.Turns, owner.Namespace)
	query, err := template.Query(meter, key.Query, template.Member{
		Name: member.Name, Labels: member.Labels, Annotations: member.Annotations,
	})
	meter.Close()
	if err != nil {
		return analysis.Unknown(err)
	}
	answer, err := ask(ctx, s.Directory, key.Integration, owner.Namespace, query)
	if err != nil {
		return analysis.Unknown(err)
	}
	meter = budget.NewMeter(ctx, s.Turns, owner.Namespace)
	defer meter.Close()
	return analysis.Judge(meter, key.Pass, answer)
}
