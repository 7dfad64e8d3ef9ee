package quota

import (
	"cmp"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Scope is the objects of one list.
type Scope struct {
	// Namespaced with no Namespace stands for all namespaces.
	Namespaced, Revisions bool
	Namespace             string
}

// records yields the objects of a scope, in no order, and holds the lock meanwhile.
func (l *Ledger) records(scope Scope) iter.Seq2[Key, Record] {
	return func(yield func(Key, Record) bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		for namespace, a := range l.accounts {
			if (namespace != "") != scope.Namespaced || cmp.Or(scope.Namespace, namespace) != namespace {
				continue
			}
			for name, h := range a.histories {
				var key Key
				key.Namespace = namespace
				key.Name = name
				if !scope.Revisions {
					if !yield(key, h.bundle) {
						return
					}
					continue
				}
				for number, revision := range h.revisions {
					key.Revision = number
					if !yield(key, revision) {
						return
					}
				}
			}
		}
	}
}

// Measure returns the decoded size of a scope.
func (l *Ledger) Measure(scope Scope) (bytes int64) {
	for _, record := range l.records(scope) {
		bytes += record.Decoded
	}
	return bytes
}

// Layout has the decoded sizes of a scope's objects, in the order in which etcd lists them.
type Layout []placed

// placed has an object's key in etcd, from the end of the scope's own key on.
type placed struct {
	key   string
	bytes int64
}

// Layout returns the layout of a scope.
func (l *Ledger) Layout(scope Scope) (layout Layout) {
	for key, record := range l.records(scope) {
		name := key.Name
		if scope.Revisions {
			name += "-" + strconv.FormatInt(key.Revision, 10)
		}
		if scope.Namespace == "" {
			name = path.Join(key.Namespace, name)
		}
		if record.Decoded > 0 {
			layout = append(layout, placed{name, record.Decoded})
		}
	}
	slices.SortFunc(layout, func(a, b placed) int { return strings.Compare(a.key, b.key) })
	return layout
}

// Fit returns how many objects, from a key on, fit into a page of so many bytes. That is one at least.
func (l Layout) Fit(from string, page int64) (objects int64) {
	first, _ := slices.BinarySearchFunc(l, from, func(p placed, key string) int { return strings.Compare(p.key, key) })
	for _, next := range l[first:] {
		page -= next.bytes
		if page < 0 {
			break
		}
		objects++
	}
	return max(objects, 1)
}
