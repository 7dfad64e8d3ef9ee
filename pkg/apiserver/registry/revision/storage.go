// Package revision stores BundleRevisions and ClusterBundleRevisions.
package revision

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Storage serves one kind of revision.
type Storage struct {
	registry.Immutable
	store     *genericregistry.Store
	shortName string
}

// NewStorage returns the storage of BundleRevisions or, if not namespaced, of ClusterBundleRevisions.
func NewStorage(typer runtime.ObjectTyper, options generic.RESTOptionsGetter, namespaced bool) (*Storage, error) {
	s := strategy{registry.NewStrategy(typer, namespaced)}
	store := &genericregistry.Store{CreateStrategy: s, UpdateStrategy: s, DeleteStrategy: s, TableConvertor: table}
	singular, shortName := "bundlerevision", "fbrev"
	store.NewFunc = func() runtime.Object { return &v1alpha1.BundleRevision{} }
	store.NewListFunc = func() runtime.Object { return &v1alpha1.BundleRevisionList{} }
	if !namespaced {
		singular = "clusterbundlerevision"
		shortName = "fcbrev"
		store.NewFunc = func() runtime.Object { return &v1alpha1.ClusterBundleRevision{} }
		store.NewListFunc = func() runtime.Object { return &v1alpha1.ClusterBundleRevisionList{} }
	}
	store.DefaultQualifiedResource = v1alpha1.Resource(singular + "s")
	store.SingularQualifiedResource = v1alpha1.Resource(singular)
	if err := store.CompleteWithOptions(&generic.StoreOptions{RESTOptions: options}); err != nil {
		return nil, fmt.Errorf("setting up the storage of %ss: %w", singular, err)
	}
	return &Storage{Immutable: store, store: store, shortName: shortName}, nil
}

// Resource returns the name of the resource.
func (s *Storage) Resource() string { return s.store.DefaultQualifiedResource.Resource }

// ShortNames returns the abbreviation that kubectl accepts.
func (s *Storage) ShortNames() []string { return []string{s.shortName} }

// Categories returns the groups of resources that this one is in.
func (*Storage) Categories() []string { return []string{registry.Category} }

// Replace stores a revision, in place of any that has its name.
func (s *Storage) Replace(ctx context.Context, object runtime.Object, dryRun []string) (runtime.Object, error) {
	stored, _, err := s.store.Update(ctx, Of(object).Name, rest.DefaultUpdatedObjectInfo(object),
		rest.ValidateAllObjectFunc, rest.ValidateAllObjectUpdateFunc, true, &metav1.UpdateOptions{DryRun: dryRun})
	return stored, err
}

var table = registry.Table{
	Columns: []registry.Column{
		{Name: "Bundle", Type: "string", Description: "The Bundle that had this content.",
			Cell: func(o runtime.Object) any { return Of(o).Labels[v1alpha1.LabelBundle] }},
		{Name: "Revision", Type: "integer", Description: "The number of the revision.",
			Cell: func(o runtime.Object) any { return Of(o).Revision }},
		{Name: "Resources", Type: "integer", Description: "The number of entries in resources.",
			Cell: func(o runtime.Object) any { return int64(len(Of(o).Content.Resources)) }},
	},
	Wide: []registry.Column{
		{Name: "Author", Type: "string", Description: "Who wrote the content.", Cell: func(o runtime.Object) any {
			return message.Clean(Of(o).Author)
		}},
		{Name: "Cause", Type: "string", Description: "Why, in their words.", Cell: func(o runtime.Object) any {
			return message.Clean(Of(o).ChangeCause)
		}},
	},
}
