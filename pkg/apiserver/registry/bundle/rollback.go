package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/revision"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// rollback writes the content of an earlier revision into the spec.
type rollback struct {
	bundles   *resource
	revisions *revision.Storage
	writer    writer
}

var _ rest.NamedCreater = (*rollback)(nil)

func (*rollback) New() runtime.Object { return &v1alpha1.Rollback{} }

func (*rollback) Destroy() {}

func (r *rollback) Create(
	ctx context.Context, name string, object runtime.Object,
	admit rest.ValidateObjectFunc, options *metav1.CreateOptions,
) (runtime.Object, error) {
	request := object.(*v1alpha1.Rollback)
	if err := accept(ctx, "Rollback", name, request, validation.Rollback(request), admit); err != nil {
		return nil, err
	}
	b, err := r.bundles.stored(ctx, name)
	if err != nil {
		return nil, err
	}
	request.Revision = cmp.Or(request.Revision, previous(b.Status))
	if request.Revision == 0 {
		return nil, r.bundles.refuse(name, errors.New("there is no earlier revision"))
	}
	content, err := r.bundles.contentOf(ctx, r.revisions, b, request.Revision)
	if err != nil {
		return nil, err
	}
	uid := b.UID
	update := metav1.UpdateOptions{
		DryRun: options.DryRun, FieldManager: cmp.Or(options.FieldManager, "flotilla-rollback"),
	}
	err = retry.RetryOnConflict(conflictBackoff, func() error {
		b, err := r.bundles.stored(ctx, name)
		if err != nil {
			return err
		}
		if err := markRollback(b, &content, request.Revision); err != nil {
			return apierrors.NewBadRequest(err.Error())
		}
		b.UID = uid
		b.Spec.Content = content
		_, err = r.writer.write(ctx, b, update)
		return err
	})
	if err != nil {
		return nil, err
	}
	return request, nil
}

// markRollback gives a Bundle the annotations of its return to a revision with some content. They tell members to run
// the hooks of a rollback and not those of an upgrade, and the strategy to take that revision's commits and versions.
func markRollback(b *v1alpha1.Bundle, content *v1alpha1.Content, earlier int64) error {
	if _, pinned := artifact.Followed(&b.Status, earlier, content); !pinned {
		return fmt.Errorf("the hub does not have what revision %d took from its sources; choose another", earlier)
	}
	samePins := artifact.SamePins(&b.Status, content, earlier, b.Status.Revision)
	changesNothing := samePins && validation.SameContent(*content, b.Spec.Content)
	if changesNothing || !hasPins(content) {
		return nil
	}
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, v1alpha1.AnnotationRollback, strconv.FormatInt(b.Status.Revision+1, 10))
	metav1.SetMetaDataAnnotation(&b.ObjectMeta, v1alpha1.AnnotationRollbackTo, strconv.FormatInt(earlier, 10))
	return nil
}

// hasPins reports whether some content can take anything from outside the hub.
func hasPins(content *v1alpha1.Content) bool {
	return len(content.Charts)+len(content.Sources)+len(content.Images) > 0
}

// previous returns the last good revision, or else the one before the latest.
func previous(status v1alpha1.BundleStatus) int64 {
	if good := status.LastGoodRevision; good > 0 && good < status.Revision {
		return good
	}
	return status.Revision - 1
}

// contentOf returns the content that a Bundle would have if it returned to a revision.
func (r *resource) contentOf(
	ctx context.Context, revisions *revision.Storage, b *v1alpha1.Bundle, number int64,
) (v1alpha1.Content, error) {
	name := history.Name(b.Name, number)
	object, err := revisions.Get(ctx, name, &metav1.GetOptions{})
	// A revision with another UID was left by an earlier Bundle of this name.
	if apierrors.IsNotFound(err) || err == nil && revision.Of(object).Labels[v1alpha1.LabelBundleUID] != string(b.UID) {
		missing := apierrors.NewNotFound(v1alpha1.Resource(revisions.Resource()), name)
		missing.ErrStatus.Message = fmt.Sprintf("%s %q has no revision %d", r.kind, b.Name, number)
		return v1alpha1.Content{}, missing
	}
	if err != nil {
		return v1alpha1.Content{}, err
	}
	return artifact.ContentOfRollback(&b.Status, revision.Of(object)), nil
}
