package bundle

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// roomRecheck is how soon a Bundle for which its namespace has no room is tried again.
const roomRecheck = 10 * time.Second

// limits bound what the controller keeps for a namespace. These are the amounts that cannot
// be known when a Bundle is written, because they depend on the fleet and on the host.
type limits struct {
	quota.Limits
	turns *budget.Gate
	// templates counts the bytes of compiled revisions.
	templates *budget.Allowance[manifest.Owner]
	// delivered counts each object once for every member that gets it.
	delivered *budget.Allowance[manifest.Owner]
}

func newLimits(l quota.Limits, turns *budget.Gate) *limits {
	return &limits{
		Limits: l, turns: turns,
		templates: budget.NewAllowance[manifest.Owner](l.Decoded), delivered: budget.NewAllowance[manifest.Owner](l.DeliveredObjects),
	}
}

func (l *limits) forget(owner manifest.Owner) {
	l.templates.Set(owner.Namespace, owner, 0)
	l.delivered.Set(owner.Namespace, owner, 0)
}

func exceeded(format string, arguments ...any) error {
	return &plan.Problem{Reason: v1alpha1.ReasonLimitExceeded, Message: fmt.Sprintf(format, arguments...)}
}

func (l *limits) noMemory(owner manifest.Owner) error {
	return exceeded("the Bundles of namespace %s would take more than %s of memory; delete or shrink some, or have --namespace-decoded-size raised",
		owner.Namespace, quota.Format(l.Decoded))
}

// holdTemplates takes room for a Bundle's templates, with size bytes for one of them, which may be nil.
func (l *limits) holdTemplates(s *snapshot, one *compiledRevision, size int) error {
	if s.early {
		return nil
	}
	owner := plan.OwnerOf(s.bundle)
	for _, r := range s.compiled {
		if r != one && r.Template != nil {
			size += r.size
		}
	}
	if !l.templates.Set(owner.Namespace, owner, int64(size)) {
		return l.noMemory(owner)
	}
	return nil
}

// holdDeliveries takes room for what the workers will keep for the assignments.
func (l *limits) holdDeliveries(owner manifest.Owner, assignments []*assignment.Assignment) error {
	var (
		last          *template.Template
		objects, each int
	)
	for _, a := range assignments {
		if a.Template == nil {
			continue
		}
		if a.Template != last {
			last, each = a.Template, a.Template.Delivered()
		}
		objects += each
	}
	if !l.delivered.Set(owner.Namespace, owner, int64(objects)) {
		return exceeded("with this Bundle's %d, namespace %s would have more than %d objects in all members; "+
			"place it on fewer members, or have --namespace-delivered-objects raised", objects, owner.Namespace, l.DeliveredObjects)
	}
	return nil
}

// unloaded stands in for the manifests of a Bundle that Unload has taken out.
type unloaded struct {
	metav1.Status
	wanted *assignment.Wanted
}

// Unload takes the manifests out of a Bundle on its way into the cache, if the Bundles of its namespace are
// past their limit all by themselves. They can be, if they were stored before that limit was set.
// The server could not start if it had to hold them all.
func Unload(bundle *v1alpha1.Bundle, ledger *quota.Ledger) {
	if unloadedOf(bundle) == nil && bundle.Spec.Content.Size() > maxFirstStatusSpec && ledger.Crowded(bundle.Namespace) {
		bundle.Spec.Content = v1alpha1.Content{Resources: []runtime.RawExtension{{Object: &unloaded{wanted: assignment.WantedBy(bundle)}}}}
	}
}

func unloadedOf(bundle *v1alpha1.Bundle) *unloaded {
	if len(bundle.Spec.Resources) != 1 {
		return nil
	}
	found, _ := bundle.Spec.Resources[0].Object.(*unloaded)
	return found
}

func wantedBy(bundle *v1alpha1.Bundle) *assignment.Wanted {
	if found := unloadedOf(bundle); found != nil {
		return found.wanted
	}
	return assignment.WantedBy(bundle)
}

// load gives an unloaded Bundle its manifests back, once its namespace has room. To be deleted, it needs none.
func (c *Controller) load(ctx context.Context, s *snapshot) error {
	if unloadedOf(s.bundle) == nil || s.bundle.DeletionTimestamp != nil {
		return nil
	}
	if c.Usage.Crowded(s.bundle.Namespace) {
		return c.limits.noMemory(plan.OwnerOf(s.bundle))
	}
	stored, err := c.Hub.FederationV1alpha1().Bundles(s.bundle.Namespace).Get(ctx, s.bundle.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading the Bundle: %w", err)
	}
	if stored.UID != s.bundle.UID || stored.Generation != s.bundle.Generation {
		return context.Canceled
	}
	loaded := *s.bundle
	loaded.Spec.Content = stored.Spec.Content
	s.bundle = &loaded
	return nil
}
