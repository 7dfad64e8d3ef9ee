package apiserver

import (
	"bytes"
	"hash/maphash"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// sharedFrom is the size from which a manifest is worth looking up.
	sharedFrom = 4 << 10
	// sharedBytes is how much of the manifests last read is remembered, twice over at most.
	sharedBytes = 12 << 20
)

// sharing lets the stored versions of a Bundle, and its revisions, share the bytes of
// their manifests. The watch cache keeps at least the last hundred versions, and each
// status write makes one, so a Bundle of 4 MB would otherwise come to hold 400 MB.
// Nothing writes to a manifest's bytes in place.
type sharing struct {
	runtime.Codec
	seed maphash.Seed

	mu            sync.Mutex
	recent, older map[uint64][]byte
	size          int
}

func newSharing(codec runtime.Codec) *sharing {
	return &sharing{Codec: codec, seed: maphash.MakeSeed(), recent: map[uint64][]byte{}}
}

func (s *sharing) Decode(
	data []byte, defaults *schema.GroupVersionKind, into runtime.Object,
) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := s.Codec.Decode(data, defaults, into)
	content, _ := contentOf(object)
	if content != nil && err == nil {
		for i := range content.Resources {
			if raw := &content.Resources[i].Raw; len(*raw) >= sharedFrom {
				*raw = s.share(*raw)
			}
		}
		for i := range content.Charts {
			if archive := &content.Charts[i].Archive; len(*archive) >= sharedFrom {
				*archive = s.share(*archive)
			}
		}
	}
	return object, kind, err
}

// share returns an earlier copy of the manifest, if there is one.
func (s *sharing) share(raw []byte) []byte {
	key := maphash.Bytes(s.seed, raw)
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.recent[key]; bytes.Equal(known, raw) {
		return known
	}
	if known := s.older[key]; bytes.Equal(known, raw) {
		raw = known
	}
	s.size += len(raw)
	if s.size > sharedBytes {
		s.older = s.recent
		s.recent = map[uint64][]byte{}
		s.size = len(raw)
	}
	s.recent[key] = slices.Clip(raw)
	return s.recent[key]
}
