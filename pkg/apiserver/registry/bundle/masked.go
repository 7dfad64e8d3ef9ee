package bundle

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/admission"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/readers"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/revision"
)

// The types in this file are what the API serves. They mask each answer, while the subresources read the storages below
// them. An update of a Bundle needs no mask, because whoever may make one sees its secrets.

// masked has the verbs that Bundles and revisions share.
type masked struct {
	inner registry.Immutable
	mask  readers.Mask
}

// These two embed their storage one level deeper than masked, whose methods therefore win.
type (
	maskedBundles struct {
		masked
		otherVerbsOfBundles
	}
	otherVerbsOfBundles struct{ *resource }

	maskedRevisions struct {
		masked
		otherVerbsOfRevisions
	}
	otherVerbsOfRevisions struct{ *revision.Storage }
)

var (
	_ rest.StandardStorage = (*maskedBundles)(nil)
	_ registry.Immutable   = (*maskedRevisions)(nil)
)

func (m masked) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	object, err := m.inner.Get(ctx, name, options)
	return m.mask.Answer(ctx, object), err
}

func (m masked) List(ctx context.Context, options *internalversion.ListOptions) (runtime.Object, error) {
	list, err := m.inner.List(ctx, options)
	return m.mask.Answer(ctx, list), err
}

func (m masked) Watch(ctx context.Context, options *internalversion.ListOptions) (watch.Interface, error) {
	source, err := m.inner.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	return m.mask.Watch(ctx, source), nil
}

func (m masked) Create(
	ctx context.Context, object runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions,
) (runtime.Object, error) {
	created, err := m.inner.Create(ctx, object, admit, options)
	if admission.Relayed(ctx) {
		// A preview goes on with this answer, which holds only what its caller sent.
		return created, err
	}
	return m.mask.Answer(ctx, created), err
}

func (m masked) Delete(
	ctx context.Context, name string, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions,
) (runtime.Object, bool, error) {
	object, gone, err := m.inner.Delete(ctx, name, admit, options)
	return m.mask.Answer(ctx, object), gone, err
}

func (m masked) DeleteCollection(
	ctx context.Context, admit rest.ValidateObjectFunc, options *metav1.DeleteOptions,
	which *internalversion.ListOptions,
) (runtime.Object, error) {
	list, err := m.inner.DeleteCollection(ctx, admit, options, which)
	return m.mask.Answer(ctx, list), err
}

// maskedStatus is the status subresource, which answers with the whole Bundle.
type maskedStatus struct {
	*registry.Status
	mask readers.Mask
}

func (m maskedStatus) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	object, err := m.Status.Get(ctx, name, options)
	return m.mask.Answer(ctx, object), err
}

func (m maskedStatus) Update(ctx context.Context, name string,
	info rest.UpdatedObjectInfo, create rest.ValidateObjectFunc,
	update rest.ValidateObjectUpdateFunc, isApply bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	object, created, err := m.Status.Update(ctx, name, onMasked{info, m.mask}, create, update, isApply, options)
	return m.mask.Answer(ctx, object), created, err
}

// onMasked applies a patch to the Bundle as its caller sees it. A JSON patch could otherwise test a secret,
// or copy it into the status. The strategy then takes nothing but the status from the result.
type onMasked struct {
	rest.UpdatedObjectInfo
	mask readers.Mask
}

func (o onMasked) UpdatedObject(ctx context.Context, old runtime.Object) (runtime.Object, error) {
	return o.UpdatedObjectInfo.UpdatedObject(ctx, o.mask.Answer(ctx, old))
}
