package ui

import (
	"context"
	"slices"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// A list that has failed is tried again after retryInterval, and one that is forbidden after rightsInterval.
	retryInterval  = time.Second
	rightsInterval = 30 * time.Second
	// maxNamespaces bounds the namespaces that are tried for a user who may list namespaces, but not all Bundles.
	maxNamespaces = 200
)

// store has the latest of all Bundles and members that the user may list. It is safe for concurrent use.
type store struct {
	mu          sync.Mutex
	collections []*collection
	// latest is nil once anything has changed. changed is then closed, and replaced.
	latest  *snapshot
	changed chan struct{}
}

// snapshot is the fleet at one moment. It is immutable.
type snapshot struct {
	bundles map[hub.Ref]*v1alpha1.Bundle
	members map[string]*v1alpha1.MemberCluster
	// loading is true until each list has succeeded or failed once.
	loading bool
	// failure is why some of it is out of date.
	failure error
	// seesBundles and seesMembers are true once some list of those has succeeded.
	seesBundles, seesMembers bool
	// namespaces are those that are shown, if not all are.
	namespaces []string
	// changed is closed when there is a later one.
	changed <-chan struct{}
}

// collection is one list and its watch.
type collection struct {
	store               *store
	resource, namespace string
	// objects is nil until a list has succeeded, and after one that was forbidden.
	objects map[hub.Ref]runtime.Object
	tried   bool
	failure error
}

func newStore() *store { return &store{changed: make(chan struct{})} }

func (s *store) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.latest = nil
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *store) snapshot() *snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.latest != nil {
		return s.latest
	}
	now := &snapshot{
		bundles: map[hub.Ref]*v1alpha1.Bundle{},
		members: map[string]*v1alpha1.MemberCluster{},
		changed: s.changed,
		loading: len(s.collections) == 0,
	}
	for _, c := range s.collections {
		now.add(c)
	}
	s.latest = now
	return now
}

// add takes a collection into a snapshot that is still being made.
func (now *snapshot) add(c *collection) {
	if !c.tried {
		now.loading = true
	}
	if now.failure == nil {
		now.failure = c.failure
	}
	if c.objects == nil {
		return
	}
	if c.resource == "memberclusters" {
		now.seesMembers = true
	} else {
		now.seesBundles = true
	}
	if c.namespace != "" {
		now.namespaces = append(now.namespaces, c.namespace)
	}
	for ref, object := range c.objects {
		if member, is := object.(*v1alpha1.MemberCluster); is {
			now.members[ref.Name] = member
		} else {
			now.bundles[ref] = hub.BundleOf(object)
		}
	}
}

// follow starts what keeps the store up to date until ctx ends.
func (s *store) follow(ctx context.Context, options Options) {
	start := func(resource, namespace string, forbidden func()) {
		c := &collection{store: s, resource: resource, namespace: namespace}
		s.collections = append(s.collections, c)
		go c.follow(ctx, options.Hub, forbidden)
	}
	startIn := func(namespaces []string) {
		for _, namespace := range sets.List(sets.New(namespaces...)) {
			start("bundles", namespace, func() {})
		}
	}
	s.update(func() {
		start("memberclusters", "", func() {})
		if options.OnlyThose {
			startIn(options.Namespaces)
			return
		}
		start("clusterbundles", "", func() {})
		// A user who may not list the Bundles of all namespaces gets a list for each namespace instead.
		start("bundles", metav1.NamespaceAll, sync.OnceFunc(func() {
			found := readableNamespaces(ctx, options.Hub)
			s.update(func() { startIn(slices.Concat(options.Namespaces, found)) })
		}))
	})
}

// readableNamespaces returns the namespaces in which the user may list Bundles, if the user may list namespaces.
func readableNamespaces(ctx context.Context, client *hub.Client) (names []string) {
	namespaces, err := client.Core.Namespaces().List(ctx, metav1.ListOptions{Limit: maxNamespaces})
	if err != nil {
		return nil
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, namespace := range namespaces.Items {
		asking.Go(func() {
			right := authorizationv1.ResourceAttributes{
				Verb: "list", Group: v1alpha1.GroupName, Resource: "bundles", Namespace: namespace.Name,
			}
			if client.Denies(ctx, right) {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			names = append(names, namespace.Name)
		})
	}
	asking.Wait()
	return names
}

// follow keeps the collection up to date until ctx ends. It calls forbidden each time that the list is forbidden.
func (c *collection) follow(ctx context.Context, client *hub.Client, forbidden func()) {
	for ctx.Err() == nil {
		pause := retryInterval
		err := client.Mirror(ctx, c.resource, c.namespace, c)
		if apierrors.IsForbidden(err) {
			// That is no failure, because the page shows what the user may see.
			forbidden()
			c.setObjects(nil)
			pause = rightsInterval
		} else if err != nil {
			c.store.update(func() {
				c.tried = true
				c.failure = err
			})
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// Trim implements hub.Mirror. The content of a Bundle can be megabytes, and screens need only its sources.
func (*collection) Trim(object runtime.Object) {
	metadata := object.(metav1.Object)
	metadata.SetManagedFields(nil)
	delete(metadata.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	if b := hub.BundleOf(object); b != nil {
		b.Spec.Content = v1alpha1.Content{Sources: b.Spec.Sources}
	}
}

func refOf(object runtime.Object) hub.Ref {
	metadata := object.(metav1.Object)
	return hub.Ref{Namespace: metadata.GetNamespace(), Name: metadata.GetName()}
}

// Replace implements hub.Mirror.
func (c *collection) Replace(objects []runtime.Object) {
	byName := make(map[hub.Ref]runtime.Object, len(objects))
	for _, object := range objects {
		byName[refOf(object)] = object
	}
	c.setObjects(byName)
}

// setObjects records the result of a list. It is nil for a list that was forbidden.
func (c *collection) setObjects(objects map[hub.Ref]runtime.Object) {
	c.store.update(func() {
		c.objects = objects
		c.tried = true
		c.failure = nil
	})
}

// Change implements hub.Mirror.
func (c *collection) Change(object runtime.Object, deleted bool) {
	c.store.update(func() {
		if deleted {
			delete(c.objects, refOf(object))
		} else {
			c.objects[refOf(object)] = object
		}
	})
}
