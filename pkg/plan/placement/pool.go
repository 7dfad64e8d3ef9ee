package placement

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A snapshot of the fleet remembers at most maxPools pools, of placements that take at most maxPoolKey bytes.
const (
	maxPools   = 256
	maxPoolKey = 16 << 10
)

// pool sorts the members that a placement selects by whether a Bundle could newly be
// placed on them. Bundles with like placements share one, so that a decision does not
// have to go through the whole fleet. Each list is sorted by name.
type pool struct {
	selector Selector
	// unknown are the names in the placement that no member has.
	unknown                          []string
	notAdmitted, tainted, candidates []*Member
	// dark are the candidates that are not Ready.
	dark []*Member
	// reachable is true if any candidate is available.
	reachable bool
}

// pool returns the pool of a request, from the cache if it is there.
func (f *Fleet) pool(r *Request) (*pool, error) {
	if len(r.Placement.Clusters) > 0 {
		// Looking the names up is no more work than finding them in the cache would be.
		return f.newPool(r)
	}
	key, err := json.Marshal(struct {
		Selector        v1alpha1.MemberSelector
		Tolerations     []v1alpha1.Toleration
		Namespaced      bool
		NamespaceLabels map[string]string
	}{r.Placement.MemberSelector, r.Placement.Tolerations, r.Owner.Namespaced(), r.NamespaceLabels})
	if err != nil {
		return nil, err
	}
	if len(key) > maxPoolKey {
		return f.newPool(r)
	}
	if known, ok := f.pools.Get(string(key)); ok {
		return known.(*pool), nil
	}
	p, err := f.newPool(r)
	if err == nil {
		f.pools.Add(string(key), p)
	}
	return p, err
}

func (f *Fleet) newPool(r *Request) (*pool, error) {
	selector, err := NewSelector(r.Placement.MemberSelector)
	if err != nil {
		return nil, err
	}
	selected, unknown := selector.choose(f)
	p := &pool{selector: selector, unknown: unknown}
	for _, m := range selected {
		newcomer := candidacy{Choice: Choice{Member: m}, selected: true}
		r.qualify(&newcomer)
		// A taint is there to keep selectors away, so nobody is advised to admit a tenant that it would repel.
		isRepelled := newcomer.taint != nil && !slices.Contains(r.Placement.Clusters, m.Name)
		switch {
		case !newcomer.Admitted && !isRepelled:
			p.notAdmitted = append(p.notAdmitted, m)
		case !newcomer.Candidate:
			p.tainted = append(p.tainted, m)
		default:
			p.candidates = append(p.candidates, m)
			p.reachable = p.reachable || m.Available()
			if !m.Ready {
				p.dark = append(p.dark, m)
			}
		}
	}
	return p, nil
}

// shortlist returns, sorted by name, the candidates that can make a difference to a placement by count.
func (r *Request) shortlist(fleet *Fleet, pool *pool) []*Member {
	var list []*Member
	if r.Placement.FailoverAfter != nil {
		// These are needed because status says which of them have been unreachable for too long.
		list = pool.dark
	}
	incumbents := r.gather(fleet, pool, nil)
	r.failOver(fleet, pool, incumbents)
	count := int(*r.Placement.Count)
	staying := 0
	mayGiveWay := false
	for i := range incumbents {
		s := &incumbents[i]
		if s.pickable() && s.tier() < tierNew {
			staying++
			mayGiveWay = mayGiveWay || s.Group > 0 && r.mayFailBack()
		}
	}
	if staying >= count && !mayGiveWay {
		return list
	}
	if len(r.Placement.SpreadBy)+len(r.Placement.Preferences) > 0 {
		return pool.candidates
	}
	best := r.best(pool.candidates, count)
	if len(best) < count {
		return pool.candidates
	}
	list = slices.Concat(list, best)
	for _, m := range pool.candidates {
		if r.holds(m) {
			list = append(list, m)
		}
	}
	slices.SortFunc(list, byName)
	return slices.Compact(list)
}

// best returns the reachable members that the lottery ranks first, or all if there are no more than count.
func (r *Request) best(members []*Member, count int) []*Member {
	type ticket struct {
		score  uint64
		member *Member
	}
	lottery := newLottery(r.Owner.String())
	best := make([]ticket, 0, min(2*count, len(members)))
	cutoff := ^uint64(0)
	trim := func() {
		slices.SortFunc(best, func(a, b ticket) int {
			if a.score != b.score {
				return cmp.Compare(a.score, b.score)
			}
			return byName(a.member, b.member)
		})
		if len(best) > count {
			cutoff = best[count].score
			best = best[:count]
		}
	}
	for _, m := range members {
		score := lottery.score(m.Name)
		if score > cutoff || !m.Available() {
			continue
		}
		best = append(best, ticket{score, m})
		if len(best) == 2*count {
			trim()
		}
	}
	trim()
	winners := make([]*Member, len(best))
	for i := range best {
		winners[i] = best[i].member
	}
	return winners
}
