// Package chartpart stores ChartParts.
package chartpart

import (
	"context"
	"fmt"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxPage bounds a page of a list, because clients ask for 500 objects whatever their size.
const maxPage = 16

// NewStorage returns the resource, by path.
func NewStorage(typer runtime.ObjectTyper, options generic.RESTOptionsGetter) (map[string]rest.Storage, error) {
	s := strategy{registry.NewStrategy(typer, false)}
	store := &genericregistry.Store{
		NewFunc:                   func() runtime.Object { return &v1alpha1.ChartPart{} },
		NewListFunc:               func() runtime.Object { return &v1alpha1.ChartPartList{} },
		DefaultQualifiedResource:  v1alpha1.Resource("chartparts"),
		SingularQualifiedResource: v1alpha1.Resource("chartpart"),
		CreateStrategy:            s, DeleteStrategy: s,
		TableConvertor: registry.Table{Columns: []registry.Column{
			{Name: "Bytes", Type: "integer", Description: "The size of the part.", Cell: func(o runtime.Object) any {
				return int64(len(of(o).Data))
			}},
		}},
	}
	if err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: options}); err != nil {
		return nil, fmt.Errorf("setting up the storage of chartparts: %w", err)
	}
	return map[string]rest.Storage{"chartparts": &resource{store}}, nil
}

type resource struct {
	registry.Immutable
}

func (r *resource) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	if options != nil {
		options.Limit = min(options.Limit, maxPage)
	}
	return r.Immutable.List(ctx, options)
}

func of(object runtime.Object) *v1alpha1.ChartPart { return object.(*v1alpha1.ChartPart) }

type strategy struct {
	registry.Strategy
}

// DefaultGarbageCollectionPolicy keeps a delete from adding a finalizer that no update could take off.
func (strategy) DefaultGarbageCollectionPolicy(context.Context) rest.GarbageCollectionPolicy {
	return rest.Unsupported
}

func (strategy) PrepareForCreate(_ context.Context, object runtime.Object) {
	of(object).Finalizers, of(object).ManagedFields = nil, nil
}

func (strategy) Validate(_ context.Context, object runtime.Object) field.ErrorList {
	return validation.ChartPart(of(object))
}
