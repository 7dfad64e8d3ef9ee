package resolve

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/pager"

	"github.com/flotilla-dev/flotilla/pkg/artifact/archives"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
)

// CollectEvery is how often Collect is to be called. An artifact is deleted the second time that it has no pin.
const CollectEvery = 30 * time.Second

// collector stores artifacts, and deletes those that no Bundle has a pin of.
type collector struct {
	parts federation.ChartPartInterface
	names metadata.ResourceInterface

	// deleting is held while an artifact is deleted, and shared while one is stored.
	deleting sync.RWMutex
	mu       sync.Mutex
	// stored has the digests that the hub may have. The value is true once an artifact has been found with no pin.
	stored map[string]bool
	listed bool
}

func (c *collector) store(ctx context.Context, archive []byte) error {
	c.deleting.RLock()
	defer c.deleting.RUnlock()
	c.keep(chart.Digest(archive))
	return archives.Write(ctx, c.parts, archive)
}

// keep saves an artifact from the next collection.
func (c *collector) keep(digest string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stored[digest] = false
}

// Collect deletes the artifacts that are not needed, given the digests of all pins. At rest it makes no request.
func (r *Resolver) Collect(ctx context.Context, pinned sets.Set[string]) error {
	return r.collector.collect(ctx, pinned)
}

func (c *collector) collect(ctx context.Context, pinned sets.Set[string]) error {
	if err := c.listOnce(ctx); err != nil {
		return err
	}
	c.deleting.Lock()
	defer c.deleting.Unlock()
	for _, digest := range c.unneeded(pinned) {
		if err := archives.Delete(ctx, c.parts, digest); err != nil {
			c.keep(digest)
			return err
		}
	}
	return nil
}

// unneeded returns, and forgets, the digests that have no pin for the second time in a row.
func (c *collector) unneeded(pinned sets.Set[string]) (digests []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for digest := range pinned {
		c.stored[digest] = false
	}
	for digest, hadNoPin := range c.stored {
		c.stored[digest] = !pinned.Has(digest)
		if hadNoPin {
			digests = append(digests, digest)
			delete(c.stored, digest)
		}
	}
	return digests
}

// listOnce finds the artifacts that an earlier process has stored.
func (c *collector) listOnce(ctx context.Context) error {
	if c.listed {
		return nil
	}
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return c.names.List(ctx, options)
	})
	err := pages.EachListItem(ctx, metav1.ListOptions{}, func(part runtime.Object) error {
		c.keep(chart.DigestOfPart(part.(metav1.Object).GetName()))
		return nil
	})
	c.listed = err == nil
	return err
}
