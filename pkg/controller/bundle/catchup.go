package bundle

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	catchUpPoll = 5 * time.Millisecond
	// catchUpTimeout is short, since a ClusterBundle that went right after the list will never be heard of again.
	catchUpTimeout = 2 * time.Second
)

// catchUp orders the watch of ClusterBundles against the other watches. An object is added to
// its heir before its owner drops it, but if they are of two kinds, the news of the drop can come first.
type catchUp struct {
	clusterBundles metadata.ResourceInterface
	catalog        *catalog

	// changes counts what could make a Bundle drop an object, and covered how many of those the ClusterBundles are known as of.
	changes atomic.Uint64
	mu      sync.Mutex
	covered uint64
}

// changed must be called before any decision can be made on the change.
func (c *catchUp) changed() { c.changes.Add(1) }

// await returns once the catalog has the ClusterBundles as they were at the latest change. Callers share one list.
func (c *catchUp) await(ctx context.Context) error {
	needed := c.changes.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.covered >= needed {
		return nil
	}
	changes := c.changes.Load()
	list, err := c.clusterBundles.List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing ClusterBundles: %w", err)
	}
	err = wait.PollUntilContextTimeout(ctx, catchUpPoll, catchUpTimeout, true, func(context.Context) (bool, error) {
		list.Items = slices.DeleteFunc(list.Items, c.knows)
		return len(list.Items) == 0, nil
	})
	if err != nil {
		return fmt.Errorf("waiting to hear of the latest change to ClusterBundle %s: %w", list.Items[0].Name, err)
	}
	c.covered = changes
	return nil
}

// knows takes one that is being deleted for known: it inherits nothing, and may have left the catalog by now.
func (c *catchUp) knows(stored metav1.PartialObjectMetadata) bool {
	known := c.catalog.bundle(manifest.Owner{Name: stored.Name})
	return stored.DeletionTimestamp != nil || known != nil && !newer(&stored, known)
}
