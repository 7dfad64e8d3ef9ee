package entrance

import (
	"context"
	"slices"
	"sync"
)

// maxTunnels bounds the tunnels of one member on one replica. Two agents that are being replaced have four.
const maxTunnels = 8

// slots bounds the connections of each member. The zero value is ready, and safe for concurrent use.
type slots struct {
	mu sync.Mutex
	// byMember has the oldest first.
	byMember map[string][]*slot
}

// slot is the place of one connection.
type slot struct {
	member string
	// evict ends the connection.
	evict context.CancelFunc
	// accepted is set once the connection has passed the identity check.
	accepted bool
}

// take returns a slot, or nil if accepted tunnels have them all. If need be it evicts the oldest caller that has not
// passed the identity check, so that callers which never answer it cannot keep the member's own agent out.
func (s *slots) take(member string, evict context.CancelFunc) *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := s.byMember[member]
	if len(taken) == maxTunnels {
		i := slices.IndexFunc(taken, func(other *slot) bool { return !other.accepted })
		if i < 0 {
			return nil
		}
		taken[i].evict()
		taken = slices.Delete(taken, i, i+1)
	}
	if s.byMember == nil {
		s.byMember = map[string][]*slot{}
	}
	mine := &slot{member: member, evict: evict}
	s.byMember[member] = append(taken, mine)
	return mine
}

// accept keeps a slot from being evicted.
func (s *slots) accept(mine *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	mine.accepted = true
}

// release frees a slot, unless it was evicted.
func (s *slots) release(mine *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	left := slices.DeleteFunc(s.byMember[mine.member], func(other *slot) bool { return other == mine })
	s.byMember[mine.member] = left
	if len(left) == 0 {
		delete(s.byMember, mine.member)
	}
}
