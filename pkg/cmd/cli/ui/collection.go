package ui

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// retryInterval is the pause after a read that has failed.
	retryInterval = time.Second
	// pollInterval is how often a collection is read that cannot be watched.
	pollInterval = 3 * time.Second
	// rightsInterval is how often the host is asked again about a right, whether the user had it or not.
	rightsInterval = 10 * time.Second
)

// errRightLost ends the watch of a user who may no longer list.
var errRightLost = errors.New("the right to list has been taken away")

// collection is the store's copy of one list. The store's lock guards the fields that change.
type collection struct {
	hub.Collection
	store *store
	// objects is nil until a list has succeeded, and after one that was forbidden.
	objects map[hub.Ref]runtime.Object
	tried   bool
	failure error
	// stopWatch ends the latest watch with an error. It is nil before the first.
	stopWatch context.CancelCauseFunc
}

// follow keeps the collection up to date until ctx ends. It calls forbidden each time that the list is forbidden.
func (c *collection) follow(ctx context.Context, client *hub.Client, forbidden func()) {
	for {
		pause := c.listAndWatch(ctx, client, forbidden)
		if !sleep(ctx, pause) {
			return
		}
	}
}

// listAndWatch returns how long to pause before the next list.
func (c *collection) listAndWatch(ctx context.Context, client *hub.Client, forbidden func()) time.Duration {
	objects := map[hub.Ref]runtime.Object{}
	version, err := client.ListCollection(ctx, c.Collection, func(object runtime.Object) {
		trim(object)
		objects[refOf(object)] = object
	})
	if apierrors.IsForbidden(err) {
		// That is no failure, because the page shows what the user may see.
		forbidden()
		c.replace(nil)
		return rightsInterval
	}
	if err != nil {
		c.fail(err)
		return retryInterval
	}
	c.replace(objects)
	if c.Name != "" {
		return pollInterval
	}
	err = c.watch(ctx, client, version)
	switch {
	case errors.Is(err, errRightLost):
		return 0
	case apierrors.IsForbidden(err), apierrors.IsTooManyRequests(err):
		// The user may list but not watch, or has as many watches as the hub allows.
		return pollInterval
	case err != nil:
		c.fail(err)
	}
	return retryInterval
}

// watch applies each change after a resource version, until the watch ends or is stopped.
func (c *collection) watch(ctx context.Context, client *hub.Client, version string) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	c.store.update(func() { c.stopWatch = stop })
	go func() {
		// The host checks the right to a watch only when it opens.
		for sleep(ctx, rightsInterval) {
			if client.Denies(ctx, c.RightToList()) {
				stop(errRightLost)
			}
		}
	}()
	err := client.WatchCollection(ctx, c.Collection, version, c.change)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// replace records the result of a list. It is nil for a list that was forbidden.
func (c *collection) replace(objects map[hub.Ref]runtime.Object) {
	c.store.update(func() {
		c.objects = objects
		c.tried = true
		c.failure = nil
	})
}

func (c *collection) fail(err error) {
	c.store.update(func() {
		c.tried = true
		c.failure = err
		if apierrors.IsUnauthorized(err) {
			// Whose credentials have been revoked does not go on seeing the fleet.
			c.objects = nil
		}
	})
}

func (c *collection) change(object runtime.Object, deleted bool) {
	trim(object)
	c.store.update(func() {
		if deleted {
			delete(c.objects, refOf(object))
		} else {
			c.objects[refOf(object)] = object
		}
	})
}

// trim drops what no screen needs. The content of a Bundle can be megabytes.
func trim(object runtime.Object) {
	metadata := object.(metav1.Object)
	metadata.SetManagedFields(nil)
	delete(metadata.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	if b := hub.BundleOf(object); b != nil {
		b.Spec.Content = v1alpha1.Content{Sources: b.Spec.Sources, Images: b.Spec.Images, Charts: b.Spec.Charts}
		for i := range b.Spec.Charts {
			trimChart(&b.Spec.Charts[i])
		}
	}
}

// trimChart keeps what says where a chart comes from, and in which version.
func trimChart(chart *v1alpha1.Chart) {
	chart.Archive = nil
	chart.Values = nil
	for i := range chart.MemberValues {
		chart.MemberValues[i].Values = nil
	}
}

func refOf(object runtime.Object) hub.Ref {
	metadata := object.(metav1.Object)
	return hub.Ref{Namespace: metadata.GetNamespace(), Name: metadata.GetName()}
}

// sleep waits for a while. It returns false if ctx has ended.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
