package member

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"
	"unique"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// idleAfter is how long a watch with no object outlives its last use.
const idleAfter = 10 * time.Minute

// maxObjects bounds those of one kind that a member's events can add to its cache.
const maxObjects = 500_000

// kindWatch follows the hub's objects of one kind, for all Bundles.
// Its fields are guarded by the cluster's lock.
type kindWatch struct {
	cluster *Cluster
	kind    schema.GroupKind
	plural  string
	stop    context.CancelFunc
	// answered is closed once the first list has succeeded or failed.
	answered chan struct{}
	err      error
	used     time.Time

	objects map[objectName]*Object
	// seen is the resource version that the watch has reached.
	seen string
	// removed has the last resource version of objects that we removed while the
	// watch was behind, so that its late events do not bring them back.
	removed map[objectName]string
}

// objectName identifies an object within its kind. It is a handle, because the cache of each member
// has the same names as keys, and a handle takes a quarter of the room of two strings.
type objectName = unique.Handle[types.NamespacedName]

func nameOf(id manifest.ID) objectName {
	return unique.Make(types.NamespacedName{Namespace: id.Namespace, Name: id.Name})
}

// Watch makes sure that the kind is watched. The function that it returns waits
// for the first list, and fails while the cached objects of that kind are out of date.
func (c *Cluster) Watch(resource *Resource) (synced func(context.Context) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watches[resource.Kind]
	if w == nil {
		ctx, stop := context.WithCancel(c.life)
		w = &kindWatch{
			cluster:  c,
			kind:     resource.Kind,
			plural:   resource.Plural,
			stop:     stop,
			answered: make(chan struct{}),
			objects:  map[objectName]*Object{},
		}
		c.watches[resource.Kind] = w
		go c.Follow(ctx, c.Marked(resource), w)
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

// Marked returns the objects of a kind that have this hub's label.
func (c *Cluster) Marked(resource *Resource) Collection {
	return Collection{Resource: resource, Query: url.Values{"labelSelector": {v1alpha1.LabelHub + "=" + c.options.Hub}}}
}

// Replace implements Sink.
func (w *kindWatch) Replace(objects []*Object, resourceVersion string) error {
	w.update(func(changed *[]manifest.Owner) {
		if later(w.seen, resourceVersion) {
			// The member was restored from a backup, and its resource versions went back.
			w.removed = nil
			for name := range w.objects {
				w.remove(name, changed)
			}
		}
		listed := make(map[objectName]bool, len(objects))
		for _, object := range objects {
			listed[nameOf(object.ID)] = true
			w.store(object, changed)
		}
		for name, cached := range w.objects {
			// A later one is an object that we wrote while the list was on its way.
			if !listed[name] && !later(cached.ResourceVersion, resourceVersion) {
				w.remove(name, changed)
			}
		}
		w.advance(resourceVersion)
		w.answer(nil)
	})
	return nil
}

// Change implements Sink.
func (w *kindWatch) Change(object *Object, left bool) (err error) {
	w.update(func(changed *[]manifest.Owner) {
		cached := w.objects[nameOf(object.ID)]
		switch {
		case cached == nil && len(w.objects) >= maxObjects:
			err = budget.Exceeded("the member has more than %d %s with this hub's label", maxObjects, w.plural)
		case !left:
			w.store(object, changed)
		case cached != nil && !later(cached.ResourceVersion, object.ResourceVersion):
			w.remove(nameOf(object.ID), changed)
		}
		w.advance(object.ResourceVersion)
	})
	return err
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
	// An expired watch is routine, and says nothing of the connection.
	broke := w.cluster.options.WatchBroke
	if broke != nil && StatusOf(err).Code != http.StatusGone {
		broke()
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
	maps.DeleteFunc(w.removed, func(_ objectName, last string) bool { return !later(last, resourceVersion) })
}

func (w *kindWatch) close(changed *[]manifest.Owner) {
	w.stop()
	for name := range w.objects {
		w.remove(name, changed)
	}
	delete(w.cluster.watches, w.kind)
}

// Tidy stops the watches that nothing uses, and drops the bodies of the objects of
// some Bundles that have no work in the member, and so will never examine them.
func (c *Cluster) Tidy(idle []manifest.Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.watches {
		if len(w.objects) == 0 && time.Since(w.used) > idleAfter {
			w.close(nil)
		}
	}
	c.tidyRecords()
	for _, owner := range idle {
		for _, object := range c.owned[unique.Make(owner)] {
			c.watches[object.ID.GroupKind()].dropBody(nameOf(object.ID))
		}
	}
}
