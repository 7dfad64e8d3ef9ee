package placement

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file has the moves that the total does not call for: away from a member that cannot schedule its replicas,
// back to a member that is wanted more, and towards even shares. None of them changes the sum of the shares.

// RecountAfter returns how soon to count again while a wait of some length runs.
func RecountAfter(wait time.Duration) time.Duration {
	const soonest, latest = 5 * time.Second, time.Minute
	return min(max(wait/4, soonest), latest)
}

// move makes at most one kind of move. changed is true if the total has just called for other shares.
func (d *divider) move(changed bool) {
	// A gate may let in what the total calls for, and not a move. So a move waits for a decision of its own,
	// unless a person has asked for it.
	mayMove := !d.Still && !changed
	isAsked := d.Evening == Rebalance || d.Evening == Even && !d.byCapacity
	if d.Evening != Leave {
		evened := (mayMove || isAsked && !d.Still) && d.evenOut()
		d.result.Deferred = !evened
		if evened && d.transferred {
			return
		}
	}
	if d.Workload.Rule.RescheduleAfter != nil && d.reschedule(mayMove) {
		mayMove = false
	}
	d.failBack(mayMove)
}

func (d *divider) recheck(at time.Time) { d.result.Recheck = earlier(d.result.Recheck, at) }

// evenOut gives the members the shares of a first division. It returns false if an answer is yet to come.
func (d *divider) evenOut() bool {
	need := Wanted
	if d.Evening == Rebalance {
		need = Needed
	}
	d.setIdeal(func(s *seat) int32 { return d.ceilingOf(s, need) })
	if d.incomplete {
		return false
	}
	for _, s := range d.seats {
		s.ceiling = s.floor
	}
	d.transfer(func(s *seat, _ int) int32 { return s.floor })
	return true
}

// setIdeal sets each seat's floor to the share that a first division would give it. A member keeps its share
// if it cannot be reached, or has failed to count its room.
func (d *divider) setIdeal(ceiling func(*seat) int32) {
	held := d.shares()
	ceilings := make([]int32, len(d.seats))
	var free int32
	for i, s := range d.seats {
		ceilings[i] = ceiling(s)
		if !d.byCapacity {
			// Weights take nothing away for lack of room. That is for rescheduling to do.
			ceilings[i] = max(ceilings[i], s.share)
		}
		isPinned := !s.Member.Available() || s.counted && s.count == nil
		if isPinned {
			ceilings[i] = s.share
			continue
		}
		free += s.share
		s.share = 0
	}
	d.add(free, func(s *seat) int32 { return ceilings[s.index] })
	for i, s := range d.seats {
		s.floor = s.share
		s.share = held[i]
	}
}

// transfer raises shares towards their ceilings, group by group, and takes as many replicas from the members that are
// above their floor. floor is given the group that gains.
func (d *divider) transfer(floor func(s *seat, gaining int) int32) {
	// The gains are fixed first, so that a member which gives replicas is not taken to want them back.
	gains := make([]int32, len(d.seats))
	for i, s := range d.seats {
		gains[i] = max(s.ceiling-s.share, 0)
	}
	for n, g := range d.groups {
		gaining := slices.DeleteFunc(slices.Clone(g), func(s *seat) bool { return gains[s.index] == 0 })
		var wanted, spare int64
		for _, s := range gaining {
			wanted += int64(gains[s.index])
		}
		for i := 0; wanted > 0 && i < len(d.seats); i++ {
			spare += int64(max(d.seats[i].share-floor(d.seats[i], n), 0))
		}
		replicas := min(wanted, spare)
		if replicas == 0 {
			continue
		}
		d.remove(replicas, func(s *seat) int32 { return floor(s, n) })
		left := d.fill(gaining, int32(replicas))
		// That is for members of weight 0, which have nothing but their minimum.
		raise(gaining, left, func(*seat) int32 { return 1 })
		d.transferred = true
	}
}

// failbackAfter returns how long a member waits for replicas that it should have, or nil if it waits for a rebalance.
func (d *divider) failbackAfter() *metav1.Duration {
	switch {
	case d.byCapacity && len(d.Placement.Preferences) == 0:
		return nil
	case d.Placement.FailbackAfter != nil || len(d.Placement.Preferences) > 0:
		return d.Placement.FailbackAfter
	}
	// Weighted shares return at once, as they do with none of these settings.
	return &metav1.Duration{}
}

// failBack notes which members wait for replicas, and moves those for which the wait is over.
func (d *divider) failBack(mayMove bool) {
	after := d.failbackAfter()
	if after == nil {
		return
	}
	recount := d.Now.Add(RecountAfter(after.Duration))
	floor := d.findGains()
	for _, s := range d.seats {
		gain := s.ceiling - s.share
		s.ceiling = s.share
		if s.counted || d.incomplete {
			d.recheck(recount)
		}
		wait := d.waitOf(s, gain)
		if wait == nil {
			continue
		}
		d.detailOf(s).Failback = wait
		switch {
		case !isOver(wait.Since.Time, after, d.Now):
			d.recheck(wait.Since.Add(after.Duration))
		case mayMove && s.Running && !d.incomplete && !d.roomIsTaken(s):
			s.ceiling += wait.Replicas
		default:
			d.recheck(recount)
		}
	}
	d.transfer(floor)
}

// roomIsTaken reports whether the room that has been counted in a member is about to go to another workload.
func (d *divider) roomIsTaken(s *seat) bool { return s.GainsOther && d.countsRoom(s) }

// waitOf returns the wait of a member that could take some more replicas now, or nil.
func (d *divider) waitOf(s *seat, gain int32) *v1alpha1.ShareFailback {
	was := s.was.Failback
	switch {
	case d.incomplete:
		return was
	case gain <= 0:
		return nil
	case was == nil || !waitBegan(was.Since.Time, s.Member, d.Now).Equal(was.Since.Time):
		return &v1alpha1.ShareFailback{Since: metav1.NewTime(waitBegan(time.Time{}, s.Member, d.Now)), Replicas: gain}
	}
	// Only room that has been there for the whole wait counts.
	return &v1alpha1.ShareFailback{Since: was.Since, Replicas: min(was.Replicas, gain)}
}

// findGains sets each seat's ceiling to the share that failing back could give it. It returns the floor for transfer.
func (d *divider) findGains() func(s *seat, gaining int) int32 {
	if !d.byCapacity {
		d.findGainsByWeight()
		return func(s *seat, _ int) int32 { return s.floor }
	}
	// Room says nothing about which of two equally wanted members should have a replica, so only later groups give.
	var later int32
	for _, g := range slices.Backward(d.groups) {
		var movable int32
		for _, s := range g {
			s.ceiling = s.share
			if later > 0 {
				s.ceiling = min(d.ceilingOf(s, Wanted), s.share+later)
			}
			if s.Member.Available() {
				movable += s.share
			}
		}
		later += movable
	}
	return func(s *seat, gaining int) int32 {
		if s.Group > gaining && s.Member.Available() {
			return 0
		}
		return s.share
	}
}

func (d *divider) findGainsByWeight() {
	d.setIdeal(d.boundOf)
	// A member that has lost replicas for lack of room is asked about that only while its weight would give it more.
	mustShowRoom := func(s *seat) bool { return d.countsRoom(s) && s.floor > s.share }
	if slices.ContainsFunc(d.seats, mustShowRoom) {
		d.setIdeal(func(s *seat) int32 {
			if d.countsRoom(s) && d.Placement.FailbackAfter == nil {
				return s.share
			}
			return d.ceilingOf(s, Wanted)
		})
	}
	for _, s := range d.seats {
		s.ceiling = s.floor
	}
}

// reschedule moves the replicas that members cannot schedule to members with room, and reports whether it did.
func (d *divider) reschedule(mayMove bool) bool {
	stuck := d.findStuck()
	if len(stuck) == 0 {
		return false
	}
	// The count of room is the later word on a member's pods, and says whether room is what they lack.
	var replicas int32
	for _, s := range d.seats {
		s.floor = s.share
	}
	for _, s := range stuck {
		d.roomOf(s, Wanted)
		s.floor -= d.unschedulable(s, s.count)
		replicas += s.share - s.floor
	}
	held := d.shares()
	left := d.add(replicas, d.refuge)
	if d.incomplete || !mayMove {
		for i, s := range d.seats {
			s.share = held[i]
		}
		for _, s := range stuck {
			d.detailOf(s).Unschedulable = min(s.was.Unschedulable, s.share)
		}
		return false
	}
	d.remove(int64(replicas-left), func(s *seat) int32 {
		if s.floor < held[s.index] {
			return s.floor
		}
		return s.share
	})
	for _, s := range stuck {
		detail := d.detailOf(s)
		detail.Unschedulable = s.share - s.floor
		// A replica that only makes way for an update is running, and so is handed over like any other.
		detail.Rescheduled = s.share < held[s.index] && s.count.Scheduled < held[s.index]
		if detail.Rescheduled && s.count.Room > s.floor {
			// The cause is one that the count cannot see, so the count must not send the replicas back.
			detail.Limit = new(s.floor)
		}
	}
	return left < replicas
}

// findStuck returns the members that have had an unschedulable pod for too long. It asks only those in which
// the Bundle is not Ready.
func (d *divider) findStuck() (stuck group) {
	after := d.Workload.Rule.RescheduleAfter.Duration
	for _, s := range d.seats {
		if !s.Troubled || s.share == 0 || !s.Member.Available() {
			continue
		}
		d.recheck(d.Now.Add(RecountAfter(after)))
		count, answered := d.Survey.Pods(s.Member)
		if !answered && s.was.Unschedulable > 0 {
			d.detailOf(s).Unschedulable = min(s.was.Unschedulable, s.share)
		}
		if d.unschedulable(s, count) > 0 {
			stuck = append(stuck, s)
		}
	}
	return stuck
}

// unschedulable returns how many of a member's replicas are due to move, by a count that may be nil.
// That is all that have no node, because a StatefulSet creates no pod after one that waits.
func (d *divider) unschedulable(s *seat, count *room.Count) int32 {
	if count == nil || count.UnschedulableSince.IsZero() {
		return 0
	}
	due := count.UnschedulableSince.Add(d.Workload.Rule.RescheduleAfter.Duration)
	if d.Now.Before(due) {
		d.recheck(due)
		return 0
	}
	// Replicas that this division has only just added have not been tried.
	tried := min(s.share, s.previousShare())
	// A rolling update cannot begin in a member that its share fills, because the first new pod has no room.
	// One replica makes way then. With an autoscaler, a pod beyond the share need not be that of an update.
	// Nor is one that a lower share has yet to remove.
	isFull := count.Updating && count.Scheduled == tried && count.Room <= tried
	if isFull && d.Workload.MaxReplicas == nil {
		return min(tried, 1)
	}
	return max(tried-count.Scheduled, 0)
}

func (s *seat) previousShare() int32 {
	if s.Previous == nil {
		return 0
	}
	return s.Previous.Replicas
}

// refuge is the ceiling for replicas that could not be scheduled. Whatever the strategy, they go only where room has
// been counted, and where no pod of the workload waits already.
func (d *divider) refuge(s *seat) int32 {
	if !s.Member.Available() || s.share >= d.boundOf(s) {
		return s.share
	}
	ceiling := min(d.boundOf(s), d.roomOf(s, Wanted))
	if s.count == nil || !s.count.UnschedulableSince.IsZero() {
		return s.share
	}
	return ceiling
}
