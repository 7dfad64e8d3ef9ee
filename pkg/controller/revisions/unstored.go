package revisions

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/storage/quota"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// informerLag is how long a revision that was just created is taken to exist unseen.
	informerLag = 5 * time.Second
	// maxReplaced bounds the bytes of a Bundle's revisions that wait to be stored, besides the newest.
	maxReplaced = 4 << 20
)

// Unstored tracks the revisions of one Bundle that the informer of revisions has not seen.
type Unstored struct {
	mu sync.Mutex
	// replaced has the revisions that an edit replaced, perhaps before they were stored.
	replaced map[int64]*v1alpha1.BundleRevision
	// created has the times at which the controller created revisions.
	created map[int64]time.Time
	// owed is the size of those that it created with no room, and that older ones have yet to make up for.
	owed quota.Size
	// told has the last event of the few revisions that were last given any.
	told []toldEvent
}

// Superseded notes the latest revision of a Bundle as it was before an edit.
func (u *Unstored) Superseded(before *v1alpha1.Bundle) {
	revision := latestOf(before)
	number := revision.Revision
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.replaced == nil {
		u.replaced = map[int64]*v1alpha1.BundleRevision{}
	}
	u.replaced[number] = revision
	// One that a member runs is stored all the same, from the member's assignment.
	var bytes int64
	for _, earlier := range slices.Backward(slices.Sorted(maps.Keys(u.replaced))) {
		bytes += quota.RecordOf(0, u.replaced[earlier].Size()).Decoded
		if bytes > maxReplaced && earlier != number {
			delete(u.replaced, earlier)
		}
	}
}

func (u *Unstored) dropReplaced() {
	u.mu.Lock()
	defer u.mu.Unlock()
	clear(u.replaced)
}

func (u *Unstored) owe(size quota.Size) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.owed = quota.Size{Stored: u.owed.Stored + size.Stored, Decoded: u.owed.Decoded + size.Decoded}
}

func (u *Unstored) repay(size quota.Size) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.owed = u.owed.Less(size)
}

// debt also reports whether the controller has created any revision, which it does not do for a restore.
func (u *Unstored) debt() (owed quota.Size, created bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.owed, u.created != nil
}

// AnySuperseded reports whether some revision that an edit replaced may have yet to be stored.
func (u *Unstored) AnySuperseded() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return len(u.replaced) > 0
}

// missing adds the superseded revisions to some others, and takes out those that exist.
func (u *Unstored) missing(
	revisions map[int64]*v1alpha1.BundleRevision, exists func(int64) bool,
) map[int64]*v1alpha1.BundleRevision {
	u.mu.Lock()
	defer u.mu.Unlock()
	maps.DeleteFunc(u.created, func(number int64, at time.Time) bool {
		return exists(number) || time.Since(at) > informerLag
	})
	stored := func(number int64, _ *v1alpha1.BundleRevision) bool {
		return exists(number) || !u.created[number].IsZero()
	}
	maps.DeleteFunc(u.replaced, stored)
	maps.DeleteFunc(revisions, stored)
	maps.Copy(revisions, u.replaced)
	return revisions
}

func (u *Unstored) stored(number int64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.created == nil {
		u.created = map[int64]time.Time{}
	}
	u.created[number] = time.Now()
	delete(u.replaced, number)
}
