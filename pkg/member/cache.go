package member

import (
	"slices"
	"unique"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Lookup returns the cached state of an object that has the hub's label and was applied by it, or nil.
func (c *Cluster) Lookup(id manifest.ID) *Object {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if w := c.watches[id.GroupKind()]; w != nil {
		return w.objects[nameOf(id)]
	}
	return nil
}

// Owned returns the objects that are marked with the owner.
func (c *Cluster) Owned(owner manifest.Owner) []manifest.ID {
	c.mu.RLock()
	defer c.mu.RUnlock()
	owned := c.owned[unique.Make(owner)]
	ids := make([]manifest.ID, len(owned))
	for i, object := range owned {
		ids[i] = object.ID
	}
	return ids
}

// Has reports whether any object is marked with the owner.
func (c *Cluster) Has(owner manifest.Owner) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.owned[unique.Make(owner)]) > 0
}

// Inside returns the first of the hub's objects that deleting a Namespace or a CRD would take with it, if there is one.
func (c *Cluster) Inside(container manifest.ID) (first manifest.ID, found bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	isNamespace := container.GroupKind() == manifest.Namespace
	for kind, w := range c.watches {
		if !isNamespace && w.plural+"."+kind.Group != container.Name {
			continue
		}
		for _, object := range w.objects {
			elsewhere := isNamespace && object.ID.Namespace != container.Name
			if object.Terminating || elsewhere {
				continue
			}
			if !found || object.ID.Compare(first) < 0 {
				first = object.ID
				found = true
			}
		}
	}
	return first, found
}

// Observe caches an object that a request returned, ahead of the watch.
func (c *Cluster) Observe(object *Object) {
	var changed []manifest.Owner
	c.mu.Lock()
	w := c.watches[object.ID.GroupKind()]
	if w != nil && !reached(w.seen, object.ResourceVersion) {
		w.store(object, &changed)
	}
	c.mu.Unlock()
	// The caller knows of the change already, but a Bundle that lost the object to the caller does not.
	c.tell(slices.DeleteFunc(changed, func(owner manifest.Owner) bool { return owner == object.Owner }))
}

// Forget drops from the cache an object that a request found gone, ahead of the watch.
func (c *Cluster) Forget(object *Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watches[object.ID.GroupKind()]
	if w == nil {
		return
	}
	cached := w.objects[nameOf(object.ID)]
	if cached == nil || cached.UID == object.UID {
		w.remove(nameOf(object.ID), nil)
		w.keepOut(object)
	}
}

// Examined drops the body of a cached object once it has served its purpose.
func (c *Cluster) Examined(object *Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.watches[object.ID.GroupKind()]; w != nil {
		cached := w.objects[nameOf(object.ID)]
		if cached != nil && cached.ResourceVersion == object.ResourceVersion {
			w.dropBody(nameOf(object.ID))
		}
	}
}

// store caches an object, unless something later is known of it.
func (w *kindWatch) store(object *Object, changed *[]manifest.Owner) {
	name := nameOf(object.ID)
	cached := w.objects[name]
	outdated := cached != nil && reached(cached.ResourceVersion, object.ResourceVersion)
	if outdated || reached(w.removed[name], object.ResourceVersion) {
		return
	}
	c := w.cluster
	if !object.Applied || object.Hub != c.options.Hub {
		if cached != nil {
			w.remove(name, changed)
			w.keepOut(cached)
		}
		return
	}
	if cached == nil || cached.Owner != object.Owner {
		w.remove(name, changed)
		if object.Owner != (manifest.Owner{}) {
			owner := unique.Make(object.Owner)
			c.owned[owner] = append(c.owned[owner], object.Metadata)
		}
	}
	w.objects[name] = object
	*changed = append(*changed, object.Owner)
}

func (w *kindWatch) remove(name objectName, changed *[]manifest.Owner) {
	cached := w.objects[name]
	if cached == nil {
		return
	}
	delete(w.objects, name)
	owned := w.cluster.owned
	owner := unique.Make(cached.Owner)
	if i := slices.IndexFunc(owned[owner], func(m *Metadata) bool { return m.ID == cached.ID }); i >= 0 {
		owned[owner] = slices.Delete(owned[owner], i, i+1)
	}
	if len(owned[owner]) == 0 {
		delete(owned, owner)
	}
	if changed != nil {
		*changed = append(*changed, cached.Owner)
	}
}

// keepOut stops the events that the watch has yet to bring from putting a removed object back.
func (w *kindWatch) keepOut(object *Object) {
	if later(object.ResourceVersion, w.seen) {
		if w.removed == nil {
			w.removed = map[objectName]string{}
		}
		w.removed[nameOf(object.ID)] = object.ResourceVersion
	}
}

func (w *kindWatch) dropBody(name objectName) {
	if cached := w.objects[name]; cached.Raw != "" {
		bare := *cached
		bare.Raw = ""
		w.objects[name] = &bare
	}
}
