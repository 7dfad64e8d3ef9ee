package membercluster

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func member(object runtime.Object) *v1alpha1.MemberCluster { return object.(*v1alpha1.MemberCluster) }

type strategy struct {
	registry.Strategy
}

func (strategy) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return registry.ResetFields("status")
}

func (strategy) PrepareForCreate(_ context.Context, object runtime.Object) {
	m := member(object)
	m.Generation = 1
	m.Status = v1alpha1.MemberClusterStatus{}
	registry.EnsureFinalizer(&m.ObjectMeta, nil)
}

func (strategy) PrepareForUpdate(_ context.Context, object, oldObject runtime.Object) {
	m, old := member(object), member(oldObject)
	// Converting sets TypeMeta in place, and a difference in it would make an idle apply look like a change.
	m.TypeMeta = old.TypeMeta
	m.Status = old.Status
	registry.EnsureFinalizer(&m.ObjectMeta, &old.ObjectMeta)
	if !equality.Semantic.DeepEqual(m.Spec, old.Spec) {
		m.Generation++
	}
}

func (strategy) Validate(_ context.Context, object runtime.Object) field.ErrorList {
	return validation.MemberCluster(member(object))
}

func (strategy) ValidateUpdate(_ context.Context, object, old runtime.Object) field.ErrorList {
	return validation.MemberClusterUpdate(member(object), member(old))
}

type statusStrategy struct {
	registry.StatusBase
}

func (statusStrategy) PrepareForUpdate(_ context.Context, object, oldObject runtime.Object) {
	m, old := member(object), member(oldObject)
	m.ObjectMeta = old.ObjectMeta
	m.Spec = old.Spec
}

func (statusStrategy) ValidateUpdate(_ context.Context, object, old runtime.Object) field.ErrorList {
	return validation.MemberClusterStatusUpdate(&member(object).Status, &member(old).Status)
}
