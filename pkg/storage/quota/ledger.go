// Package quota adds up what each namespace has stored, and says whether there is room for more.
// ClusterBundles count as the namespace "", which only the size of the store bounds.
package quota

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Limits are the same for each namespace.
type Limits struct {
	// Stored and Decoded bound the size of its Bundles and revisions.
	Stored, Decoded int64
	// DeliveredObjects bounds its objects in all members.
	DeliveredObjects int64
}

// Size is what something takes in etcd, and in memory once it is unpacked.
type Size struct{ Stored, Decoded int64 }

func (s Size) plus(other Size, times int64) Size {
	return Size{s.Stored + times*other.Stored, s.Decoded + times*other.Decoded}
}

// Less returns what is left of a size once another is taken from it.
func (s Size) Less(other Size) Size {
	return Size{max(0, s.Stored-other.Stored), max(0, s.Decoded-other.Decoded)}
}

// Key names a Bundle or, with a number, one of its revisions.
type Key struct {
	manifest.Owner
	Revision int64
}

// Record is what is known of a stored Bundle or revision.
type Record struct {
	Size
	// Weight is the weight of its manifests and patches, as manifest.WeighContent gives it.
	Weight int64
	// Generation, Latest and Content are set only for a Bundle. Latest is the number of its latest revision, and
	// Content is the size of that revision.
	Generation, Latest int64
	Content            Size
}

// Ledger holds a record of each stored Bundle and revision. It is safe for concurrent use.
type Ledger struct {
	limits Limits
	space  func() (used, size int64)
	loaded chan struct{}

	mu       sync.Mutex
	accounts map[string]*account
	// unwritten is what all namespaces are about to add to the store.
	unwritten int64
}

// account is one namespace.
type account struct {
	// total includes what is about to be written, and bundles does not.
	total, bundles Size
	histories      map[string]*history
}

// history is one Bundle with its revisions.
type history struct {
	bundle    Record
	revisions map[int64]Record
	// promised is the Bundle as a write that was admitted will leave it.
	// It counts until that write is seen, or is overdue.
	promised   Record
	promisedAt time.Time
}

// size returns what a history will take once its Bundle and the latest revision are written, and how much of that
// is written already.
func (h *history) size() (total, written Size) {
	written = h.bundle.Size
	for _, revision := range h.revisions {
		written = written.plus(revision.Size, 1)
	}
	next := cmp.Or(h.promised, h.bundle)
	// A promised write can still fail, so it makes nothing smaller.
	total = written.plus(next.Less(h.bundle.Size), 1)
	if _, stored := h.revisions[next.Latest]; !stored {
		total = total.plus(next.Content, 1)
	}
	return total, written
}

// NewLedger returns an empty ledger. space, if set, tells how much of the store is in use.
func NewLedger(limits Limits, space func() (used, size int64)) *Ledger {
	return &Ledger{limits: limits, space: space, loaded: make(chan struct{}), accounts: map[string]*account{}}
}

// Limits returns the limits of each namespace.
func (l *Ledger) Limits() Limits { return l.limits }

// MarkLoaded is called once, when all that was stored at the start has been recorded.
func (l *Ledger) MarkLoaded() { close(l.loaded) }

// Wait returns once the ledger is loaded, or ctx has ended.
func (l *Ledger) Wait(ctx context.Context) error {
	select {
	case <-l.loaded:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// change runs a change to a history, and keeps the sums right. It expects the lock to be held.
func (l *Ledger) change(owner manifest.Owner, change func(*history)) {
	a := l.accounts[owner.Namespace]
	if a == nil {
		a = &account{histories: map[string]*history{}}
		l.accounts[owner.Namespace] = a
	}
	h := a.histories[owner.Name]
	if h == nil {
		h = &history{}
		a.histories[owner.Name] = h
	}
	count := func(times int64) {
		total, written := h.size()
		a.total = a.total.plus(total, times)
		a.bundles = a.bundles.plus(h.bundle.Size, times)
		l.unwritten += times * max(0, total.Stored-written.Stored)
	}
	count(-1)
	change(h)
	count(1)
	if cmp.Or(h.bundle, h.promised) == (Record{}) && len(h.revisions) == 0 {
		delete(a.histories, owner.Name)
		if len(a.histories) == 0 {
			delete(l.accounts, owner.Namespace)
		}
	}
}

// Put records what is stored under a key. The zero Record stands for nothing.
func (l *Ledger) Put(key Key, record Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.change(key.Owner, func(h *history) {
		gone := record == (Record{})
		switch {
		case key.Revision == 0:
			h.bundle = record
			if gone || record.Generation >= h.promised.Generation {
				h.promised = Record{}
			}
		case gone:
			delete(h.revisions, key.Revision)
		case h.revisions == nil:
			h.revisions = map[int64]Record{key.Revision: record}
		default:
			h.revisions[key.Revision] = record
		}
	})
}

// Get returns the record of a key, or the zero Record.
func (l *Ledger) Get(key Key) Record {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.account(key.Namespace).histories[key.Name]
	switch {
	case h == nil:
		return Record{}
	case key.Revision == 0:
		return h.bundle
	}
	return h.revisions[key.Revision]
}

// account expects the lock to be held.
func (l *Ledger) account(namespace string) account {
	if a := l.accounts[namespace]; a != nil {
		return *a
	}
	return account{}
}

// HasRoom reports whether a namespace is within its limits, and the store is not full.
func (l *Ledger) HasRoom(namespace string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	hasRoom := func() bool { return !l.exceeded(namespace) && l.checkSpace() == nil }
	if hasRoom() {
		return true
	}
	return l.dropOverduePromises() && hasRoom()
}

func (l *Ledger) exceeded(namespace string) bool {
	total := l.account(namespace).total
	return namespace != "" && (total.Stored > l.limits.Stored || total.Decoded > l.limits.Decoded)
}

// Crowded reports whether a namespace's Bundles are past its limit in memory even without their revisions.
func (l *Ledger) Crowded(namespace string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return namespace != "" && l.account(namespace).bundles.Decoded > l.limits.Decoded
}

// Format writes a number of bytes for people.
func Format(bytes int64) string {
	switch {
	case bytes >= 10<<30:
		return fmt.Sprintf("%d GiB", bytes>>30)
	case bytes >= 10<<20:
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d KiB", (bytes+1023)>>10)
}
