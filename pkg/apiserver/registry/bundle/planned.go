package bundle

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Planner decides ahead of the controller.
type Planner interface {
	// FirstStatus returns the status that the controller would write before it acts
	// on a new Bundle, or nil if that cannot be told at once.
	FirstStatus(ctx context.Context, bundle *v1alpha1.Bundle) *v1alpha1.BundleStatus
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
	if status := p.planner.FirstStatus(ctx, b); status != nil {
		b.Status = *status
	}
}
