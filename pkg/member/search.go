package member

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Search looks through every kind for the hub's objects, and watches the kinds that have some.
// That finds strays: objects that no Bundle's status knows of. It skips the kinds in searched,
// and adds those that it could search. It returns nil only if no kind is left.
func (c *Cluster) Search(ctx context.Context, searched sets.Set[schema.GroupKind]) error {
	served := c.refresh(ctx)
	if served.err != nil {
		return fmt.Errorf("discovery: %w", withoutAddress(served.err))
	}
	var failures []string
	for kind := range served.versions {
		if searched.Has(kind) {
			continue
		}
		err := c.SearchKind(ctx, kind)
		switch {
		case err == nil:
			searched.Insert(kind)
		case ctx.Err() != nil || apierrors.IsTooManyRequests(err):
			return err
		default:
			failures = append(failures, err.Error())
		}
	}
	for group := range served.unavailable {
		failures = append(failures, "the API group "+group+" is unavailable")
	}
	if len(failures) > 0 {
		// Naming always the same one keeps status from changing with each try.
		return errors.New(slices.Min(failures))
	}
	return nil
}

// SearchKind is Search for one kind.
func (c *Cluster) SearchKind(ctx context.Context, kind schema.GroupKind) error {
	if kind.Kind == "Event" {
		return nil // Events are many, and an API server keeps no cache of them.
	}
	resource, err := c.Resolve(ctx, kind, "")
	if errors.Is(err, ErrNotServed) {
		return nil
	} else if err != nil {
		return err
	}
	c.mu.RLock()
	watched := c.watches[kind] != nil
	c.mu.RUnlock()
	if !watched {
		// A list from the member's cache is good enough to see whether there is anything, and spares its etcd.
		collection := c.Marked(resource)
		collection.Query.Set("resourceVersion", "0")
		var objects []*Object
		objects, _, err = c.list(ctx, collection, "search")
		watched = slices.ContainsFunc(objects, func(o *Object) bool { return o.Applied })
	}
	if watched {
		err = c.Watch(resource)(ctx)
	}
	// The hub delivers no kind that it may not list, so a member that forbids the list has no strays to find.
	code := StatusOf(err).Code
	if code == http.StatusForbidden || code == http.StatusMethodNotAllowed {
		return nil
	}
	return err
}
