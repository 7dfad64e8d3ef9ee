package bundle

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// orphaning records `kubectl delete --cascade=orphan` as spec.deletionPolicy, which outlasts
// the orphan finalizer. It sits below the strategy, because a delete does not pass through
// that: neither this one, nor a second that takes the finalizer off again.
// For the same reason, it is where whoever deletes a Bundle becomes one of its authors.
type orphaning struct {
	storage.Interface
}

func (o orphaning) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	return o.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions,
		func(old runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
			// A delete changes the old object in place.
			was, generation := orphaned(of(old)), of(old).Generation
			wasDeleted := of(old).DeletionTimestamp != nil
			object, ttl, err := update(old, response)
			if err != nil {
				return nil, nil, err
			}
			if b := of(object); (was || orphaned(b)) && b.Spec.DeletionPolicy != v1alpha1.DeletionOrphan {
				b.Spec.DeletionPolicy = v1alpha1.DeletionOrphan
				b.Generation = generation
				nextGeneration(b)
			}
			if b := of(object); b.DeletionTimestamp != nil && !wasDeleted {
				stampAuthor(ctx, b, 0)
			}
			return object, ttl, nil
		}, cached)
}

func orphaned(b *v1alpha1.Bundle) bool {
	return b.DeletionTimestamp != nil && slices.Contains(b.Finalizers, metav1.FinalizerOrphanDependents)
}
