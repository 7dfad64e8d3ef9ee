package bundle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// pinCharts returns the pin of each chart of a revision, and adds those that are new to the snapshot. A chart with an
// archive of its own has an empty one. The error is a *plan.Wait during the first attempt at a fetch, and else a *plan.Problem.
func (c *Controller) pinCharts(s *snapshot, number int64, content *v1alpha1.Content) (pins []v1alpha1.ChartPin, failure error) {
	for i := range content.Charts {
		var pin v1alpha1.ChartPin
		if spec := &content.Charts[i]; len(spec.Archive) == 0 {
			// All fetches begin at once, whichever error is returned.
			at, err := c.pin(s, number, spec)
			if _, waiting := errors.AsType[*plan.Wait](failure); err != nil && (failure == nil || waiting) {
				failure = err
			}
			if err != nil {
				continue
			}
			s.pins = chart.Use(s.pins, at, number)
			pin = s.pins[at]
			pin.FirstRevision, pin.LastRevision = 0, 0
		}
		pins = append(pins, pin)
	}
	return pins, failure
}

// pin returns the index of a chart's pin in the snapshot.
func (c *Controller) pin(s *snapshot, number int64, spec *v1alpha1.Chart) (int, error) {
	source, owner := chart.SourceOf(spec), plan.OwnerOf(s.bundle)
	find := func(pins []v1alpha1.ChartPin) int {
		return source.Find(pins, number, number == plan.LastRollback(s.bundle))
	}
	if find(s.bundle.Status.ChartPins) >= 0 {
		return find(s.pins), nil
	}
	if s.bundle.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete {
		// The backup has the pin, and the repository may have another archive by now.
		return 0, plan.ChartUnavailable(spec, errors.New("the restore has not come to it yet"))
	}
	if s.fetches[source] == nil {
		if s.fetches == nil {
			s.fetches = map[chart.Source]*job[v1alpha1.ChartPin]{}
		}
		s.fetches[source] = &job[v1alpha1.ChartPin]{}
	}
	s.fetching = append(s.fetching, source)
	fetched := s.fetches[source].poll(c, owner, func(ctx context.Context) (v1alpha1.ChartPin, error) { return c.library.fetch(ctx, owner, source) })
	switch {
	case fetched == nil:
		return 0, &plan.Wait{For: fmt.Sprintf("the chart %s to be fetched", source)}
	case fetched.err != nil:
		return 0, plan.ChartUnavailable(spec, fetched.err)
	case find(s.pins) < 0:
		// Until status has the pin, nothing else keeps the archive.
		c.library.keep(fetched.result.Digest)
		s.pins = append(s.pins, fetched.result)
	}
	return find(s.pins), nil
}

// retainPins ends the fetches that are no longer needed, and returns the pins that status is to have.
func (c *Controller) retainPins(s *snapshot) []v1alpha1.ChartPin {
	maps.DeleteFunc(s.fetches, func(source chart.Source, fetch *job[v1alpha1.ChartPin]) bool {
		unneeded := !slices.Contains(s.fetching, source)
		if unneeded {
			fetch.stop()
		}
		return unneeded
	})
	bundle := s.bundle
	if len(s.pins) == 0 || bundle.DeletionTimestamp != nil || beingRestored(bundle) {
		return s.pins
	}
	// The numbers stand for the revisions that the informer has not seen yet.
	from := bundle.Status.Revision - int64(ptr.Deref(bundle.Spec.RevisionHistoryLimit, 0))
	return chart.Retain(s.pins, from, slices.Collect(maps.Keys(c.revisions.list(plan.OwnerOf(bundle)))), plan.RevisionsOf(bundle))
}

// renderGeneric gives a template what its charts render for no member in particular, which is what replica rules divide.
func (c *Controller) renderGeneric(s *snapshot, r *compiledRevision, template *template.Template) error {
	inputs, err := template.ChartInputs(s.meter, nil)
	if err != nil {
		return plan.RenderFailed(err)
	}
	turn := sandbox.Turn{Owner: plan.OwnerOf(s.bundle), Routine: c.cache.atRest(plan.OwnerOf(s.bundle))}
	rendered := r.generic.poll(c, turn.Owner, func(ctx context.Context) ([][]chart.Document, error) {
		return release.Generic(ctx, c.Charts, inputs, turn)
	})
	if rendered == nil {
		return &plan.Wait{For: "its charts to be rendered"}
	}
	if err = rendered.err; err == nil {
		err = template.SetGeneric(s.meter, rendered.result)
	}
	if err != nil {
		return plan.RenderFailed(err)
	}
	return nil
}
