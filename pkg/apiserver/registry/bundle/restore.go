package bundle

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/masking"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/readers"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/revision"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// restore stores a revision from a backup as one of a suspended Bundle.
type restore struct {
	bundles   *resource
	revisions *revision.Storage
	keeper    Gatekeeper
	mask      readers.Mask
}

var _ rest.NamedCreater = (*restore)(nil)

func (r *restore) New() runtime.Object { return r.revisions.New() }

func (*restore) Destroy() {}

func (r *restore) Create(
	ctx context.Context, name string, object runtime.Object,
	admit rest.ValidateObjectFunc, options *metav1.CreateOptions,
) (runtime.Object, error) {
	b, err := r.bundles.stored(ctx, name)
	if err != nil {
		return nil, err
	}
	switch {
	case b.DeletionTimestamp != nil:
		return nil, r.bundles.refuse(name, errors.New("it is being deleted"))
	case !b.Spec.Suspend:
		return nil, r.bundles.refuse(name, errors.New("revisions can be restored only while spec.suspend is true"))
	}
	if err := r.keeper.MayRewrite(ctx, &b.Status); err != nil {
		return nil, err
	}
	restored := revision.Of(object)
	restored.ObjectMeta = metav1.ObjectMeta{
		Namespace: b.Namespace,
		Name:      history.Name(name, restored.Revision),
		Labels:    map[string]string{v1alpha1.LabelBundle: name, v1alpha1.LabelBundleUID: string(b.UID)},
	}
	if b.Namespace == "" && restored.Content.DefaultNamespace == "" {
		restored.Content.DefaultNamespace = metav1.NamespaceDefault
	}
	canonicalize(&restored.Content, &v1alpha1.Content{})
	if path := masking.Find(&restored.Content, field.NewPath("content")); path != nil {
		return nil, invalid(r.bundles.kind+"Revision", restored.Name, masking.Refusal(path))
	}
	meter := budget.RequestOf(ctx).Meter(b.Namespace)
	errs := append(validation.RestoredRevision(meter, restored), validation.Artifacts(restored)...)
	meter.Close()
	if err := invalid(r.bundles.kind+"Revision", restored.Name, errs); err != nil {
		return nil, err
	}
	// Admission checks the references to host objects against the caller.
	if err := admit(ctx, object); err != nil {
		return nil, err
	}
	stored, err := r.revisions.Replace(ctx, object, options.DryRun)
	return r.mask.Answer(ctx, stored), err
}
