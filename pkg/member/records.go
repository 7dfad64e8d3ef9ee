package member

import (
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Lookup returns the record of an object that has the hub's label and was applied by it, or nil.
func (c *Cluster) Lookup(id manifest.ID) *Object {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if w := c.watches[id.GroupKind()]; w != nil {
		return w.records[id]
	}
	return nil
}

// Owned returns the objects that are marked with the owner.
func (c *Cluster) Owned(owner manifest.Owner) []manifest.ID {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clone(c.owned[owner])
}

// Has reports whether any object is marked with the owner.
func (c *Cluster) Has(owner manifest.Owner) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return len(c.owned[owner]) > 0
}

// Observe records an object that a request returned, ahead of the watch.
func (c *Cluster) Observe(object *Object) {
	var changed []manifest.Owner
	c.mu.Lock()
	if w := c.watches[object.ID.GroupKind()]; w != nil && !reached(w.seen, object.ResourceVersion) {
		w.store(object, &changed)
	}
	c.mu.Unlock()
	// The caller knows already. An owner that lost the object to it does not.
	c.tell(slices.DeleteFunc(changed, func(owner manifest.Owner) bool { return owner == object.Owner }))
}

// Forget drops the record of an object that a request found gone, ahead of the watch.
func (c *Cluster) Forget(object *Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watches[object.ID.GroupKind()]
	if w == nil {
		return
	}
	if record := w.records[object.ID]; record == nil || record.UID == object.UID {
		w.remove(object.ID, nil)
		w.bury(object)
	}
}

// Examined drops the body of a record once it has served its purpose.
func (c *Cluster) Examined(object *Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w := c.watches[object.ID.GroupKind()]; w != nil {
		if record := w.records[object.ID]; record != nil && record.ResourceVersion == object.ResourceVersion {
			w.strip(object.ID)
		}
	}
}

// store records an object, unless something later is known of it.
func (w *kindWatch) store(object *Object, changed *[]manifest.Owner) {
	record := w.records[object.ID]
	if record != nil && reached(record.ResourceVersion, object.ResourceVersion) || reached(w.buried[object.ID], object.ResourceVersion) {
		return
	}
	c := w.cluster
	if !object.Applied || object.Hub != c.options.Hub {
		if record != nil {
			w.remove(object.ID, changed)
			w.bury(record)
		}
		return
	}
	if record == nil || record.Owner != object.Owner {
		if w.remove(object.ID, changed); object.Owner != (manifest.Owner{}) {
			c.owned[object.Owner] = append(c.owned[object.Owner], object.ID)
		}
	}
	w.records[object.ID] = object
	*changed = append(*changed, object.Owner)
}

func (w *kindWatch) remove(id manifest.ID, changed *[]manifest.Owner) {
	record := w.records[id]
	if record == nil {
		return
	}
	delete(w.records, id)
	owned := w.cluster.owned
	if i := slices.Index(owned[record.Owner], id); i >= 0 {
		owned[record.Owner] = slices.Delete(owned[record.Owner], i, i+1)
	}
	if len(owned[record.Owner]) == 0 {
		delete(owned, record.Owner)
	}
	if changed != nil {
		*changed = append(*changed, record.Owner)
	}
}

func (w *kindWatch) bury(object *Object) {
	if later(object.ResourceVersion, w.seen) {
		if w.buried == nil {
			w.buried = map[manifest.ID]string{}
		}
		w.buried[object.ID] = object.ResourceVersion
	}
}

func (w *kindWatch) strip(id manifest.ID) {
	if record := w.records[id]; record.Raw != "" {
		stripped := *record
		stripped.Raw = ""
		w.records[id] = &stripped
	}
}
