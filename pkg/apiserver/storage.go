package apiserver

import (
	"context"
	"errors"
	"path"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/storage/compression"
	"github.com/flotilla-dev/flotilla/pkg/storage/damage"
	"github.com/flotilla-dev/flotilla/pkg/storage/store"
)

// storageOptions adds what the storage of every resource has, whatever the flags say.
type storageOptions struct {
	flags generic.RESTOptionsGetter
	store *store.Store
}

func (s storageOptions) GetRESTOptions(
	resource schema.GroupResource, example runtime.Object,
) (generic.RESTOptions, error) {
	wrap := func(inner storage.Interface) storage.Interface {
		inner = bookmarking{inner}
		inner = keepingDamaged{inner, resource}
		return paging{Interface: inner, resource: resource.Resource, ledger: s.store.Ledger}
	}
	options, err := registry.Wrapping{Options: s.flags, Wrap: wrap}.GetRESTOptions(resource, example)
	// With no example, the generic server only asks how a resource is stored.
	if err != nil || example == nil {
		return options, err
	}
	config := options.StorageConfig
	if config.Transformer == nil {
		config.Transformer = identity.NewEncryptCheckTransformer()
	}
	// Compression comes ahead of whatever encryption is configured.
	config.Transformer = compression.Transformer{Next: config.Transformer}
	config.Transformer = s.store.Add(config, path.Join("/", config.Prefix, options.ResourcePrefix)+"/", example)
	return options, nil
}

var errDamaged = errors.New(
	"it is damaged; delete it without --cascade, which removes nothing from any member, and create it again")

// keepingDamaged refuses to write over a damaged value. What was written would derive from its placeholder.
type keepingDamaged struct {
	storage.Interface
	resource schema.GroupResource
}

func (k keepingDamaged) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	return k.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions,
		func(old runtime.Object, response storage.ResponseMeta) (runtime.Object, *uint64, error) {
			if object := old.(metav1.Object); damage.Is(object) {
				return nil, nil, apierrors.NewForbidden(k.resource, object.GetName(), errDamaged)
			}
			return update(old, response)
		}, cached)
}
