package apply

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// rank is the place of a step within its wave.
type rank int

const (
	rankFoundations rank = iota
	// rankSupport is for configuration and rights that are listed beside a chart, which its hooks may need.
	rankSupport
	rankHooksBefore
	// rankDefinitions is for the CRDs among a chart's templates, which wait for its hooks.
	rankDefinitions
	rankObjects
	// rankRestarts is for workloads that restartOnChange rolls, whose new pods must find their new configuration.
	rankRestarts
	rankInterceptors
	rankHooksAfter
)

// step is some objects that are applied at the same time, or the hooks of one chart.
type step struct {
	wave    int32
	rank    rank
	objects []*manifest.Object
	chart   *prepare.Chart
}

func (s *syncer) rankOf(o *manifest.Object) rank {
	kind := o.ID.GroupKind()
	switch phase := manifest.PhaseOf(kind); {
	case phase == manifest.PhaseFoundations && (o.Origin == nil || o.Origin.Early):
		return rankFoundations
	case phase == manifest.PhaseFoundations:
		return rankDefinitions
	case phase == manifest.PhaseInterceptors:
		return rankInterceptors
	case s.Configuration[o.ID] != nil:
		return rankRestarts
	case len(s.Charts) > 0 && o.Origin == nil && manifest.TierOf(kind) == manifest.TierSupport:
		return rankSupport
	}
	return rankObjects
}

// steps returns those of the sync, in their order.
func (s *syncer) steps() (steps []step) {
	order := func(a, b step) int { return cmp.Or(cmp.Compare(a.wave, b.wave), cmp.Compare(a.rank, b.rank)) }
	for _, o := range s.Objects {
		at := step{wave: o.Wave, rank: s.rankOf(o)}
		i, found := slices.BinarySearchFunc(steps, at, order)
		if !found {
			steps = slices.Insert(steps, i, at)
		}
		steps[i].objects = append(steps[i].objects, o)
	}
	for i := range s.Charts {
		c := &s.Charts[i]
		first, last := s.wavesOf(c.Name)
		steps = append(steps, step{wave: first, rank: rankHooksBefore, chart: c}, step{wave: last, rank: rankHooksAfter, chart: c})
	}
	slices.SortStableFunc(steps, order)
	return steps
}

// wavesOf returns the lowest and the highest wave of a chart's objects.
func (s *syncer) wavesOf(chart string) (first, last int32) {
	found := false
	for _, o := range s.Objects {
		if o.Origin == nil || o.Origin.Chart != chart || o.Origin.Early {
			continue
		}
		if !found {
			first, last, found = o.Wave, o.Wave, true
		}
		first, last = min(first, o.Wave), max(last, o.Wave)
	}
	return first, last
}

// enter notes, at the start of each wave but the first, what keeps changes out of it.
func (s *syncer) enter(wave int32) {
	if wave != s.wave && s.unready == nil {
		for _, t := range s.tasks {
			if !t.runs() && (s.unready == nil || t.outcome.state == v1alpha1.StateFailed && s.unready.outcome.state != v1alpha1.StateFailed) {
				s.unready = t
			}
		}
	}
	s.wave = wave
}

// runs reports whether the object is applied and healthy, whether or not it has drifted.
func (t *task) runs() bool {
	return t.outcome.ok() || t.outcome.state == v1alpha1.StateDrifted && t.outcome.applied() && outcomeOf(t.memory.examined.verdict).ok()
}

// isChange reports whether the member has never had this manifest. Anything else that is written to the object is a repair.
func (s *syncer) isChange(t *task) bool {
	if t.memory != nil && t.memory.hash == t.want.Hash {
		return false
	}
	if live := s.cluster.Lookup(t.ID); live != nil && live.Hash != "" {
		return live.Hash != t.want.Hash
	}
	_, had := s.job(t)
	return !had && !s.hasRun(t) && !s.Reached
}

// mustWait reports whether a change has to wait for another object, and then gives the task its outcome.
func (s *syncer) mustWait(t *task) bool {
	first := s.unready
	if first == nil && t.want.Origin != nil && !t.want.Origin.Early {
		first = s.hooksBefore[t.want.Origin.Chart]
	}
	for _, id := range s.Configuration[t.ID] {
		if config := s.wanted[id]; first == nil && !config.outcome.applied() {
			first = config
		}
	}
	if first == nil || !s.isChange(t) {
		return false
	}
	t.waitFor(first)
	return true
}

// waitFor gives a task an outcome that is not applied. explainWaits completes it.
func (t *task) waitFor(first *task) {
	t.waitsFor, t.outcome = cmp.Or(first.waitsFor, first), outcome{state: v1alpha1.StatePending, reason: v1alpha1.ReasonWaitingForWave, secondary: true}
}

// explainWaits tells each object that waits of the cause, once that has been diagnosed.
func (s *syncer) explainWaits() {
	for _, t := range s.tasks {
		first := t.waitsFor
		if first == nil {
			continue
		}
		o := &t.outcome
		switch o.message = fmt.Sprintf("waits for %s, of wave %d: %s", first.ID, first.want.Wave, first.outcome.message); {
		case first.want.Hook() != nil:
			o.reason, o.message = v1alpha1.ReasonWaitingForHook, "waits for the hook "+first.ID.String()
			if first.outcome.applied() {
				o.message += ": " + first.outcome.message
			}
		case first.want.Wave == t.want.Wave:
			o.reason, o.message = v1alpha1.ReasonWaitingForObject, "waiting for "+first.ID.String()
		case first.outcome.reason == v1alpha1.ReasonUnhealthy:
			o.state, o.reason = v1alpha1.StateFailed, v1alpha1.ReasonWaveFailed
		}
	}
}
