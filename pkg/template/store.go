package template

import (
	"slices"
	"sync"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Store holds the templates that assignments name. A template is added before the first such assignment is sent,
// and dropped after the last has been replaced. The zero value is an empty store.
type Store struct {
	mu sync.RWMutex
	// A Bundle has few revisions in use, so a list of them is enough.
	byOwner map[manifest.Owner][]*Template
}

// Add makes some templates of a Bundle available. Each replaces any that has its digest.
func (s *Store) Add(owner manifest.Owner, templates ...*Template) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byOwner == nil {
		s.byOwner = map[manifest.Owner][]*Template{}
	}
	for _, t := range templates {
		others := slices.DeleteFunc(s.byOwner[owner], func(held *Template) bool { return held.digest == t.digest })
		s.byOwner[owner] = append(others, t)
	}
}

// Retain drops all templates of a Bundle but these.
func (s *Store) Retain(owner manifest.Owner, templates ...*Template) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := slices.DeleteFunc(s.byOwner[owner], func(held *Template) bool { return !slices.Contains(templates, held) })
	if len(kept) == 0 {
		delete(s.byOwner, owner)
		return
	}
	s.byOwner[owner] = kept
}

// Find returns the template of a Bundle that has a digest, or nil.
func (s *Store) Find(owner manifest.Owner, digest Digest) *Template {
	if digest.IsZero() {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, t := range s.byOwner[owner] {
		if t.digest == digest {
			return t
		}
	}
	return nil
}
