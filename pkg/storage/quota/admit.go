package quota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const (
	// FullPercent is how much of the store may be in use before growth is refused.
	// The rest is for status, revisions that are on their way, and etcd's recent history.
	FullPercent = 80
	// promiseTime is how long a write that was admitted may go unseen before it counts as failed.
	promiseTime = 5 * time.Second
	// namedUsers is how many of the largest users a refusal names.
	namedUsers = 3
)

// FullError says that the store has no room to grow.
type FullError struct{ message string }

// Error names the largest users and the way out.
func (e *FullError) Error() string { return e.message }

// Admit returns an error unless there is room for a record that is about to be written. Unless it is a dry run,
// that room is taken at once, so that writes at the same time cannot all count on it. The error may be a *FullError.
func (l *Ledger) Admit(key Key, record Record, dryRun bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.admit(key, record, dryRun)
	if err != nil && l.dropOverduePromises() {
		err = l.admit(key, record, dryRun)
	}
	return err
}

func (l *Ledger) admit(key Key, record Record, dryRun bool) error {
	var before history
	l.change(key.Owner, func(h *history) {
		before = *h
		if key.Revision == 0 {
			h.promised = record
			h.promisedAt = time.Now()
			return
		}
		h.revisions = maps.Collect(maps.All(h.revisions))
		h.revisions[key.Revision] = record
	})
	err := cmp.Or(l.checkLimits(key.Namespace), l.checkSpace())
	// A restored revision comes one at a time, and needs no promise.
	if err != nil || dryRun || key.Revision != 0 {
		l.change(key.Owner, func(h *history) { *h = before })
	}
	return err
}

func (l *Ledger) dropOverduePromises() (dropped bool) {
	for namespace, a := range l.accounts {
		for name, h := range a.histories {
			if h.promised != (Record{}) && time.Since(h.promisedAt) > promiseTime {
				l.change(manifest.Owner{Namespace: namespace, Name: name}, func(h *history) { h.promised = Record{} })
				dropped = true
			}
		}
	}
	return dropped
}

func (l *Ledger) checkLimits(namespace string) error {
	if !l.exceeded(namespace) {
		return nil
	}
	a := l.account(namespace)
	exceeded := func(size func(Size) int64, limit int64, as, flag string) error {
		if size(a.total) <= limit {
			return nil
		}
		sizes := map[string]int64{}
		for name, h := range a.histories {
			total, _ := h.size()
			sizes[name] = size(total)
		}
		return fmt.Errorf("the Bundles and revisions of namespace %s would take %s %s, and may take %s. "+
			"The largest are %s. Delete or shrink some, lower their spec.revisionHistoryLimit, or have %s raised",
			namespace, Format(size(a.total)), as, Format(limit), largest(sizes), flag)
	}
	return cmp.Or(
		exceeded(func(s Size) int64 { return s.Stored }, l.limits.Stored, "as stored", "--namespace-stored-size"),
		exceeded(func(s Size) int64 { return s.Decoded }, l.limits.Decoded, "once decoded", "--namespace-decoded-size"),
	)
}

func (l *Ledger) checkSpace() error {
	if l.space == nil {
		return nil
	}
	used, size := l.space()
	if used+l.unwritten <= size/100*FullPercent {
		return nil
	}
	sizes := map[string]int64{}
	for namespace, a := range l.accounts {
		if namespace == "" {
			sizes["ClusterBundles"] = a.total.Stored
		} else {
			sizes["namespace "+namespace] = a.total.Stored
		}
	}
	return &FullError{fmt.Sprintf("Flotilla's store would have %s of %s in use, and nothing may grow past %d%%. "+
		"The largest users are %s. Delete or shrink Bundles, lower their spec.revisionHistoryLimit, "+
		"or raise --etcd-size and the size of its volume",
		Format(used+l.unwritten), Format(size), FullPercent, largest(sizes))}
}

func largest(sizes map[string]int64) string {
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int {
		return cmp.Or(cmp.Compare(sizes[b], sizes[a]), cmp.Compare(a, b))
	})
	names = names[:min(len(names), namedUsers)]
	for i, name := range names {
		names[i] = fmt.Sprintf("%s (%s)", name, Format(sizes[name]))
	}
	return strings.Join(names, ", ")
}
