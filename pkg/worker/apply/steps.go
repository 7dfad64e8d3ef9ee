package apply

import (
	"cmp"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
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

func rankOf(r *prepare.Rendering, o *manifest.Object) rank {
	kind := o.ID.GroupKind()
	phase := manifest.PhaseOf(kind)
	switch {
	case phase == manifest.PhaseFoundations && waitsForHooks(o):
		return rankDefinitions
	case phase == manifest.PhaseFoundations:
		return rankFoundations
	case phase == manifest.PhaseInterceptors:
		return rankInterceptors
	case r.Configuration[o.ID] != nil:
		return rankRestarts
	case len(r.Charts) > 0 && o.Origin == nil && manifest.TierOf(kind) == manifest.TierSupport:
		return rankSupport
	}
	return rankObjects
}

// waitsForHooks reports whether an object is of a chart, and comes after that chart's first hooks.
func waitsForHooks(o *manifest.Object) bool { return o.Origin != nil && !o.Origin.Early }

// stepsOf returns the steps of a sync, in their order.
func stepsOf(r *prepare.Rendering) []step {
	order := func(a, b step) int { return cmp.Or(cmp.Compare(a.wave, b.wave), cmp.Compare(a.rank, b.rank)) }
	var steps []step
	for _, o := range r.Objects {
		at := step{wave: o.Wave, rank: rankOf(r, o)}
		i, found := slices.BinarySearchFunc(steps, at, order)
		if !found {
			steps = slices.Insert(steps, i, at)
		}
		steps[i].objects = append(steps[i].objects, o)
	}
	for i := range r.Charts {
		chart := &r.Charts[i]
		first, last := wavesOf(r.Objects, chart.Name)
		steps = append(steps,
			step{wave: first, rank: rankHooksBefore, chart: chart},
			step{wave: last, rank: rankHooksAfter, chart: chart})
	}
	slices.SortStableFunc(steps, order)
	return steps
}

// wavesOf returns the lowest and the highest wave of a chart's objects.
func wavesOf(objects []*manifest.Object, chart string) (first, last int32) {
	var waves []int32
	for _, o := range objects {
		if waitsForHooks(o) && o.Origin.Chart == chart {
			waves = append(waves, o.Wave)
		}
	}
	if len(waves) == 0 {
		return 0, 0
	}
	return slices.Min(waves), slices.Max(waves)
}
