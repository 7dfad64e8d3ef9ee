package template

import (
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Store holds the templates that assignments name. A template is added before the first such assignment is sent,
// and dropped after the last has been replaced. The zero value is an empty store.
type Store struct {
	mu sync.RWMutex
	// A Bundle may have a template for each of its members.
	byOwner map[manifest.Owner]map[Digest]*Template
}

// Add makes some templates of a Bundle available. Each replaces any that has its digest.
func (s *Store) Add(owner manifest.Owner, templates ...*Template) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byOwner == nil {
		s.byOwner = map[manifest.Owner]map[Digest]*Template{}
	}
	for _, t := range templates {
		if s.byOwner[owner] == nil {
			s.byOwner[owner] = map[Digest]*Template{}
		}
		s.byOwner[owner][t.digest] = t
	}
}

// Retain drops all templates of a Bundle but these.
func (s *Store) Retain(owner manifest.Owner, templates ...*Template) {
	kept := sets.New(templates...)
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.byOwner[owner], func(_ Digest, held *Template) bool { return !kept.Has(held) })
	if len(s.byOwner[owner]) == 0 {
		delete(s.byOwner, owner)
	}
}

// Find returns the template of a Bundle that has a digest, or nil.
func (s *Store) Find(owner manifest.Owner, digest Digest) *Template {
	if digest.IsZero() {
		return nil
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byOwner[owner][digest]
}
