package apply

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// inventory finds what the Bundle has in the member beyond its assignment.
type inventory struct {
	*scope
	roster *roster
	// hookKinds are those of the hooks that stay until their chart goes, which may no longer render them.
	hookKinds []schema.GroupKind
}

// dropped returns a task for each object that the owner may have beyond the
// assignment, and a finding for each kind of which that cannot be known.
func (v *inventory) dropped(ctx context.Context) (tasks []*task, unknown []finding) {
	unknown = v.awaitWatches(ctx)
	for _, id := range v.candidates() {
		if v.roster.wanted[id] != nil {
			continue
		}
		live := v.cluster.Lookup(id)
		if _, isHook := chartOfHook(v.Record.Get(), live); isHook || v.keepsFailed(live) {
			v.hookKinds = withKind(v.hookKinds, id.GroupKind())
			continue
		}
		resource, err := v.cluster.Resolve(ctx, id.GroupKind(), "")
		switch {
		case errors.Is(err, member.ErrNotServed):
			v.memory.forget(id)
		case err != nil:
			unknown = append(unknown, finding{id, removing(v1alpha1.ReasonRequestFailed, err.Error())})
		default:
			t := v.newTask(resource, id)
			t.memory = v.memory.of(id)
			tasks = append(tasks, t)
		}
	}
	left, unread := v.leftByHelm(ctx)
	return append(tasks, left...), append(unknown, unread...)
}

func withKind(kinds []schema.GroupKind, kind schema.GroupKind) []schema.GroupKind {
	if slices.Contains(kinds, kind) {
		return kinds
	}
	return append(kinds, kind)
}

// candidates returns the objects that are marked with the owner, and those that only memory knows of.
// An object that lost its label, or whose create went unanswered, is not in the cache.
func (v *inventory) candidates() []manifest.ID {
	ids := v.cluster.Owned(v.Owner)
	for _, entry := range slices.Clone(v.memory.objects) {
		id := entry.id()
		if v.roster.wanted[id] != nil {
			continue
		}
		if v.cluster.Lookup(id) != nil && slices.Contains(ids, id) {
			continue
		}
		memory := v.memory.of(id)
		switch {
		case slices.ContainsFunc(v.roster.tasks, func(t *task) bool { return t.ID == id }):
			// It is a hook that is under way.
		case memory.UID != "" || memory.unsure:
			ids = append(ids, id)
		default:
			v.memory.forget(id)
		}
	}
	return ids
}

// awaitWatches waits until the cache is up to date for every kind that the Bundle may have.
// It returns a finding for each kind for which that fails.
func (v *inventory) awaitWatches(ctx context.Context) []finding {
	var unknown []finding
	waits := make([]func(context.Context) error, len(v.Kinds))
	for i, kind := range v.Kinds {
		resource, err := v.cluster.Resolve(ctx, kind, "")
		switch {
		case errors.Is(err, member.ErrNotServed):
		case err != nil:
			unknown = append(unknown, unlisted(kind, err))
		case resource.Namespaced || !v.Owner.Namespaced():
			waits[i] = v.cluster.Watch(resource)
		}
	}
	for i, wait := range waits {
		if wait == nil {
			continue
		}
		if err := wait(ctx); err != nil {
			unknown = append(unknown, unlisted(v.Kinds[i], err))
		}
	}
	return unknown
}

func unlisted(kind schema.GroupKind, err error) finding {
	return finding{
		manifest.ID{Group: kind.Group, Kind: kind.Kind, Name: "*"},
		removing(v1alpha1.ReasonRequestFailed, "nothing is pruned while this kind cannot be listed: "+err.Error()),
	}
}
