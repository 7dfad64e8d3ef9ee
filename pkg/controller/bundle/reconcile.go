package bundle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/render"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// progressInterval is the least time between two writes of a status that is still changing.
	progressInterval = time.Second
	// stragglerPatience is how long status waits for the last member to report, before it tells of the others.
	stragglerPatience = 3 * time.Second
	// undecidedInterval is how soon a decision that lacks a fact is tried again unprompted.
	undecidedInterval = 250 * time.Millisecond
	// surveyPatience is how long a Bundle with no status waits for members to be searched.
	surveyPatience = 20 * time.Second
)

// reconcile takes one Bundle through gather, decide, act and, if report is set, report.
func (c *Controller) reconcile(ctx context.Context, owner manifest.Owner, report bool) error {
	defer c.turns.take(owner)()
	e, bundle := c.catalog.get(owner)
	if bundle == nil {
		c.dispatcher.Assign(owner, nil)
		c.follower.Retain(owner, nil)
		return c.revisions.dropStrays(ctx, owner, nil)
	}

	f := &facts{Controller: c, ctx: ctx, owner: owner, entry: e, bundle: bundle, asked: map[int64]answer[*render.Template]{}}
	// Where members can stay behind, a revision must be stored before they get it.
	if len(bundle.Spec.DependsOn) > 0 || bundle.Spec.Rollout != nil || c.catalog.hasSuperseded(e) {
		if err := c.storeRevisions(ctx, e, bundle); err != nil {
			return err
		}
	}
	p, err := c.decide(ctx, f)
	if errors.Is(err, plan.ErrUndecided) {
		c.decisions.AddAfter(owner, undecidedInterval)
		return nil
	} else if err != nil {
		return err
	}
	f.release()

	if p.Ahead {
		if bundle, err = c.writeStatus(ctx, e, bundle, p); err != nil {
			return err
		}
	}
	c.dispatcher.Assign(owner, p.Assignments)
	c.catalog.assigned(e, bundle.Generation, f.fleetEdition)
	if !p.Recheck.IsZero() {
		c.decisions.AddAfter(owner, time.Until(p.Recheck))
	}

	if !report {
		delay := time.Duration(0)
		if inProgress(&p.Status) && len(p.Status.Clusters) > 0 {
			delay = progressInterval
		}
		c.reports.AddAfter(owner, delay)
		return nil
	}
	return c.report(ctx, e, bundle, p)
}

func (c *Controller) decide(ctx context.Context, f *facts) (*plan.Plan, error) {
	if c.mustLookFirst(f.bundle) {
		return nil, plan.ErrUndecided
	}
	// Members that go dark together are found so within one interval, and times in status are rounded down.
	in := plan.Input{Bundle: f.bundle, Facts: f, Dependency: c.catalog.bundle, Now: time.Now(), MinFailover: c.ProbeInterval + 2*time.Second}
	in.Fleet, f.fleetEdition, in.WatchingSince = c.fleet.current()
	in.Progress, in.Found = c.dispatcher.Progress(f.owner)
	if f.owner.Namespaced() {
		namespace, err := c.Namespaces.Lister().Get(f.owner.Namespace)
		if err != nil {
			namespace, err = c.Host.CoreV1().Namespaces().Get(ctx, f.owner.Namespace, metav1.GetOptions{})
		}
		if err == nil {
			in.NamespaceLabels = namespace.Labels
		} else if !apierrors.IsNotFound(err) || f.bundle.DeletionTimestamp == nil {
			// To go on with no labels would withdraw the Bundle from its members.
			return nil, fmt.Errorf("reading the Bundle's namespace: %w", err)
		}
	}
	return plan.Decide(in)
}

// mustLookFirst reports whether a Bundle may have objects that its status does not
// know of, and is about to pick members or to finish without knowing where they are.
func (c *Controller) mustLookFirst(bundle *v1alpha1.Bundle) bool {
	return bundle.Status.ObservedGeneration == 0 && (bundle.Spec.Placement.Count != nil || bundle.DeletionTimestamp != nil) &&
		min(time.Since(bundle.CreationTimestamp.Time), time.Since(c.started)) < surveyPatience && !c.fleet.surveyed(c.dispatcher, c.started)
}

// report does what can wait for a delivery: status, revisions and the finalizer.
func (c *Controller) report(ctx context.Context, e *entry, bundle *v1alpha1.Bundle, p *plan.Plan) error {
	if bundle.DeletionTimestamp != nil && len(p.Status.Inventory.Clusters) == 0 {
		if !slices.Contains(bundle.Finalizers, v1alpha1.Finalizer) {
			return nil
		}
		return c.removeFinalizer(ctx, bundle)
	}
	// A status that names a revision is stored after that revision.
	if err := c.storeRevisions(ctx, e, bundle); err != nil {
		return err
	}
	if !equality.Semantic.DeepEqual(&bundle.Status, &p.Status) {
		// A write that is slow, because the Bundle is large, is made less often.
		pause := max(progressInterval, 4*e.writeTook)
		if slices.ContainsFunc(p.Status.Clusters, applying) {
			pause = max(pause, stragglerPatience)
		}
		if wait := time.Until(e.wroteAt.Add(pause)); wait > 0 && inProgress(&p.Status) {
			c.reports.AddAfter(plan.OwnerOf(bundle), wait)
			return nil
		}
		var err error
		if bundle, err = c.writeStatus(ctx, e, bundle, p); err != nil {
			return err
		}
	}
	return c.revisions.trim(ctx, bundle)
}

// inProgress reports whether a status is about to change, or only counts members as they report.
func inProgress(status *v1alpha1.BundleStatus) bool {
	return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReconciling) ||
		slices.ContainsFunc(status.Clusters, func(entry v1alpha1.ClusterStatus) bool {
			return applying(entry) || entry.State == v1alpha1.StateProgressing
		})
}

func applying(entry v1alpha1.ClusterStatus) bool { return entry.Reason == v1alpha1.ReasonApplying }

// dormant reports whether a Bundle has given no member a revision and is not about to.
// So it is while it is being restored, when the number of its revision is not final.
func dormant(bundle *v1alpha1.Bundle) bool {
	return bundle.Spec.Suspend && !slices.ContainsFunc(bundle.Status.Clusters, func(entry v1alpha1.ClusterStatus) bool { return entry.Revision != 0 })
}
