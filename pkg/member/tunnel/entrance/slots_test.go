package entrance

import (
	"slices"
	"testing"
)

func TestCallersThatHaveNotPassedTheCheckGiveWay(t *testing.T) {
	var s slots
	var evicted []int
	var taken []*slot
	for i := range maxTunnels {
		taken = append(taken, s.take("edge", func() { evicted = append(evicted, i) }))
	}
	s.accept(taken[0])
	newest := s.take("edge", func() { t.Error("an accepted tunnel was evicted") })
	if newest == nil || !slices.Equal(evicted, []int{1}) {
		t.Fatalf("got the slot %v, and %v were evicted", newest, evicted)
	}

	s.release(taken[1])
	for _, other := range append(taken[2:], newest) {
		s.accept(other)
	}
	if s.take("edge", func() {}) != nil {
		t.Errorf("a member has more than %d tunnels", maxTunnels)
	}
	if s.take("other", func() {}) == nil {
		t.Error("one member's tunnels keep another out")
	}
	s.release(newest)
	if s.take("edge", func() {}) == nil {
		t.Error("a slot that was released is not free")
	}
}
