package placement

import (
	"math"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file divides a workload starting from the shares that members have. It adds what the total lacks to the first
// group that can take it, and takes what is too much from the last. moves.go has what may happen after that.

// seat is one member's part in a division.
type seat struct {
	*Taker
	claim
	index int
	// was is the detail of the member's present share, or an empty one.
	was   *v1alpha1.ShareDetail
	share int32
	// floor and ceiling bound the share during one step.
	floor, ceiling int32
	// counted is true once the member has been asked for its room. count is nil if it has not told.
	counted bool
	count   *room.Count
}

// group is the seats of the members that are equally wanted.
type group []*seat

func (g group) total() (sum int64) {
	for _, s := range g {
		sum += int64(s.share)
	}
	return sum
}

// divider is the state of one division.
type divider struct {
	*Sharing
	result     *Division
	byCapacity bool
	seats      group
	// groups has the seats by preference, the most wanted first.
	groups []group
	// incomplete is true if some answer is yet to come.
	incomplete bool
	// transferred is true once replicas have gone from one member to another.
	transferred bool
}

var noDetail v1alpha1.ShareDetail

func newDivider(s *Sharing, claims []claim, result *Division) *divider {
	d := &divider{
		Sharing: s, result: result, byCapacity: s.Workload.Rule.Strategy == v1alpha1.ReplicasCapacity,
		seats: make(group, len(claims)), groups: make([]group, len(s.Placement.Preferences)+1),
	}
	// One allocation for all members is much less work for the collector than one for each.
	seats := make([]seat, len(claims))
	for i := range seats {
		seat := &seats[i]
		seat.Taker = &s.Takers[i]
		seat.claim = claims[i]
		seat.index = i
		seat.was = &noDetail
		if seat.weight == 0 {
			seat.most = seat.least
		}
		if previous := seat.Previous; previous != nil {
			seat.share = min(max(previous.Replicas, 0), seat.most)
		}
		if seat.Previous != nil && seat.Previous.Detail != nil {
			seat.was = seat.Previous.Detail
		}
		d.seats[i] = seat
		d.groups[seat.Group] = append(d.groups[seat.Group], seat)
	}
	return d
}

// divide returns the shares, in the order of the takers.
func (d *divider) divide() []int32 {
	changed := d.meetTotal()
	settled := d.shares()
	d.move(changed)
	shares := d.shares()
	for i, s := range d.seats {
		if shares[i] != settled[i] {
			d.result.Moved = append(d.result.Moved, i)
		}
		if s.count != nil {
			d.detailOf(s).Room = &s.count.Room
		}
	}
	return shares
}

func (d *divider) shares() []int32 {
	shares := make([]int32, len(d.seats))
	for i, s := range d.seats {
		shares[i] = s.share
	}
	return shares
}

// detailOf returns where to note what is found out about a member.
func (d *divider) detailOf(s *seat) *v1alpha1.ShareDetail {
	share := &d.result.Shares[s.index]
	if share.Detail == nil {
		share.Detail = &v1alpha1.ShareDetail{}
	}
	return share.Detail
}

// meetTotal makes the shares sum to the total, as far as members can take it, and reports whether it changed any.
func (d *divider) meetTotal() bool {
	held := d.seats.total()
	excess := held - int64(d.Workload.Replicas)
	if excess < 0 {
		lacking := d.add(int32(-excess), func(s *seat) int32 { return d.ceilingOf(s, Needed) })
		d.add(lacking, d.lastResort)
		return d.seats.total() != held
	}
	if excess == 0 {
		return false
	}
	if Moves(d.Placement, d.Workload.Rule) {
		// Others have taken over from a member that returns. It gets its replicas back only by failing back.
		excess = d.remove(excess, func(s *seat) int32 {
			if s.Returns {
				return 0
			}
			return s.share
		})
	}
	excess = d.remove(excess, func(s *seat) int32 { return s.least })
	d.remove(excess, func(*seat) int32 { return 0 })
	return true
}

// roomOf returns how many pods fit in a member, or 0 if that is not known.
func (d *divider) roomOf(s *seat, need Need) int32 {
	if !s.counted {
		s.count, s.counted = d.Survey.Room(s.Member, need)
		d.incomplete = d.incomplete || !s.counted
	}
	if s.count == nil {
		return 0
	}
	return s.count.Room
}

// countsRoom reports whether a member's share is bounded by its room.
func (d *divider) countsRoom(s *seat) bool {
	return d.byCapacity || s.was.Rescheduled && d.Workload.Rule.RescheduleAfter != nil
}

// boundOf returns the most that a member may have, whatever its room.
func (d *divider) boundOf(s *seat) int32 {
	if d.Evening == Rebalance || d.Workload.Rule.RescheduleAfter == nil {
		return s.most
	}
	return min(s.most, ptr.Deref(s.was.Limit, math.MaxInt32))
}

// ceilingOf returns the most that a member can have now. That may be less than it has.
func (d *divider) ceilingOf(s *seat, need Need) int32 {
	switch {
	case !s.Member.Available():
		return s.share
	case d.countsRoom(s):
		return min(d.boundOf(s), d.roomOf(s, need))
	}
	return d.boundOf(s)
}

// lastResort is the ceiling for replicas that fit nowhere else, and so lose nothing by being tried.
func (d *divider) lastResort(s *seat) int32 {
	switch {
	case !d.byCapacity:
		return s.most
	case s.Member.Available():
		return d.roomOf(s, Needed)
	}
	return s.share
}

// add hands out some replicas, first for the members' minima and then group by group. It returns how many are left.
// It asks for the ceilings of a group only if it comes to that group.
func (d *divider) add(replicas int32, ceiling func(*seat) int32) (left int32) {
	var belowMinimum group
	for _, s := range d.seats {
		if replicas > 0 && s.share < s.least {
			s.ceiling = min(s.least, ceiling(s))
			belowMinimum = append(belowMinimum, s)
		}
	}
	replicas = raise(belowMinimum, replicas, func(*seat) int32 { return 1 })
	for _, g := range d.groups {
		if replicas == 0 {
			break
		}
		for _, s := range g {
			s.ceiling = ceiling(s)
		}
		replicas = d.fill(g, replicas)
	}
	return replicas
}

// fill hands out some replicas within one group, up to its ceilings. It returns how many are left.
func (d *divider) fill(g group, replicas int32) (left int32) {
	if !d.byCapacity {
		return raise(g, replicas, func(s *seat) int32 { return s.weight })
	}
	claims := make([]claim, len(g))
	for i, s := range g {
		free := max(s.ceiling-s.share, 0)
		claims[i] = claim{weight: free, most: free, score: s.score}
	}
	for i, added := range apportion(replicas, claims) {
		g[i].share += added
		replicas -= added
	}
	return replicas
}

// raise gives some replicas to the seats that are furthest below their weight, up to their ceilings.
// It returns how many are left.
func raise(g group, replicas int32, weight func(*seat) int32) (left int32) {
	claims := make([]claim, len(g))
	for i, s := range g {
		claims[i] = claim{weight: weight(s), least: s.share, most: max(s.share, s.ceiling), score: s.score}
	}
	total := int32(g.total()) + replicas
	shares := apportion(total, claims)
	for i, share := range shares {
		g[i].share = share
	}
	return remainder(total, shares)
}

// remove takes some replicas away, from the last group first, and leaves each member its floor. Within a group it
// takes from the members that are furthest above their weight. It returns how many it could not take.
func (d *divider) remove(replicas int64, floor func(*seat) int32) (left int64) {
	for _, g := range slices.Backward(d.groups) {
		if replicas == 0 {
			break
		}
		claims := make([]claim, len(g))
		var least int64
		for i, s := range g {
			claims[i] = claim{weight: max(s.weight, 1), least: min(floor(s), s.share), most: s.share, score: s.score}
			least += int64(claims[i].least)
		}
		held := g.total()
		staying := min(max(held-replicas, least), math.MaxInt32)
		if staying == held {
			continue
		}
		for i, share := range apportion(int32(staying), claims) {
			g[i].share = share
		}
		replicas -= held - staying
	}
	return replicas
}
