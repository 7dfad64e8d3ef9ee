package bundle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/hub/fromhost"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// gather collects all that a decision rests on. It may start a search or a fetch, but waits for neither.
func (c *Controller) gather(ctx context.Context, s *snapshot) (in plan.Input, err error) {
	bundle, owner := s.bundle, plan.OwnerOf(s.bundle)
	// Failover waits at least one probe interval, so that members that fail together are all seen to be down
	// before any is replaced. The two seconds allow for times in status being rounded down.
	in = plan.Input{Bundle: bundle, Wanted: s.wanted, Meter: s.meter, Now: time.Now(), MinFailover: c.ProbeInterval + 2*time.Second}
	in.Fleet, in.WatchingSince = c.fleet.current()
	if in.NamespaceLabels, err = c.namespaceLabels(ctx, bundle); err != nil {
		return in, err
	}
	// The strays are read after this, so that they include all that the searches found.
	if err := c.awaitSearches(&in); err != nil {
		return in, err
	}
	in.Deliveries, in.Strays = c.deliveries.of(owner), c.deliveries.straysOf(owner)
	in.Revisions, in.Dependencies = c.compileRevisions(ctx, s), c.dependenciesOf(s)
	in.Dependents, in.ChartPins = c.dependentsOf(s), c.retainPins(s)
	if err := s.meter.Err(); err != nil {
		return in, err
	}
	if len(bundle.Spec.Replicas) > 0 {
		in.Answers = c.answers.usable(in.Now)
	}
	if bundle.Spec.Rollout != nil {
		in.Samples = c.sampler.Tallies(owner)
	}
	// The tick comes last, so that a backlog with a later one covers every change that this decision has seen.
	in.Tick = c.cache.tick()
	return in, nil
}

func (c *Controller) namespaceLabels(ctx context.Context, bundle *v1alpha1.Bundle) (map[string]string, error) {
	if bundle.Namespace == "" {
		return nil, nil
	}
	namespace, err := c.Namespaces.Lister().Get(bundle.Namespace)
	if err != nil {
		namespace, err = c.Host.CoreV1().Namespaces().Get(ctx, bundle.Namespace, metav1.GetOptions{})
	}
	switch {
	case err == nil:
		return namespace.Labels, nil
	case apierrors.IsNotFound(err) && bundle.DeletionTimestamp != nil:
		return nil, nil
	}
	// To go on with no labels would withdraw the Bundle from the members that admit it by them.
	return nil, fmt.Errorf("reading the Bundle's namespace: %w", err)
}

const workPerDependency = 64

// dependentsOf returns the Bundles whose dependsOn names this one.
func (c *Controller) dependentsOf(s *snapshot) (dependents []*v1alpha1.Bundle) {
	owners := c.cache.concernedWith(topic{dependency: plan.OwnerOf(s.bundle)})
	if len(owners) == 0 || s.meter.Charge(workPerDependency*len(owners)) != nil {
		return nil
	}
	slices.SortFunc(owners, manifest.Owner.Compare)
	for _, owner := range owners {
		if bundle := c.cache.bundle(owner); bundle != nil {
			dependents = append(dependents, bundle)
		}
	}
	return dependents
}

// dependenciesOf returns the Bundles that dependsOn leads to, directly or not.
func (c *Controller) dependenciesOf(s *snapshot) map[manifest.Owner]*v1alpha1.Bundle {
	if len(s.bundle.Spec.DependsOn) == 0 {
		return nil
	}
	found := map[manifest.Owner]*v1alpha1.Bundle{}
	for next := plan.Dependencies(s.bundle); len(next) > 0 && s.meter.Charge(workPerDependency) == nil; next = next[1:] {
		if _, seen := found[next[0]]; !seen {
			found[next[0]] = c.cache.bundle(next[0])
			next = append(next, plan.Dependencies(found[next[0]])...)
		}
	}
	return found
}

// compiledRevision is the content of a revision, and what was last made of it.
type compiledRevision struct {
	content *v1alpha1.Content
	plan.Revision
	// The revision is compiled again when the host objects, the pins or the ignore rules are no longer these.
	pins   []v1alpha1.ChartPin
	host   fromhost.Objects
	ignore []v1alpha1.IgnoreRule
	// divided is true if the revision has charts and the Bundle replica rules, which need the generic render.
	divided bool
	generic job[[][]chart.Document]
	// size is the memory that the template takes, or would take if there were room for it.
	size int
}

// contentsOf returns the content of each compiled revision, by its number.
func contentsOf(compiled map[int64]*compiledRevision) map[int64]*v1alpha1.Content {
	contents := make(map[int64]*v1alpha1.Content, len(compiled))
	for number, revision := range compiled {
		contents[number] = revision.content
	}
	return contents
}

// compileRevisions returns the revisions that a decision may need. It forgets the others.
func (c *Controller) compileRevisions(ctx context.Context, s *snapshot) map[int64]plan.Revision {
	numbers := plan.RevisionsOf(s.bundle)
	if s.compiled == nil {
		s.compiled = map[int64]*compiledRevision{}
	}
	maps.DeleteFunc(s.compiled, func(number int64, r *compiledRevision) bool {
		unneeded := !slices.Contains(numbers, number)
		if unneeded {
			r.generic.stop()
		}
		return unneeded
	})
	s.pins = slices.Clone(s.bundle.Status.ChartPins)
	_ = c.limits.holdTemplates(s, nil, 0) // Holding no more than before always succeeds.
	revisions := make(map[int64]plan.Revision, len(numbers))
	for _, number := range numbers {
		revisions[number] = c.compile(ctx, s, number)
	}
	return revisions
}

// retainRevisions stops following the host objects of revisions that are no longer needed.
func (c *Controller) retainRevisions(s *snapshot) {
	c.follower.Retain(plan.OwnerOf(s.bundle), slices.Collect(maps.Values(contentsOf(s.compiled))))
	if beingRestored(s.bundle) {
		// Its revisions are about to be numbered anew.
		clear(s.compiled)
	}
}

func (c *Controller) compile(ctx context.Context, s *snapshot, number int64) plan.Revision {
	owner, r := plan.OwnerOf(s.bundle), s.compiled[number]
	if r == nil {
		content, err := c.revisions.content(ctx, s.bundle, number)
		if err != nil {
			return plan.Revision{Err: err}
		}
		r = &compiledRevision{content: content}
		s.compiled[number] = r
	}
	pins, unpinned := c.pinCharts(s, number, r.content)
	objects, err := c.follower.Objects(owner, r.content)
	if err != nil {
		// Nothing tells of room for another watch.
		c.decisions.AddAfter(owner, roomRecheck)
		return plan.Revision{Err: err}
	}
	if unpinned != nil {
		return plan.Revision{Err: unpinned}
	}
	ignore, divided := s.bundle.Spec.Drift.Ignore, len(pins) > 0 && len(s.bundle.Spec.Replicas) > 0
	if !slices.Equal(objects, r.host) || !reflect.DeepEqual(ignore, r.ignore) || !slices.Equal(pins, r.pins) || divided != r.divided {
		r.generic.stop()
		*r = compiledRevision{content: r.content, host: objects, ignore: ignore, pins: pins, divided: divided}
	}
	if r.Content != nil {
		return r.Revision
	}
	if err = c.limits.holdTemplates(s, r, max(r.size, r.content.Size())); err == nil {
		template, failure := objects.Compile(s.meter, manifest.Marks{Hub: c.HubName, Owner: owner}, r.content, ignore, c.library.archives(owner, r.content, pins))
		var unfinished error
		if failure == nil && divided {
			unfinished = c.renderGeneric(s, r, template)
		}
		if err := cmp.Or(s.meter.Err(), unfinished); err != nil {
			return plan.Revision{Err: err}
		}
		if r.size = 0; failure == nil {
			r.size = template.Size()
		}
		if err = c.limits.holdTemplates(s, r, r.size); err == nil {
			r.Revision = plan.Revision{Template: template, Content: r.content, Pins: pins, Err: failure}
			return r.Revision
		}
	}
	c.decisions.AddAfter(owner, roomRecheck)
	return plan.Revision{Err: err}
}
