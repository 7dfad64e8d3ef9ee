// Package integration stores Integrations.
package integration

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// NewStorage returns the resource and its subresource, by path.
func NewStorage(typer runtime.ObjectTyper, options generic.RESTOptionsGetter) (map[string]rest.Storage, error) {
	s := strategy{registry.NewStrategy(typer, false)}
	store := &genericregistry.Store{
		NewFunc:                   func() runtime.Object { return &v1alpha1.Integration{} },
		NewListFunc:               func() runtime.Object { return &v1alpha1.IntegrationList{} },
		DefaultQualifiedResource:  v1alpha1.Resource("integrations"),
		SingularQualifiedResource: v1alpha1.Resource("integration"),
		CreateStrategy:            s, UpdateStrategy: s, DeleteStrategy: s,
		ResetFieldsStrategy: s, TableConvertor: table,
	}
	if err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: options}); err != nil {
		return nil, fmt.Errorf("setting up the storage of integrations: %w", err)
	}
	status := registry.NewStatus(store, statusStrategy{registry.StatusBase{Strategy: s.Strategy}})
	return map[string]rest.Storage{
		"integrations":        &resource{store},
		"integrations/status": status,
	}, nil
}

type resource struct {
	*genericregistry.Store
}

func (*resource) ShortNames() []string { return []string{"fint"} }

func (*resource) Categories() []string { return []string{registry.Category} }

func of(object runtime.Object) *v1alpha1.Integration { return object.(*v1alpha1.Integration) }

type strategy struct {
	registry.Strategy
}

func (strategy) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return registry.ResetFields("status")
}

func (strategy) PrepareForCreate(_ context.Context, object runtime.Object) {
	of(object).Generation, of(object).Status = 1, v1alpha1.IntegrationStatus{}
}

func (strategy) PrepareForUpdate(_ context.Context, object, oldObject runtime.Object) {
	i, old := of(object), of(oldObject)
	i.TypeMeta = old.TypeMeta
	i.Status = old.Status
	if !equality.Semantic.DeepEqual(i.Spec, old.Spec) {
		// How the last use went says nothing of the new spec.
		i.Generation = old.Generation + 1
		i.Status = v1alpha1.IntegrationStatus{}
	}
}

func (strategy) Validate(_ context.Context, object runtime.Object) field.ErrorList {
	return validation.Integration(of(object))
}

func (strategy) ValidateUpdate(_ context.Context, object, old runtime.Object) field.ErrorList {
	return validation.IntegrationUpdate(of(object), of(old))
}

type statusStrategy struct {
	registry.StatusBase
}

func (statusStrategy) PrepareForUpdate(_ context.Context, object, old runtime.Object) {
	of(object).ObjectMeta, of(object).Spec = of(old).ObjectMeta, of(old).Spec
}

func (statusStrategy) ValidateUpdate(_ context.Context, object, _ runtime.Object) field.ErrorList {
	return validation.IntegrationStatus(&of(object).Status)
}

var table = registry.Table{
	Columns: []registry.Column{
		{Name: "Type", Type: "string", Description: "What the server does.", Cell: func(o runtime.Object) any {
			return string(of(o).Spec.Type)
		}},
		{Name: "URL", Type: "string", Description: "The address of the server.", Cell: func(o runtime.Object) any {
			return of(o).Spec.URL
		}},
		{Name: "Ready", Type: "string", Description: "Whether its last use succeeded.",
			Cell: func(o runtime.Object) any {
				return string(ready(o).Status)
			}},
	},
	Wide: []registry.Column{
		{Name: "Message", Type: "string", Description: "The message of the Ready condition.",
			Cell: func(o runtime.Object) any {
				return ready(o).Message
			}},
	},
}

func ready(object runtime.Object) metav1.Condition {
	if c := meta.FindStatusCondition(of(object).Status.Conditions, v1alpha1.ConditionReady); c != nil {
		return *c
	}
	return metav1.Condition{Status: metav1.ConditionUnknown, Message: "it has not been used yet"}
}
