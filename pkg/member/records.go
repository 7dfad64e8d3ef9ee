package member

import (
	"context"
	"net/url"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// recordWatch follows the metadata of the hub's records in a member, only to tell when somebody else changes one.
// Its fields are guarded by the cluster's lock.
type recordWatch struct {
	cluster *Cluster
	stop    context.CancelFunc
	used    time.Time

	// versions has the resource version of each record by its name, as of seen. seen is empty while that is unknown.
	versions map[string]string
	seen     string
	followed map[manifest.Owner]*followedRecord
}

// followedRecord is the state of a record that its Bundle relies on.
type followedRecord struct {
	name, resourceVersion string
	changed               bool
}

// FollowRecord has Options.Changed told of the owner once its record is no longer in the given state.
// The first call starts the watch, so a member that has no record has none.
func (c *Cluster) FollowRecord(owner manifest.Owner, secret *Object) {
	c.mu.Lock()
	if c.records == nil {
		c.records = c.watchRecords()
	}
	followed := &followedRecord{name: secret.ID.Name, resourceVersion: secret.ResourceVersion}
	c.records.followed[owner] = followed
	c.records.used = time.Now()
	changed := c.records.check(followed)
	c.mu.Unlock()
	if changed {
		c.tell([]manifest.Owner{owner})
	}
}

// UnfollowRecord ends FollowRecord, and reports whether the record has changed since.
func (c *Cluster) UnfollowRecord(owner manifest.Owner) (changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.records == nil {
		return false
	}
	followed := c.records.followed[owner]
	delete(c.records.followed, owner)
	return followed != nil && followed.changed
}

func (c *Cluster) watchRecords() *recordWatch {
	ctx, stop := context.WithCancel(c.life)
	w := &recordWatch{cluster: c, stop: stop, followed: map[manifest.Owner]*followedRecord{}}
	go c.Follow(ctx, Collection{
		Resource: Secrets, Namespace: RecordNamespace, OnlyMetadata: true,
		Query: url.Values{"labelSelector": {v1alpha1.LabelRecord + "=" + c.options.Hub}},
	}, w)
	return w
}

// tidyRecords stops the watch once no Bundle has needed it for a while. It expects the lock to be held.
func (c *Cluster) tidyRecords() {
	w := c.records
	switch {
	case w == nil:
	case len(w.followed) > 0:
		w.used = time.Now()
	case time.Since(w.used) > idleAfter:
		w.stop()
		c.records = nil
	}
}

// check reports whether a record has just been found to have changed.
// A watch that has not come as far as the followed state says nothing about it.
func (w *recordWatch) check(followed *followedRecord) bool {
	if followed.changed || !reached(w.seen, followed.resourceVersion) {
		return false
	}
	followed.changed = w.versions[followed.name] != followed.resourceVersion
	return followed.changed
}

// Replace implements Sink.
func (w *recordWatch) Replace(objects []*Object, resourceVersion string) error {
	versions := make(map[string]string, len(objects))
	for _, object := range objects {
		versions[object.ID.Name] = object.ResourceVersion
	}
	var owners []manifest.Owner
	w.cluster.mu.Lock()
	w.versions = versions
	w.seen = resourceVersion
	for owner, followed := range w.followed {
		// The order of versions is not trusted here, because they go back when a member is restored from a backup.
		// At worst, a record that was written while the list was on its way is read once more.
		if versions[followed.name] != followed.resourceVersion {
			followed.changed = true
			owners = append(owners, owner)
		}
	}
	w.cluster.mu.Unlock()
	w.cluster.tell(owners)
	return nil
}

// Change implements Sink.
func (w *recordWatch) Change(object *Object, left bool) error {
	var owners []manifest.Owner
	w.cluster.mu.Lock()
	w.versions[object.ID.Name] = object.ResourceVersion
	if left {
		delete(w.versions, object.ID.Name)
	}
	w.seen = object.ResourceVersion
	for owner, followed := range w.followed {
		if followed.name == object.ID.Name && w.check(followed) {
			owners = append(owners, owner)
		}
	}
	count := len(w.versions)
	w.cluster.mu.Unlock()
	w.cluster.tell(owners)
	if count > maxObjects {
		return budget.Exceeded("the member has more than %d records of this hub", maxObjects)
	}
	return nil
}

// Fail implements Sink.
func (w *recordWatch) Fail(error) {
	w.cluster.mu.Lock()
	defer w.cluster.mu.Unlock()
	w.seen = ""
}
