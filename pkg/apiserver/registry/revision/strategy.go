package revision

import (
	"context"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Of views a revision of either kind as a BundleRevision. Both have the same fields.
func Of(object runtime.Object) *v1alpha1.BundleRevision {
	if r, ok := object.(*v1alpha1.ClusterBundleRevision); ok {
		return (*v1alpha1.BundleRevision)(r)
	}
	return object.(*v1alpha1.BundleRevision)
}

// strategy does not check content: it comes from a stored Bundle, or through the restore subresource, which does.
type strategy struct {
	registry.Strategy
}

// DefaultGarbageCollectionPolicy keeps a delete from adding a finalizer that no update could take off.
func (strategy) DefaultGarbageCollectionPolicy(context.Context) rest.GarbageCollectionPolicy {
	return rest.Unsupported
}

func (strategy) PrepareForCreate(_ context.Context, object runtime.Object) {
	r := Of(object)
	r.Finalizers = nil
	r.ManagedFields = nil
}

func (strategy) Validate(_ context.Context, object runtime.Object) field.ErrorList {
	r := Of(object)
	if want := history.Name(r.Labels[v1alpha1.LabelBundle], r.Revision); r.Name != want {
		return field.ErrorList{field.Invalid(field.NewPath("metadata", "name"), r.Name, "must be "+strconv.Quote(want))}
	}
	return nil
}

// The only update is Storage.Replace.

func (strategy) AllowUnconditionalUpdate(context.Context) bool { return true }

func (s strategy) PrepareForUpdate(ctx context.Context, object, _ runtime.Object) {
	s.PrepareForCreate(ctx, object)
}

func (s strategy) ValidateUpdate(ctx context.Context, object, _ runtime.Object) field.ErrorList {
	return s.Validate(ctx, object)
}
