package ui

import (
	"context"
	"maps"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	// readTimeout is longer than the hub takes to give up on a tree or a preview.
	readTimeout = 35 * time.Second
	// lateAfter is how long a read may take before the value that it is to replace counts as out of date.
	lateAfter = 4 * time.Second
	// forgetAfter is how long a reading is kept that no screen asks for.
	forgetAfter = 30 * time.Second
)

// readings has what screens need beside the store: rights, revisions, trees and previews.
// They are read in the background, so that no screen hangs with a request. It is safe for concurrent use.
type readings struct {
	// arrived is called after each read.
	arrived func()

	mu      sync.Mutex
	entries map[any]*readingEntry
}

// question says what to read. Its key is comparable, and of a type of its own for each sort of question.
type question[Value any] struct {
	key any
	// life is how long an answer is used before it is read again.
	life time.Duration
	// version, when it changes, has the answer read again at once.
	version string
	read    func(context.Context) (Value, error)
}

// reading is the latest that is known about a question.
type reading[Value any] struct {
	// Value is that of the last read that succeeded, if Known is true.
	Value Value
	Known bool
	// Err is the error of the last read that has ended.
	Err error
	// Late is true if the present read takes long.
	Late bool
}

// Pending reports whether the first read has yet to end.
func (r reading[Value]) Pending() bool { return !r.Known && r.Err == nil }

type readingEntry struct {
	// value is nil until a read has succeeded.
	value   any
	err     error
	version string
	// done is set while a read is under way, and is closed at its end.
	done chan struct{}
	// expires is when the next read is due.
	began, expires, asked time.Time
}

// ask returns the latest answer to a question, and starts a read if one is due.
// It waits a moment for an answer of a new question or version, but not beyond the end of ctx.
func ask[Value any](ctx context.Context, all *readings, q question[Value]) reading[Value] {
	all.mu.Lock()
	defer all.mu.Unlock()
	entry := all.entryFor(q.key)
	isNew := entry.expires.IsZero() || entry.version != q.version
	if entry.done == nil && (isNew || time.Now().After(entry.expires)) {
		entry.done = make(chan struct{})
		entry.began = time.Now()
		go read(context.WithoutCancel(ctx), all, entry, q)
	}
	if isNew {
		all.await(ctx, entry)
	}
	value, known := entry.value.(Value)
	late := entry.done != nil && time.Since(entry.began) > lateAfter
	return reading[Value]{Value: value, Known: known, Err: entry.err, Late: late}
}

// entryFor is called with the lock held.
func (all *readings) entryFor(key any) *readingEntry {
	isForgotten := func(_ any, entry *readingEntry) bool { return time.Since(entry.asked) > forgetAfter }
	entry := all.entries[key]
	if entry == nil || isForgotten(key, entry) {
		maps.DeleteFunc(all.entries, isForgotten)
		entry = &readingEntry{}
		all.entries[key] = entry
	}
	entry.asked = time.Now()
	return entry
}

// await gives up the lock while it waits a moment for the read that is under way.
func (all *readings) await(ctx context.Context, entry *readingEntry) {
	done := entry.done
	timeLeft := renderWait - time.Since(entry.began)
	all.mu.Unlock()
	defer all.mu.Lock()
	select {
	case <-done:
	case <-time.After(timeLeft):
	case <-ctx.Done():
	}
}

func read[Value any](ctx context.Context, all *readings, entry *readingEntry, q question[Value]) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	value, err := q.read(ctx)

	defer all.arrived()
	all.mu.Lock()
	defer all.mu.Unlock()
	close(entry.done)
	entry.done = nil
	entry.err = err
	entry.version = q.version
	entry.expires = time.Now().Add(q.life)
	switch {
	case err == nil:
		entry.value = value
	case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err):
		// Who has lost a right does not go on seeing what it gave.
		entry.value = nil
	default:
		entry.expires = time.Now().Add(min(q.life, pollInterval))
	}
}
