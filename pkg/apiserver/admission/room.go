package admission

import (
	"context"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/storage/compression"
	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// freeManagedFields is how many bytes of managedFields do not count toward a Bundle's size.
// Suspending or shrinking a Bundle can add an entry there, and must not be refused for it.
const freeManagedFields = 16 << 10

// Room refuses growth for which a namespace or the store has no room. It never refuses a write that
// leaves a Bundle no larger, nor the server's own, so there is always a way back within the limits.
type Room struct {
	*admission.Handler
	ledger *quota.Ledger
}

var _ admission.ValidationInterface = (*Room)(nil)

// NewRoom returns the Room that goes by a ledger.
func NewRoom(ledger *quota.Ledger) *Room {
	return &Room{Handler: admission.NewHandler(admission.Create, admission.Update), ledger: ledger}
}

// Validate sees each object as it is about to be stored.
func (r *Room) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	// A preview comes here again, as a dry run.
	if FromLoopback(ctx) || a.GetSubresource() == "preview" {
		return nil
	}
	switch object := a.GetObject().(type) {
	case *v1alpha1.Bundle:
		old, _ := a.GetOldObject().(*v1alpha1.Bundle)
		return r.bundle(ctx, a, object, old)
	case *v1alpha1.ClusterBundle:
		old, _ := a.GetOldObject().(*v1alpha1.ClusterBundle)
		return r.bundle(ctx, a, (*v1alpha1.Bundle)(object), (*v1alpha1.Bundle)(old))
	case *v1alpha1.BundleRevision:
		return r.revision(ctx, a, object)
	case *v1alpha1.ClusterBundleRevision:
		return r.revision(ctx, a, (*v1alpha1.BundleRevision)(object))
	case *v1alpha1.ChartPart:
		// The pin that needs it has been counted already, so this only asks whether the store is full.
		return r.admit(ctx, a, quota.Key{Revision: 1}, quota.RecordOf(len(object.Data), 0))
	}
	return nil
}

func (r *Room) bundle(ctx context.Context, a admission.Attributes, b, old *v1alpha1.Bundle) error {
	noLonger := old != nil && !grows(a, b, old)
	if noLonger && b.Status.Revision == old.Status.Revision {
		return nil
	}
	record, err := recordOf(b)
	if err != nil {
		return err
	}
	err = r.admit(ctx, a, quota.Key{Owner: manifest.Owner{Namespace: b.Namespace, Name: b.Name}}, record.ForBundle(b))
	if err != nil && noLonger && packsAsWell(&b.Spec.Content, &old.Spec.Content) {
		return nil
	}
	return err
}

// grows reports whether a write makes a Bundle larger. The status counts only in a write to the status.
func grows(a admission.Attributes, b, old *v1alpha1.Bundle) bool {
	if writtenSize(b) > writtenSize(old) {
		return true
	}
	return a.GetSubresource() == "status" && b.Status.Size() > old.Status.Size()
}

// packsAsWell reports whether content, once compressed, takes no more of etcd's pages than some other content.
// Of two contents of the same length, one can take a thousand times as many pages as the other.
func packsAsWell(content, other *v1alpha1.Content) bool {
	const page = 4 << 10
	a, errA := recordOf(content)
	b, errB := recordOf(other)
	return errA == nil && errB == nil && a.Stored/page <= b.Stored/page
}

func (r *Room) revision(ctx context.Context, a admission.Attributes, revision *v1alpha1.BundleRevision) error {
	record, err := recordOf(revision)
	if err != nil {
		return err
	}
	owner := manifest.Owner{Namespace: revision.Namespace, Name: revision.Labels[v1alpha1.LabelBundle]}
	return r.admit(ctx, a, quota.Key{Owner: owner, Revision: revision.Revision}, record)
}

// writtenSize is the size of what a Bundle's authors decide.
func writtenSize(b *v1alpha1.Bundle) int {
	metadata := metav1.ObjectMeta{
		Labels:          b.Labels,
		Annotations:     b.Annotations,
		Finalizers:      b.Finalizers,
		OwnerReferences: b.OwnerReferences,
	}
	managed := metav1.ObjectMeta{ManagedFields: b.ManagedFields}
	return b.Spec.Size() + metadata.Size() + max(0, managed.Size()-freeManagedFields)
}

func recordOf(object interface{ Marshal() ([]byte, error) }) (quota.Record, error) {
	data, err := object.Marshal()
	if err != nil {
		return quota.Record{}, apierrors.NewInternalError(err)
	}
	stored, err := compression.PackedSize(data)
	if err != nil {
		return quota.Record{}, apierrors.NewInternalError(err)
	}
	return quota.RecordOf(stored, len(data)), nil
}

func (r *Room) admit(ctx context.Context, a admission.Attributes, key quota.Key, record quota.Record) error {
	if r.ledger.Wait(ctx) != nil {
		return apierrors.NewServiceUnavailable("the server has not yet read what is stored")
	}
	err := r.ledger.Admit(key, record, a.IsDryRun())
	if full, ok := errors.AsType[*quota.FullError](err); ok {
		return &apierrors.StatusError{ErrStatus: metav1.Status{
			Status:  metav1.StatusFailure,
			Code:    http.StatusInsufficientStorage,
			Reason:  "InsufficientStorage",
			Message: full.Error(),
		}}
	} else if err != nil {
		return admission.NewForbidden(a, err)
	}
	return nil
}
