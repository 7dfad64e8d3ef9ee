package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// roster has the tasks of the assigned objects, as far as the sync has come.
type roster struct {
	*scope
	// tasks are the objects of the steps so far, and the hooks that have not passed.
	tasks []*task
	// wanted has those objects by their identity in this member.
	wanted map[manifest.ID]*task
	// definitions are the tasks of CRDs.
	definitions []*task
}

// add makes a task of an object. If it cannot be delivered to this member, the task's outcome says why.
func (r *roster) add(ctx context.Context, want *manifest.Object) *task {
	t := r.locate(ctx, want)
	if r.wanted[t.ID] == nil {
		r.wanted[t.ID] = t
	} else if t.outcome.ok() {
		t.outcome = failed(v1alpha1.ReasonRefused, "is listed twice: its kind has no namespaces in this member")
	}
	r.tasks = append(r.tasks, t)
	if want.ID.GroupKind() == manifest.CRD {
		r.definitions = append(r.definitions, t)
	}
	return t
}

// locate finds out how the member serves an object, and whether the owner may deliver it.
func (r *roster) locate(ctx context.Context, want *manifest.Object) *task {
	kind := want.ID.GroupKind()
	resource, err := r.cluster.Resolve(ctx, kind, want.Version)
	t := r.newTask(resource, want.ID)
	t.want = want
	if err == nil && !resource.Namespaced {
		t.ID.Namespace = ""
	}
	switch {
	case errors.Is(err, member.ErrNotServed) && r.definition(t) != nil:
		t.outcome = waitingFor(r.definition(t).ID.String() + " to serve " + want.Version)
	case err != nil:
		t.outcome = outcomeOfError(t.ID, fmt.Errorf("%s in version %s: %w", kind, want.Version, err))
	case r.Owner.Namespaced() && want.SharedCRD() && r.serves(ctx, want.Defines):
		t.found = true
	case r.Owner.Namespaced() && t.ID.Namespace != r.Owner.Namespace:
		t.outcome = failed(v1alpha1.ReasonOutsideNamespace,
			"is not in namespace "+r.Owner.Namespace+"; only a ClusterBundle can deliver it")
		// No watch tells of it when somebody else brings a shared CRD.
		t.outcome.retry = want.SharedCRD()
	case r.Owner.Namespaced() && r.cluster.Reserved(t.ID.Namespace):
		t.outcome = failed(v1alpha1.ReasonOutsideNamespace,
			"the namespace is reserved in this member; only a ClusterBundle can deliver to it")
	}
	return t
}

func (r *roster) serves(ctx context.Context, kind schema.GroupKind) bool {
	_, err := r.cluster.Resolve(ctx, kind, "")
	return err == nil
}

// definition returns the task of the assigned CRD that defines the object's kind, or nil.
func (r *roster) definition(t *task) *task {
	for _, crd := range r.definitions {
		if crd.want.Defines == t.ID.GroupKind() {
			return crd
		}
	}
	return nil
}

// prerequisite returns an assigned object that must be applied before this one is created, or nil.
func (r *roster) prerequisite(t *task) *task {
	// A namespace that is created only because an object needs it has no labels, and those may be its security policy.
	namespace := r.wanted[manifest.ID{Kind: manifest.Namespace.Kind, Name: t.ID.Namespace}]
	if namespace != nil && namespace.outcome.lacking() {
		return namespace
	}
	if manifest.PhaseOf(t.ID.GroupKind()) != manifest.PhaseInterceptors {
		return nil
	}
	// A webhook that fails closed could keep its own backend from ever being created.
	for _, other := range r.tasks {
		mayBeBackend := other.ID.Group == "" || other.ID.Group == "apps"
		if mayBeBackend && slices.Contains(t.want.Backends, other.ID.Namespace) && other.outcome.lacking() {
			return other
		}
	}
	return nil
}

// hasTwin reports whether a live object is an assigned one under another kind, as some APIs serve it.
// The hash covers the kind, so no other object can have it.
func (r *roster) hasTwin(live *member.Object) bool {
	for _, t := range r.tasks {
		if t.ID.GroupKind() == live.ID.GroupKind() || t.ID.Namespace != live.ID.Namespace {
			continue
		}
		sameUID := t.memory != nil && t.memory.UID == live.UID
		if sameUID || t.want.Hash == live.Hash {
			return true
		}
	}
	return false
}

func (r *roster) allApplied() bool {
	return !slices.ContainsFunc(r.tasks, func(t *task) bool { return !t.outcome.applied() })
}

// manifestOf returns the one among some manifests that has an identity in the member, or nil.
func manifestOf(objects []*manifest.Object, id manifest.ID) *manifest.Object {
	for _, object := range objects {
		if object.ID.Becomes(id) {
			return object
		}
	}
	return nil
}
