package placement

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file returns the places of a placement by count to members of earlier groups.

// mayFailBack reports whether a member can lose its place to one of an earlier group.
func (r *Request) mayFailBack() bool {
	hasCause := r.Placement.FailbackAfter != nil || r.Rebalance
	return hasCause && r.Placement.Count != nil && len(r.Placement.Preferences) > 0
}

// failBack gives places to the members that have waited long enough. It returns those that still wait,
// and when the next of them is due.
func (r *Request) failBack(members []candidacy) (waiting []v1alpha1.MemberFailback, recheck time.Time) {
	if !r.mayFailBack() {
		return nil, recheck
	}
	since := make(map[string]time.Time, len(r.Failbacks))
	for _, failback := range r.Failbacks {
		since[failback.Name] = failback.Since.Time
	}
	holders, challengers := r.rivals(members, since)
	for _, challenger := range challengers {
		if len(holders) == 0 || holders[0].Group <= challenger.Group {
			break
		}
		began, wasWaiting := since[challenger.Member.Name]
		fits, known := true, true
		if r.Fits != nil {
			fits, known = r.Fits(challenger.Member, holders[0].Member)
		}
		if known && !fits {
			continue
		}
		holder := holders[0]
		holders = holders[1:]
		if !known && !wasWaiting {
			continue
		}
		began = waitBegan(began, challenger.Member, r.Now)
		if known && (r.Rebalance || isOver(began, r.Placement.FailbackAfter, r.Now)) {
			challenger.Placement = placed
			holder.Placement = ""
			holder.GivesWay = true
			continue
		}
		waiting = append(waiting, v1alpha1.MemberFailback{Name: challenger.Member.Name, Since: metav1.NewTime(began)})
		if known {
			recheck = earlier(recheck, began.Add(r.Placement.FailbackAfter.Duration))
		}
	}
	slices.SortFunc(waiting, func(a, b v1alpha1.MemberFailback) int { return cmp.Compare(a.Name, b.Name) })
	return waiting, recheck
}

// rivals returns the placed members that could give way, the least wanted first, and the members that could take
// their places, the most wanted first. A member that cannot be reached keeps its place, unless it fails over.
func (r *Request) rivals(members []candidacy, waiting map[string]time.Time) (holders, challengers []contender) {
	lastGroup := 0
	for i := range members {
		if s := &members[i]; s.Placement == placed && s.Member.Available() {
			holders = append(holders, contender{candidacy: s, class: s.Group})
			lastGroup = max(lastGroup, s.Group)
		}
	}
	for i := range members {
		s := &members[i]
		if s.Placement != "" || s.Group >= lastGroup || !s.pickable() || !s.Member.Available() {
			continue
		}
		// A member that is waiting goes first in its group, so that one which comes and goes cannot end its wait.
		class := 2 * s.Group
		if _, waits := waiting[s.Member.Name]; !waits {
			class++
		}
		challengers = append(challengers, contender{candidacy: s, class: class})
	}
	if len(challengers) == 0 {
		return nil, nil
	}
	r.rank(holders, nil)
	staying := slices.DeleteFunc(slices.Clone(holders), func(c contender) bool { return c.Group == lastGroup })
	r.rank(challengers, staying)
	slices.Reverse(holders)
	return holders, challengers
}

// waitBegan returns since when a member has been waiting for work, given what is stored, which may be zero.
// An outage between two decisions makes the wait begin anew too.
func waitBegan(stored time.Time, m *Member, now time.Time) time.Time {
	if stored.IsZero() || m.readySince.After(stored) {
		// Status keeps whole seconds, and a restart must find the same time.
		return later(now.Truncate(time.Second), m.readySince)
	}
	return stored
}

// isOver reports whether a wait has lasted long enough. A wait of no set length never has.
func isOver(began time.Time, length *metav1.Duration, now time.Time) bool {
	return length != nil && !now.Before(began.Add(length.Duration))
}
