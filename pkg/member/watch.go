package member

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// idleAfter is how long a watch with no object outlives its last use.
const idleAfter = 10 * time.Minute

// kindWatch follows the hub's objects of one kind, for all Bundles.
// Its fields are guarded by the cluster's lock.
type kindWatch struct {
	cluster *Cluster
	kind    schema.GroupKind
	stop    context.CancelFunc
	// answered is closed once the first list has succeeded or failed.
	answered chan struct{}
	err      error
	used     time.Time

	records map[manifest.ID]*Object
	// seen is the resource version that the watch has reached.
	seen string
	// buried has the last resource version of objects that we removed while the
	// watch was behind, so that its late events do not bring them back.
	buried map[manifest.ID]string
}

// Watch makes sure that the kind is watched. The function that it returns waits
// for the first list, and fails while the records of that kind are out of date.
func (c *Cluster) Watch(resource *Resource) (synced func(context.Context) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watches[resource.Kind]
	if w == nil {
		ctx, stop := context.WithCancel(c.life)
		w = &kindWatch{cluster: c, kind: resource.Kind, stop: stop, answered: make(chan struct{}), records: map[manifest.ID]*Object{}}
		c.watches[resource.Kind] = w
		go c.Follow(ctx, c.marked(resource), w)
	}
	w.used = time.Now()
	return func(ctx context.Context) error {
		select {
		case <-w.answered:
		case <-ctx.Done():
			return ctx.Err()
		}
		c.mu.RLock()
		defer c.mu.RUnlock()
		return w.err
	}
}

func (c *Cluster) marked(resource *Resource) Collection {
	return Collection{Resource: resource, Query: url.Values{"labelSelector": {v1alpha1.LabelHub + "=" + c.options.Hub}}}
}

// Replace implements Sink.
func (w *kindWatch) Replace(objects []*Object, resourceVersion string) error {
	w.update(func(changed *[]manifest.Owner) {
		if later(w.seen, resourceVersion) {
			// The member was restored from a backup, and its resource versions went back.
			w.buried = nil
			for id := range w.records {
				w.remove(id, changed)
			}
		}
		listed := make(map[manifest.ID]bool, len(objects))
		for _, object := range objects {
			listed[object.ID] = true
			w.store(object, changed)
		}
		for id, record := range w.records {
			// A later record is of an object that we wrote while the list was on its way.
			if !listed[id] && !later(record.ResourceVersion, resourceVersion) {
				w.remove(id, changed)
			}
		}
		w.advance(resourceVersion)
		w.answer(nil)
	})
	return nil
}

// Change implements Sink.
func (w *kindWatch) Change(object *Object, left bool) error {
	w.update(func(changed *[]manifest.Owner) {
		if !left {
			w.store(object, changed)
		} else if record := w.records[object.ID]; record != nil && !later(record.ResourceVersion, object.ResourceVersion) {
			w.remove(object.ID, changed)
		}
		w.advance(object.ResourceVersion)
	})
	return nil
}

// Fail implements Sink.
func (w *kindWatch) Fail(err error) {
	w.update(func(changed *[]manifest.Owner) {
		w.answer(err)
		if apierrors.IsNotFound(err) {
			// The kind, or this version of it, is gone. Whoever needs it starts anew.
			w.cluster.Rediscover()
			w.close(changed)
		}
	})
	if troubled := w.cluster.options.Troubled; troubled != nil {
		troubled()
	}
}

// update runs a change under the lock, and afterwards tells the owners that it touched.
func (w *kindWatch) update(change func(changed *[]manifest.Owner)) {
	var changed []manifest.Owner
	w.cluster.mu.Lock()
	if w.cluster.watches[w.kind] == w {
		change(&changed)
	}
	w.cluster.mu.Unlock()
	w.cluster.tell(changed)
}

func (c *Cluster) tell(owners []manifest.Owner) {
	for _, owner := range slices.Compact(owners) {
		if c.options.Changed != nil && owner != (manifest.Owner{}) {
			c.options.Changed(owner)
		}
	}
}

func (w *kindWatch) answer(err error) {
	w.err = err
	select {
	case <-w.answered:
	default:
		close(w.answered)
	}
}

func (w *kindWatch) advance(resourceVersion string) {
	w.seen = resourceVersion
	maps.DeleteFunc(w.buried, func(_ manifest.ID, last string) bool { return !later(last, resourceVersion) })
}

func (w *kindWatch) close(changed *[]manifest.Owner) {
	w.stop()
	for id := range w.records {
		w.remove(id, changed)
	}
	delete(w.cluster.watches, w.kind)
}

// Survey looks once through every kind for the hub's objects, and watches the
// kinds that have some. That finds what no Bundle's status remembers. A kind
// that cannot be listed is passed over: it is still watched when a Bundle needs it.
func (c *Cluster) Survey() {
	defer c.surveyed.Store(true)
	for kind, versions := range c.catalog.refresh(c.life).kinds {
		if kind.Kind == "Event" {
			continue // Events are many, and an API server keeps no cache of them.
		}
		c.mu.RLock()
		w := c.watches[kind]
		c.mu.RUnlock()
		if w == nil {
			// The member's cache will do for a glance, and spares its etcd.
			glance := c.marked(versions[0])
			glance.Query.Set("resourceVersion", "0")
			if objects, _, err := c.List(c.life, glance); err != nil || !slices.ContainsFunc(objects, func(o *Object) bool { return o.Applied }) {
				continue
			}
		}
		_ = c.Watch(versions[0])(c.life)
	}
}

// Surveyed reports whether Survey has finished.
func (c *Cluster) Surveyed() bool { return c.surveyed.Load() }

// Tidy stops the watches that nothing uses, and drops the bodies of objects whose
// owner is unknown and so will never examine them.
func (c *Cluster) Tidy(unknown []manifest.Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.watches {
		if len(w.records) == 0 && time.Since(w.used) > idleAfter {
			w.close(nil)
		}
	}
	for _, owner := range unknown {
		for _, id := range c.owned[owner] {
			c.watches[id.GroupKind()].strip(id)
		}
	}
}
