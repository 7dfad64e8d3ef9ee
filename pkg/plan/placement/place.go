package placement

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	placed     = v1alpha1.PlacementPlaced
	failedOver = v1alpha1.PlacementFailedOver
	draining   = v1alpha1.PlacementDraining
	held       = v1alpha1.PlacementHeld
	gated      = v1alpha1.PlacementGated
	withdrawn  = v1alpha1.PlacementWithdrawn
)

// Request is all that Place knows of a Bundle.
type Request struct {
	Owner           manifest.Owner
	NamespaceLabels map[string]string
	Placement       *v1alpha1.Placement
	// Previous is the last decision, sorted by name, with up-to-date states.
	// Every member that may hold the Bundle's objects needs an entry.
	Previous []v1alpha1.ClusterStatus
	// Holding reports whether a member is in the inventory, so that there is something to withdraw.
	Holding     func(name string) bool
	Withdrawals *v1alpha1.WithdrawalStatus
	Now         time.Time
	// WatchingSince is when the hub started, or regained contact with most members. The time that a member has
	// been unreachable is counted from then at the earliest.
	WatchingSince time.Time
	// MinFailover is the shortest failoverAfter that is honoured. A shorter one is raised to it.
	MinFailover time.Duration
	// Divided is true if the members share replicas, and Unfit if some of those fit nowhere.
	Divided, Unfit bool
	// MayBeAhead reports whether a member may have got the Bundle's objects after the backup that the Bundle
	// is restored from. Such a member is withdrawn from only with an approval. It may be nil.
	MayBeAhead func(name string) bool
	// Failbacks are those of the last decision.
	Failbacks []v1alpha1.MemberFailback
	// Rebalance gives places back to members of earlier groups with no wait.
	Rebalance bool
	// Fits reports whether a member can take another's place, and whether that can be told now. It may be nil.
	Fits func(challenger, holder *Member) (fits, known bool)

	groups Groups
}

func (r *Request) mayBeAhead(m *Member) bool { return r.MayBeAhead != nil && r.MayBeAhead(m.Name) }

// Choice is what placement makes of one member.
type Choice struct {
	Member             *Member
	Placement          v1alpha1.PlacementState
	ServiceAccountName string
	// Admitted is false once the member's tenants no longer admit the Bundle.
	Admitted bool
	// GivesWay is true if the member loses its place to one of an earlier group.
	GivesWay bool
	// Candidate is true if the member could have the Bundle, were it not for count and failover.
	Candidate bool
	// Group is the index of the member's preference, or the number of preferences if it has none.
	Group int
}

// Decision says who has the Bundle, and why others do not.
type Decision struct {
	// Choices are sorted by name.
	Choices  []Choice
	Excluded []v1alpha1.Exclusion
	// Missing is by how many members the placement falls short of count.
	Missing     int
	Withdrawals *v1alpha1.WithdrawalStatus
	// Failbacks are the members that wait for the place of one in a later group, sorted by name.
	Failbacks []v1alpha1.MemberFailback
	// Recheck is when to decide again even if nothing changes. Zero is never.
	Recheck time.Time
}

// candidacy is a member on its way through one decision.
type candidacy struct {
	Choice
	// was is the member's placement in the last decision, or "" if it had none.
	was      v1alpha1.PlacementState
	wasReady bool
	// sharesWait is true if the member's new shares waited at its gate.
	sharesWait bool
	selected   bool
	// taint is the strongest of the member's taints that the Bundle does not tolerate.
	taint *v1alpha1.Taint
	// overdue is true if the member has been unreachable for so long that others are to stand in.
	overdue bool
}

// incumbent reports whether the member had the Bundle in the last decision, and was not being withdrawn from.
func (s *candidacy) incumbent() bool { return s.was != "" && s.was != withdrawn }

// pickable reports whether the member may be given a place now.
func (s *candidacy) pickable() bool { return s.Candidate && !s.overdue }

// drainsFirst reports whether a member that loses its place keeps its objects until its replacements are Ready.
func (s *candidacy) drainsFirst() bool {
	if s.was == draining || s.GivesWay {
		return true
	}
	displaced := s.evicted() || s.was == failedOver || s.Member.Maintenance
	return s.selected && s.Admitted && displaced
}

// Place decides which members have a Bundle. It changes none of its input.
func Place(fleet *Fleet, r Request) (Decision, error) {
	pool, err := fleet.pool(&r)
	if err != nil {
		return Decision{}, fmt.Errorf("placement: %w", err)
	}
	r.groups, err = NewGroups(r.Placement.Preferences)
	if err != nil {
		return Decision{}, fmt.Errorf("placement: %w", err)
	}
	if r.Placement.Count == nil {
		return r.place(fleet, pool, pool.candidates)
	}
	return r.place(fleet, pool, r.shortlist(fleet, pool))
}

// place decides among the members of the last decision and some of the pool's candidates, sorted by name.
func (r *Request) place(fleet *Fleet, pool *pool, candidates []*Member) (d Decision, err error) {
	members := r.gather(fleet, pool, candidates)
	d.Recheck = r.failOver(fleet, pool, members)
	d.Missing = r.pick(members)
	failbacks, nextFailback := r.failBack(members)
	d.Failbacks = failbacks
	d.Excluded = r.explain(pool, members)
	leaving, recheck := r.retire(members, d.Missing)
	d.Recheck = earlier(d.Recheck, earlier(nextFailback, recheck))
	d.Withdrawals, err = r.withdraw(members, leaving)
	if err != nil {
		return Decision{}, err
	}
	d.Choices = make([]Choice, 0, len(members))
	for i := range members {
		if members[i].Placement == placed || members[i].Placement == failedOver {
			members[i].GivesWay = false
		}
		if members[i].Placement != "" {
			d.Choices = append(d.Choices, members[i].Choice)
		}
	}
	return d, nil
}

// gather merges some candidates with the members of the last decision. Both lists are sorted by name.
func (r *Request) gather(fleet *Fleet, pool *pool, candidates []*Member) []candidacy {
	members := make([]candidacy, 0, min(len(candidates)+len(r.Previous), len(fleet.sorted)))
	previous := r.Previous
	for len(candidates) > 0 || len(previous) > 0 {
		var s candidacy
		candidateIsNext := len(candidates) > 0 && (len(previous) == 0 || candidates[0].Name <= previous[0].Name)
		if candidateIsNext {
			s.Member = candidates[0]
			s.selected = true
			candidates = candidates[1:]
		} else {
			s.Member = fleet.Member(previous[0].Name)
			if s.Member == nil {
				previous = previous[1:]
				continue
			}
			s.selected = pool.selector.selects(s.Member)
		}
		if len(previous) > 0 && previous[0].Name == s.Member.Name {
			s.was = cmp.Or(previous[0].Placement, placed)
			s.wasReady = previous[0].State == v1alpha1.StateReady
			s.ServiceAccountName = previous[0].ServiceAccountName
			s.GivesWay = previous[0].GivesWay
			s.sharesWait = previous[0].Gate != nil && previous[0].Gate.Changes.Scaling
			previous = previous[1:]
		} else if r.holds(s.Member) {
			s.was = placed
		}
		r.qualify(&s)
		s.Group = r.groups.Of(s.Member)
		members = append(members, s)
	}
	return members
}

func (r *Request) holds(m *Member) bool { return r.Holding != nil && r.Holding(m.Name) }

// qualify works out whether tenancy and taints let a member have the Bundle.
func (r *Request) qualify(s *candidacy) {
	if !r.Owner.Namespaced() {
		s.Admitted = true
	} else if serviceAccount, ok := s.Member.Admits(r.NamespaceLabels); ok {
		s.Admitted = true
		s.ServiceAccountName = serviceAccount
	}
	s.taint = repelledBy(s.Member, r.Placement.Tolerations)
	taintsAllow := s.taint == nil || (s.incumbent() && !s.evicted())
	s.Candidate = s.selected && s.Admitted && taintsAllow
}

func (s *candidacy) evicted() bool {
	return s.taint != nil && s.taint.Effect == v1alpha1.TaintEffectNoExecute
}

// failOver marks the candidates that have been unreachable for too long, and returns when the next one will have been.
func (r *Request) failOver(fleet *Fleet, pool *pool, members []candidacy) (recheck time.Time) {
	if r.Placement.FailoverAfter == nil {
		return recheck
	}
	failoverAfter := max(r.Placement.FailoverAfter.Duration, r.MinFailover)
	canStandIn := func(s candidacy) bool { return s.Candidate && s.Member.Available() }
	possible := !fleet.MostlyDark() && (pool.reachable || slices.ContainsFunc(members, canStandIn))
	for i := range members {
		s := &members[i]
		if !s.Candidate || s.Member.Ready {
			continue
		}
		chosen := s.was == placed || r.Placement.Count == nil
		if s.was == failedOver {
			s.overdue = true
			chosen = true
		} else if possible && !s.Member.Paused {
			due := later(s.Member.darkSince, r.WatchingSince).Add(failoverAfter)
			s.overdue = !r.Now.Before(due)
			if !s.overdue {
				recheck = earlier(recheck, due)
			}
		}
		if s.overdue && chosen {
			s.Placement = failedOver
		}
	}
	return recheck
}

// retire settles the members that hold the Bundle and are not placed. It returns
// those that are to be withdrawn, if maxWithdrawals allows it.
func (r *Request) retire(members []candidacy, missing int) (leaving []*candidacy, recheck time.Time) {
	var drains []*candidacy
	for i := range members {
		s := &members[i]
		switch {
		case s.Placement != "" || s.was == "" || !r.holds(s.Member):
			// The member is settled already, or has nothing to withdraw.
		case s.Member.Leaving || s.was == withdrawn || s.was == gated:
			// A withdrawal that waits at a gate has been counted already.
			s.Placement = withdrawn
		case s.was == held:
			leaving = append(leaving, s)
		case s.drainsFirst():
			s.Placement = draining
			drains = append(drains, s)
		default:
			leaving = append(leaving, s)
		}
	}
	if len(drains) == 0 {
		return leaving, recheck
	}
	// When the placed members change, so do the shares, and what was Ready says nothing about the new ones.
	if slices.ContainsFunc(members, changesShares) {
		return leaving, r.Now.Add(time.Second)
	}
	if missing > 0 || r.Unfit || !r.replacementsReady(members) {
		return leaving, recheck
	}
	sharesWait := slices.ContainsFunc(members, func(s candidacy) bool { return s.Placement == placed && s.sharesWait })
	for _, s := range drains {
		switch {
		case s.Member.Maintenance:
			// The member's owner has asked for this, and may well drain the next one a minute later.
			s.Placement = withdrawn
		case s.GivesWay && sharesWait:
			// Some of its replicas have yet to be let into another member.
		case s.GivesWay && !r.mayBeAhead(s.Member):
			// Another member runs in its place, so this cannot empty the fleet.
			s.Placement = withdrawn
		default:
			leaving = append(leaving, s)
		}
	}
	return leaving, recheck
}

// changesShares reports whether a member gains or loses its place, or begins to drain, in this decision.
func changesShares(s candidacy) bool {
	placeChanged := (s.Placement == placed) != (s.was == placed)
	beginsToDrain := s.Placement == draining && s.was != draining
	return placeChanged || beginsToDrain
}

// replacementsReady reports whether the placed members are Ready, so that a drained one can go. It waits for an
// unavailable member only if members stand in for each other, which they do not when each has a whole copy.
func (r *Request) replacementsReady(members []candidacy) bool {
	substitutes := r.Divided || r.Placement.Count != nil
	some := false
	for i := range members {
		s := &members[i]
		if s.Placement == placed && (substitutes || s.Member.Available()) {
			if !s.wasReady || !s.Member.Ready {
				return false
			}
			some = true
		}
	}
	return some
}

// earlier returns the earlier of two times. It treats the zero time as never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
