package bundle

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/controller/resolve"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// gather collects all that a decision rests on. It may start a search or a fetch, but waits for neither.
func (c *Controller) gather(ctx context.Context, s *snapshot) (in plan.Input, err error) {
	bundle, owner := s.bundle, plan.OwnerOf(s.bundle)
	in = plan.Input{Bundle: bundle, Wanted: s.wanted, Now: time.Now(), MinFailover: c.minFailover()}
	in.Fleet, in.WatchingSince = c.fleet.current()
	in.NamespaceLabels, err = c.namespaceLabels(ctx, bundle)
	if err != nil {
		return in, err
	}
	// The strays are read after this, so that they include all that the searches found.
	if err := c.awaitSearches(&in); err != nil {
		return in, err
	}
	in.Deliveries = c.deliveries.of(owner)
	in.Strays = c.deliveries.straysOf(owner)
	resolving := c.resolver.Begin(bundle, &s.fetches)
	in.Revisions = c.compileRevisions(ctx, s, resolving, in.Fleet)
	in.Wanted = s.wanted
	in.ChartPins = resolving.End(c.revisions.Numbers)
	in.SourcePins, in.VersionPins = resolve.FollowedPins(bundle, c.revisions.Numbers)
	in.Dependencies = c.dependenciesOf(s)
	in.Dependents = c.dependentsOf(s)
	if err := s.meter.Err(); err != nil {
		return in, err
	}
	if len(bundle.Spec.Replicas)+len(bundle.Status.Terms) > 0 {
		in.Answers = c.answers.usable(owner, in.Now)
	}
	if bundle.Spec.Rollout != nil {
		in.Samples = c.sampler.Tallies(owner)
	}
	// The tick comes last, so that a backlog with a later one covers every change that this decision has seen.
	in.Tick = c.cache.tick()
	return in, nil
}

// minFailover is at least one probe interval, so that members that fail together are all seen to be down before
// any is replaced. The two seconds allow for times in status being rounded down.
func (c *Controller) minFailover() time.Duration { return c.ProbeInterval + 2*time.Second }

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
	for next := plan.Dependencies(s.bundle); len(next) > 0; next = next[1:] {
		if s.meter.Charge(workPerDependency) != nil {
			break
		}
		if _, seen := found[next[0]]; !seen {
			found[next[0]] = c.cache.bundle(next[0])
			next = append(next, plan.Dependencies(found[next[0]])...)
		}
	}
	return found
}
