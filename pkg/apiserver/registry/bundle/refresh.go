package bundle

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ancestryTime stays below the time after which the generic server gives up on a request.
const ancestryTime = 25 * time.Second

// Ancestry knows which commits come before which.
type Ancestry interface {
	// HasReached reports whether some source of a Bundle is at a commit, or at one that descends from it.
	HasReached(ctx context.Context, b *v1alpha1.Bundle, commit string) (bool, error)
	// Confirm returns why a Bundle's own repositories do not let a person promote an offer, or nil.
	Confirm(ctx context.Context, b *v1alpha1.Bundle, offer *v1alpha1.Offer) *artifact.Failure
}

// refresh counts a request in the status, which is how it reaches the leader from any replica.
type refresh struct {
	bundles  *resource
	status   *registry.Status
	ancestry Ancestry
}

var _ rest.NamedCreater = (*refresh)(nil)

func (*refresh) New() runtime.Object { return &v1alpha1.Refresh{} }

func (*refresh) Destroy() {}

func (r *refresh) Create(
	ctx context.Context, name string, object runtime.Object,
	admit rest.ValidateObjectFunc, options *metav1.CreateOptions,
) (runtime.Object, error) {
	request := object.(*v1alpha1.Refresh)
	request.Commit = strings.ToLower(request.Commit)
	request.Request = 0
	request.Revision = 0
	if err := accept(ctx, "Refresh", name, request, validation.Refresh(request), admit); err != nil {
		return nil, err
	}
	b, err := changeStatus(ctx, r.status, name, options, func(b *v1alpha1.Bundle) error {
		return r.count(ctx, b, request)
	})
	if err != nil {
		return nil, err
	}
	if len(options.DryRun) == 0 {
		request.Request = b.Status.Refresh.Requested
	}
	if request.Commit == "" {
		return request, nil
	}

	// A repository may take long to answer, which must not hold up the namespace's large writes.
	budget.RequestOf(ctx).Leave()
	ctx, cancel := context.WithTimeout(ctx, ancestryTime)
	defer cancel()
	reached, err := r.ancestry.HasReached(ctx, b, request.Commit)
	if err != nil {
		return nil, apierrors.NewServiceUnavailable("looking for the commit: " + message.Shorten(err.Error()))
	}
	if reached {
		request.Revision = b.Status.Revision
	}
	return request, nil
}

// count notes a request in the status of a Bundle.
func (r *refresh) count(ctx context.Context, b *v1alpha1.Bundle, request *v1alpha1.Refresh) error {
	switch {
	case !artifact.Follows(&b.Spec):
		return r.bundles.refuse(b.Name, errors.New("it has no spec.sources to refresh, no images and no range of versions"))
	case b.DeletionTimestamp != nil:
		return r.bundles.refuse(b.Name, errors.New("it is being deleted"))
	case b.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete:
		return r.bundles.refuse(b.Name, errors.New("it is being restored"))
	case request.Retry && !r.bundles.mayCreate(ctx, b, "rollback"):
		why := errors.New("retry undoes a rollback, and so takes the right to create the subresource rollback")
		return apierrors.NewForbidden(r.bundles.DefaultQualifiedResource, b.Name, why)
	}
	if b.Status.Refresh == nil {
		b.Status.Refresh = &v1alpha1.RefreshStatus{}
	}
	b.Status.Refresh.Requested++
	if request.Retry {
		retryHeld(ctx, b)
	}
	return nil
}

// retryHeld ends a Bundle's holds. If its rollout has failed, that begins anew, or it would bring them back.
func retryHeld(ctx context.Context, b *v1alpha1.Bundle) {
	before := b.Status.DeepCopy()
	artifact.Retry(b, time.Now())
	if failed(b.Status.Rollout) {
		tryAgain(b.Status.Rollout)
		resetConditions(b)
	}
	if !equality.Semantic.DeepEqual(before, &b.Status) {
		tell(ctx, b, v1alpha1.RevisionEvent{Revision: b.Status.Revision, Type: v1alpha1.EventRetried})
	}
}
