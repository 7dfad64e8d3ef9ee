package placement

import (
	"cmp"
	"slices"
)

// The order in which candidates are picked to meet count.
const (
	tierPlaced = iota
	tierPlacedUnreachable
	tierHeld
	tierReturning
	tierNew
	// A member in maintenance keeps its place only if no other can take it.
	tierMaintenance
	tierNewUnreachable
	tiers
)

func (s *candidacy) tier() int {
	reachable := s.Member.Available()
	switch {
	case s.Member.Maintenance && s.incumbent():
		return tierMaintenance
	case s.was == placed && reachable:
		return tierPlaced
	case s.was == placed:
		return tierPlacedUnreachable
	case s.was == held || s.was == gated:
		return tierHeld
	case s.was == draining || s.was == failedOver:
		return tierReturning
	case reachable:
		return tierNew
	}
	return tierNewUnreachable
}

// contender is a candidate that may be picked.
type contender struct {
	*candidacy
	// class comes before all else in the order of contenders, the lowest first.
	class int
	score uint64
	// round is how many members with the same label value come before this one.
	round int
}

// pick places the candidates, and returns by how many they fall short of count.
func (r *Request) pick(members []candidacy) (missing int) {
	if r.Placement.Count == nil {
		for i := range members {
			s := &members[i]
			if s.pickable() {
				s.Placement = placed
			}
		}
		return 0
	}
	picked := make([]contender, 0, len(members))
	free := int(*r.Placement.Count)
	for n := 0; n < tiers && free > 0; n++ {
		// The tier shares its array with picked and follows it directly, so that its winners need no copying.
		tier := picked[len(picked):]
		for i := range members {
			s := &members[i]
			if s.pickable() && s.tier() == n {
				tier = append(tier, contender{candidacy: s, class: s.Group})
			}
		}
		if len(tier) > free {
			r.rank(tier, picked)
		}
		tier = tier[:min(free, len(tier))]
		for _, c := range tier {
			c.Placement = placed
		}
		picked = picked[:len(picked)+len(tier)]
		free -= len(tier)
	}
	return free
}

// rank orders contenders by class. Within a class it spreads them, beside the picked ones and the earlier classes.
func (r *Request) rank(contenders, picked []contender) {
	lottery := newLottery(r.Owner.String())
	for i := range contenders {
		contenders[i].score = lottery.score(contenders[i].Member.Name)
	}
	if len(r.Placement.Preferences) > 0 {
		slices.SortFunc(contenders, func(a, b contender) int { return cmp.Compare(a.class, b.class) })
	}
	for len(contenders) > 0 {
		size := 1
		for size < len(contenders) && contenders[size].class == contenders[0].class {
			size++
		}
		class := contenders[:size]
		spread(class, picked, r.Placement.SpreadBy)
		contenders = contenders[size:]
		if len(contenders) > 0 {
			picked = slices.Concat(picked, class)
		}
	}
}

// spread orders contenders so that every prefix, together with those already
// picked, is as even as can be over the values of the first key, and within
// each value over those of the next. Scores break ties.
func spread(contenders, picked []contender, keys []string) {
	if len(keys) > 0 && len(contenders) > 1 {
		taken := groupBy(picked, keys[0])
		next := 0
		for value, group := range groupBy(contenders, keys[0]) {
			spread(group, taken[value], keys[1:])
			for i, c := range group {
				c.round = len(taken[value]) + i
				contenders[next] = c
				next++
			}
		}
	}
	slices.SortFunc(contenders, func(a, b contender) int {
		switch {
		case a.round != b.round:
			return cmp.Compare(a.round, b.round)
		case a.score != b.score:
			return cmp.Compare(a.score, b.score)
		}
		return cmp.Compare(a.Member.Name, b.Member.Name)
	})
}

func groupBy(contenders []contender, key string) map[string][]contender {
	groups := map[string][]contender{}
	for _, c := range contenders {
		value := c.Member.Labels[key]
		groups[value] = append(groups[value], c)
	}
	return groups
}

// lottery ranks members by rendezvous hashing: each subject has an order of its
// own, in which two members keep their places whoever else comes or goes.
// Changing the hash would move the remainders of divided workloads.
type lottery uint64

func newLottery(subject string) lottery {
	const fnvOffset = 14695981039346656037
	return lottery(lottery(fnvOffset).score(subject))
}

// score is FNV-1a, finished as in SplitMix64 because names often differ only in their last byte.
func (l lottery) score(name string) uint64 {
	h := uint64(l)
	for i := range len(name) {
		h = (h ^ uint64(name[i])) * 1099511628211
	}
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}
