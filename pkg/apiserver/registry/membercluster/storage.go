// Package membercluster stores MemberClusters.
package membercluster

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// NewStorage returns the resource and its subresource, by path.
func NewStorage(typer runtime.ObjectTyper, options generic.RESTOptionsGetter) (map[string]rest.Storage, error) {
	s := strategy{registry.NewStrategy(typer, false)}
	r := &resource{&genericregistry.Store{
		NewFunc:                   func() runtime.Object { return &v1alpha1.MemberCluster{} },
		NewListFunc:               func() runtime.Object { return &v1alpha1.MemberClusterList{} },
		DefaultQualifiedResource:  v1alpha1.Resource("memberclusters"),
		SingularQualifiedResource: v1alpha1.Resource("membercluster"),
		CreateStrategy:            s,
		UpdateStrategy:            s,
		DeleteStrategy:            s,
		ResetFieldsStrategy:       s,
		TableConvertor:            table,
	}}
	r.BeginCreate = (&room{store: r.Store}).check
	if err := r.CompleteWithOptions(&generic.StoreOptions{RESTOptions: options}); err != nil {
		return nil, fmt.Errorf("setting up the storage of memberclusters: %w", err)
	}
	return map[string]rest.Storage{
		"memberclusters":        r,
		"memberclusters/status": registry.NewStatus(r.Store, statusStrategy{registry.StatusBase{Strategy: s.Strategy}}),
	}, nil
}

type resource struct {
	*genericregistry.Store
}

func (*resource) ShortNames() []string { return []string{"mc"} }

func (*resource) Categories() []string { return []string{registry.Category} }
