package membercluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Counting the members reads all of their keys, so a count stands for a while if it is far from the limit.
// Within countLasts, the replicas of a hub cannot store anywhere near ampleRoom members.
const (
	countLasts = 50 * time.Millisecond
	ampleRoom  = 250
)

// room refuses a member beyond the number that a Bundle's status has room for.
type room struct {
	store *genericregistry.Store
	// ampleUntil is nil, or the time until which no count is needed.
	ampleUntil atomic.Pointer[time.Time]
}

func (r *room) check(
	ctx context.Context, object runtime.Object, _ *metav1.CreateOptions,
) (genericregistry.FinishFunc, error) {
	finish := func(context.Context, bool) {}
	now := time.Now()
	if until := r.ampleUntil.Load(); until != nil && now.Before(*until) {
		return finish, nil
	}
	stats, err := r.store.Storage.Stats(ctx)
	if err != nil {
		return nil, apierrors.NewInternalError(fmt.Errorf("counting the members: %w", err))
	}
	if stats.ObjectCount >= validation.MaxMembers {
		why := fmt.Sprintf("a fleet may have at most %d members", validation.MaxMembers)
		kind := v1alpha1.SchemeGroupVersion.WithKind("MemberCluster").GroupKind()
		tooMany := field.Forbidden(field.NewPath("metadata", "name"), why)
		return nil, apierrors.NewInvalid(kind, member(object).Name, field.ErrorList{tooMany})
	}
	if stats.ObjectCount <= validation.MaxMembers-ampleRoom {
		r.ampleUntil.Store(new(now.Add(countLasts)))
	}
	return finish, nil
}
