// Package registry holds what the storages of all kinds have in common: the
// status subresource, tables and the rules that every strategy follows.
package registry

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// StatusStrategy is the strategy of a status subresource.
type StatusStrategy interface {
	rest.RESTUpdateStrategy
	rest.ResetFieldsStrategy
}

// StatusBase is the part of a StatusStrategy that is the same for every kind.
type StatusBase struct {
	Strategy
}

// GetResetFields returns what a write to the status cannot change.
func (StatusBase) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return ResetFields("metadata", "spec")
}

// Status serves the status subresource of a kind.
type Status struct {
	store *genericregistry.Store
}

var _ interface {
	rest.Patcher
	rest.ResetFieldsStrategy
	rest.TableConvertor
} = (*Status)(nil)

// NewStatus returns the status subresource of a completed store.
func NewStatus(store *genericregistry.Store, strategy StatusStrategy) *Status {
	status := *store
	status.UpdateStrategy = strategy
	status.ResetFieldsStrategy = strategy
	return &Status{store: &status}
}

// New returns an empty object of the kind.
func (s *Status) New() runtime.Object { return s.store.New() }

// Destroy does nothing: the store belongs to the main resource.
func (*Status) Destroy() {}

// Get returns the whole object.
func (s *Status) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	return s.store.Get(ctx, name, options)
}

// Update writes the status. It never creates the object.
func (s *Status) Update(ctx context.Context, name string, info rest.UpdatedObjectInfo, create rest.ValidateObjectFunc,
	update rest.ValidateObjectUpdateFunc, isApply bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	if !isApply {
		info = Untracked{UpdatedObjectInfo: info}
	}
	object, created, err := s.store.Update(ctx, name, info, create, update, false, options)
	return object, created, WithoutPatch(withLimit(err))
}

// GetResetFields returns what a write to the subresource cannot change.
func (s *Status) GetResetFields() map[fieldpath.APIVersion]*fieldpath.Set {
	return s.store.GetResetFields()
}

// ConvertToTable returns the table of the main resource.
func (s *Status) ConvertToTable(ctx context.Context, object, options runtime.Object) (*metav1.Table, error) {
	return s.store.ConvertToTable(ctx, object, options)
}

// Untracked hides the managed fields of the stored object while the new one is
// made. The field manager then skips the write, instead of parsing every manifest.
type Untracked struct {
	rest.UpdatedObjectInfo
	// If, unless nil, says of which stored objects.
	If func(runtime.Object) bool
}

// UpdatedObject implements rest.UpdatedObjectInfo.
func (u Untracked) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	if u.If != nil && !u.If(old) {
		return u.UpdatedObjectInfo.UpdatedObject(ctx, old)
	}
	accessor, err := meta.Accessor(old)
	if err != nil {
		return nil, err
	}
	defer accessor.SetManagedFields(accessor.GetManagedFields())
	accessor.SetManagedFields(nil)
	return u.UpdatedObjectInfo.UpdatedObject(ctx, old)
}

// ResetFields declares top-level fields that a strategy does not let a write change.
func ResetFields(names ...string) map[fieldpath.APIVersion]*fieldpath.Set {
	set := fieldpath.NewSet()
	for _, name := range names {
		set.Insert(fieldpath.MakePathOrDie(name))
	}
	return map[fieldpath.APIVersion]*fieldpath.Set{fieldpath.APIVersion(v1alpha1.SchemeGroupVersion.String()): set}
}

// EnsureFinalizer gives Flotilla's finalizer to an object that is not being deleted.
// Doing so in the write itself leaves no moment at which a delete would skip the members.
func EnsureFinalizer(object, old *metav1.ObjectMeta) {
	if (old == nil || old.DeletionTimestamp == nil) && !slices.Contains(object.Finalizers, v1alpha1.Finalizer) {
		object.Finalizers = append(object.Finalizers, v1alpha1.Finalizer)
	}
}
