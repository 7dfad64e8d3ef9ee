package template

import (
	"crypto/sha256"
	"maps"
	"sync"
	"weak"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// variants remembers rendered objects by the digest of their inputs, for as
// long as somebody else holds them. So it needs no size limit, however often
// labels and shares change.
type variants struct {
	mu      sync.Mutex
	entries map[[sha256.Size]byte]variant
	sweepAt int
}

// variant is the outcome of building an object. A failure is remembered too, or every member would repeat the work.
type variant struct {
	object weak.Pointer[manifest.Object]
	err    error
	// work is what the build took or, if it was cut short, the least that it takes.
	work int
}

func (v *variants) get(key [sha256.Size]byte) variant {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.entries[key]
}

// put stores the outcome of a build, and returns the object to use. If another goroutine has stored an object
// for the key meanwhile, it returns that one.
func (v *variants) put(key [sha256.Size]byte, object *manifest.Object, work int, err error) *manifest.Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	if first := v.entries[key].object.Value(); first != nil {
		return first
	}
	if v.entries == nil {
		v.entries = map[[sha256.Size]byte]variant{}
	}
	if len(v.entries) >= v.sweepAt {
		maps.DeleteFunc(v.entries, func(_ [sha256.Size]byte, entry variant) bool { return entry.object.Value() == nil })
		v.sweepAt = 2*len(v.entries) + 8
	}
	v.entries[key] = variant{object: weak.Make(object), err: err, work: work}
	return object
}
