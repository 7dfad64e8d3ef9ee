package ui

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
)

const (
	// maxNamespaces bounds the namespaces that are tried for a user who may list namespaces, but not all Bundles.
	maxNamespaces = 200
	// namespacesInterval is how often they are tried again.
	namespacesInterval = time.Minute
	// maxNamed bounds the objects that are read one by one in place of a list.
	maxNamed = 50
)

// followFleet starts what keeps the store up to date until ctx ends.
func (s *Server) followFleet(ctx context.Context) {
	wanted := []hub.Collection{{Resource: memberClusters}}
	if s.OnlyThose {
		wanted = append(wanted, bundlesIn(s.Namespaces)...)
	} else {
		wanted = append(wanted, hub.Collection{Resource: clusterBundles}, hub.Collection{Resource: bundles})
	}
	s.follow(ctx, wanted)
	go s.store.keepPinging(ctx, s.Hub)
}

// follow adds to the store those of some collections that it does not have yet.
// Where the user may not list one, it follows the parts of it that the user may read.
func (s *Server) follow(ctx context.Context, wanted []hub.Collection) {
	s.store.update(func() {
		for _, of := range wanted {
			if slices.ContainsFunc(s.store.collections, func(c *collection) bool { return c.Collection == of }) {
				continue
			}
			c := &collection{Collection: of, store: s.store}
			s.store.collections = append(s.store.collections, c)
			forbidden := func() { s.follow(ctx, s.namedIn(ctx, of)) }
			if of == (hub.Collection{Resource: bundles}) {
				forbidden = s.namespaceFinder(ctx)
			}
			go c.follow(ctx, s.Hub, forbidden)
		}
	})
}

// namespaceFinder returns a function that follows the Bundles of each namespace that the user can find and read.
// However often it is called, it looks only once in namespacesInterval.
func (s *Server) namespaceFinder(ctx context.Context) func() {
	var looked time.Time
	return func() {
		if time.Since(looked) >= namespacesInterval {
			looked = time.Now()
			s.follow(ctx, bundlesIn(slices.Concat(s.Namespaces, s.readableNamespaces(ctx))))
		}
	}
}

func bundlesIn(namespaces []string) (collections []hub.Collection) {
	for _, namespace := range namespaces {
		collections = append(collections, hub.Collection{Resource: bundles, Namespace: namespace})
	}
	return collections
}

// namedIn returns a collection for each object of another that a role lets the user get by its name.
func (s *Server) namedIn(ctx context.Context, of hub.Collection) (collections []hub.Collection) {
	if of.Name != "" {
		return nil
	}
	// After an error there are no names, and the question is asked again with the next list.
	names, _ := s.Hub.NamesGranted(ctx, "get", of.Resource, of.Namespace)
	for _, name := range names[:min(len(names), maxNamed)] {
		collections = append(collections, hub.Collection{Resource: of.Resource, Namespace: of.Namespace, Name: name})
	}
	return collections
}

// readableNamespaces returns the namespaces in which the user may list Bundles, if the user may list namespaces.
func (s *Server) readableNamespaces(ctx context.Context) (names []string) {
	namespaces, err := s.Hub.Core.Namespaces().List(ctx, metav1.ListOptions{Limit: maxNamespaces})
	if err != nil {
		return nil
	}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, namespace := range namespaces.Items {
		asking.Go(func() {
			of := hub.Collection{Resource: bundles, Namespace: namespace.Name}
			// After an error the namespace is left for the next time.
			allowed, _ := s.Hub.Allows(ctx, of.RightToList())
			if !allowed {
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
