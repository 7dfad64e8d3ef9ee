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
	// WatchingSince is when the hub started or a blackout ended. No member counts as dark since before then.
	WatchingSince time.Time
	// MinFailover is a floor under failoverAfter.
	MinFailover time.Duration
	// Divided is true if the members share replicas, and Unfit if some of those fit nowhere.
	Divided, Unfit bool
	// MayBeAhead reports whether a member may have got the Bundle's objects after the backup that the Bundle
	// is restored from. Such a member is withdrawn from only with an approval. It may be nil.
	MayBeAhead func(name string) bool
}

func (r *Request) mayBeAhead(m *Member) bool { return r.MayBeAhead != nil && r.MayBeAhead(m.Name) }

// Choice is what placement makes of one member.
type Choice struct {
	Member             *Member
	Placement          v1alpha1.PlacementState
	ServiceAccountName string
	// Admitted is false once the member's tenants no longer admit the Bundle.
	Admitted bool
}

// Decision says who has the Bundle, and why others do not.
type Decision struct {
	// Choices are sorted by name.
	Choices  []Choice
	Excluded []v1alpha1.Exclusion
	// Missing is by how many members the placement falls short of count.
	Missing     int
	Withdrawals *v1alpha1.WithdrawalStatus
	// Recheck is when to decide again even if nothing changes. Zero is never.
	Recheck time.Time
}

// candidacy is a member on its way through one decision.
type candidacy struct {
	Choice
	was      v1alpha1.PlacementState
	wasReady bool
	selected bool
	taint    *v1alpha1.Taint
	// candidate is true if the member could have the Bundle, were it not for count and failover.
	candidate bool
	// overdue is true if the member has been dark for so long that others are to stand in.
	overdue bool
}

// Place decides which members have a Bundle. It changes none of its input.
func Place(fleet *Fleet, r Request) (Decision, error) {
	pool, err := fleet.pool(&r)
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
	d.Excluded = r.explain(pool, members)
	leaving, recheck := r.retire(members, d.Missing)
	d.Recheck = earlier(d.Recheck, recheck)
	if d.Withdrawals, err = r.withdraw(members, leaving); err != nil {
		return Decision{}, err
	}
	d.Choices = make([]Choice, 0, len(members))
	for i := range members {
		if members[i].Placement != "" {
			d.Choices = append(d.Choices, members[i].Choice)
		}
	}
	return d, nil
}

// gather merges some candidates with the members of the last decision.
func (r *Request) gather(fleet *Fleet, pool *pool, candidates []*Member) []candidacy {
	members := make([]candidacy, 0, min(len(candidates)+len(r.Previous), len(fleet.sorted)))
	for previous := r.Previous; len(candidates) > 0 || len(previous) > 0; {
		var s candidacy
		if len(candidates) > 0 && (len(previous) == 0 || candidates[0].Name <= previous[0].Name) {
			s.Member, s.selected, candidates = candidates[0], true, candidates[1:]
		} else if s.Member = fleet.Member(previous[0].Name); s.Member == nil {
			previous = previous[1:]
			continue
		} else {
			s.selected = pool.selector.selects(s.Member)
		}
		if len(previous) > 0 && previous[0].Name == s.Member.Name {
			s.was, s.wasReady = cmp.Or(previous[0].Placement, placed), previous[0].State == v1alpha1.StateReady
			s.ServiceAccountName, previous = previous[0].ServiceAccountName, previous[1:]
		} else if r.holds(s.Member) {
			s.was = placed
		}
		r.qualify(&s)
		members = append(members, s)
	}
	return members
}

func (r *Request) holds(m *Member) bool { return r.Holding != nil && r.Holding(m.Name) }

func (r *Request) qualify(s *candidacy) {
	if !r.Owner.Namespaced() {
		s.Admitted = true
	} else if serviceAccount, ok := s.Member.Admits(r.NamespaceLabels); ok {
		s.Admitted, s.ServiceAccountName = true, serviceAccount
	}
	s.taint = repelledBy(s.Member, r.Placement.Tolerations)
	incumbent := s.was != "" && s.was != withdrawn
	s.candidate = s.selected && s.Admitted && (s.taint == nil || incumbent && !s.evicted())
}

func (s *candidacy) evicted() bool {
	return s.taint != nil && s.taint.Effect == v1alpha1.TaintEffectNoExecute
}

// failOver marks the candidates that have been dark for too long, and returns when the next one will have been.
func (r *Request) failOver(fleet *Fleet, pool *pool, members []candidacy) (recheck time.Time) {
	if r.Placement.FailoverAfter == nil {
		return recheck
	}
	patience := max(r.Placement.FailoverAfter.Duration, r.MinFailover)
	possible := !fleet.MostlyDark() &&
		(pool.reachable || slices.ContainsFunc(members, func(s candidacy) bool { return s.candidate && s.Member.Available() }))
	for i := range members {
		s := &members[i]
		if !s.candidate || s.Member.Ready {
			continue
		}
		chosen := s.was == placed || r.Placement.Count == nil
		if s.was == failedOver {
			s.overdue, chosen = true, true
		} else if possible && !s.Member.Paused {
			due := later(s.Member.darkSince, r.WatchingSince).Add(patience)
			if s.overdue = !r.Now.Before(due); !s.overdue {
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
		switch s := &members[i]; {
		case s.Placement != "" || s.was == "" || !r.holds(s.Member):
		case s.Member.Leaving || s.was == withdrawn:
			s.Placement = withdrawn
		case s.was == held:
			leaving = append(leaving, s)
		case s.was == draining || s.selected && s.Admitted && (s.evicted() || s.was == failedOver || s.Member.Maintenance):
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
	if slices.ContainsFunc(members, func(s candidacy) bool {
		return (s.Placement == placed) != (s.was == placed) || s.Placement == draining && s.was != draining
	}) {
		return leaving, r.Now.Add(time.Second)
	}
	if missing == 0 && !r.Unfit && r.replacementsReady(members) {
		for _, s := range drains {
			if s.Member.Maintenance {
				// The member's owner has asked for this, and may well drain the next one a minute later.
				s.Placement = withdrawn
			} else {
				leaving = append(leaving, s)
			}
		}
	}
	return leaving, recheck
}

// replacementsReady waits for members that cannot be reached only where they stand in
// for the drained one. Where every member has a whole copy of its own, none does.
func (r *Request) replacementsReady(members []candidacy) bool {
	some, substitutes := false, r.Divided || r.Placement.Count != nil
	for i := range members {
		if s := &members[i]; s.Placement == placed && (substitutes || s.Member.Available()) {
			if !s.wasReady || !s.Member.Ready {
				return false
			}
			some = true
		}
	}
	return some
}

// earlier treats the zero time as never.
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
