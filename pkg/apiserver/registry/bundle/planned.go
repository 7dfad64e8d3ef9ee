package bundle

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/hub"
	"github.com/flotilla-dev/flotilla/pkg/hub/fleetview"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxFirstStatusSpec is the size up to which compiling a spec once more costs less than a write.
const maxFirstStatusSpec = 32 << 10

// Planner is what the registry needs to make the first decision about a Bundle itself.
type Planner struct {
	// Hub is the name that marks the hub's objects.
	Hub string
	// Members is nil if no such decisions are to be made.
	Members *fleetview.View
}

// firstStatus returns the first decision about a Bundle that is being created, if that needs no request and has
// nothing to warn of. Otherwise it returns nil, and the controller writes the first status.
func (p Planner) firstStatus(ctx context.Context, b *v1alpha1.Bundle, now time.Time) *v1alpha1.BundleStatus {
	if p.Members == nil || !isSimple(&b.Spec) {
		return nil
	}
	in, known := p.Members.InputFor(b)
	if !known {
		return nil
	}
	// Heavy work would have to wait for a turn, which a request must not do for what the controller can do later.
	meter := budget.NewLightMeter(ctx)
	compiled, err := template.Compile(template.Input{
		Marks:   manifest.Marks{Hub: p.Hub, Owner: plan.OwnerOf(b)},
		Content: &b.Spec.Content, Ignore: b.Spec.Drift.Ignore, Meter: meter,
	})
	if err != nil {
		return nil
	}
	in.Now = now
	in.Revisions = map[int64]plan.Revision{b.Status.Revision: {Template: compiled, Content: &b.Spec.Content}}
	decided, err := hub.Decide(meter, in)
	if err != nil || len(decided.Problems) > 0 {
		return nil
	}
	for i := range decided.Status.Clusters {
		if decided.Status.Clusters[i].Reason != v1alpha1.ReasonApplying {
			return nil
		}
	}
	return &decided.Status
}

// isSimple reports whether a spec is small, and a decision on it needs nothing but the fleet.
func isSimple(spec *v1alpha1.BundleSpec) bool {
	hasInputs := len(artifact.References(&spec.Content))+len(spec.FromHost) > 0 || artifact.Follows(spec) ||
		template.Generates(&spec.Content)
	mayWait := spec.Suspend || spec.Rollout != nil || len(spec.DependsOn)+len(spec.Replicas) > 0
	return !hasInputs && !mayWait && !template.LeavesOut(&spec.Content) && spec.Size() <= maxFirstStatusSpec
}

// planned stores a new Bundle together with the first decision about it, which
// saves a write between the create and its delivery. It sits below the strategy,
// so it sees only what has passed validation and admission, and no dry run.
type planned struct {
	storage.Interface
	planner Planner
}

func (p planned) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	p.plan(ctx, of(object))
	return p.Interface.Create(ctx, key, object, out, ttl)
}

// GuaranteedUpdate is how a server-side apply creates.
func (p planned) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	return p.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions,
		func(old runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
			object, ttl, err := update(old, response)
			if err == nil && response.ResourceVersion == 0 {
				p.plan(ctx, of(object))
			}
			return object, ttl, err
		}, cached)
}

func (p planned) plan(ctx context.Context, b *v1alpha1.Bundle) {
	if status := p.planner.firstStatus(ctx, b, time.Now()); status != nil {
		b.Status = *status
	}
}
