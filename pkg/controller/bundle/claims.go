package bundle

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
)

// Bundles are decided side by side, and all that fail over or fail back do so at the same moment. Each of their
// counts finds the same free room. So the controller remembers which Bundle has been given that room, until its pods
// are there to be counted. A Bundle that would not fit beside those waits for a later count.

const (
	// claimLife is how long pods are given to get their nodes, if their member does not report Ready before.
	claimLife = 30 * time.Second
	// claimMemory is how long a claim is kept after its end, for counts that were begun before that.
	claimMemory = time.Minute
	// longestContest is after how long a Bundle stops waiting, so that no other can keep it out for good.
	longestContest = 2 * time.Minute
)

// claims holds the room that decisions have given away.
type claims struct {
	mu       sync.Mutex
	byMember map[string]map[manifest.Owner][]claim
	sweptAt  time.Time
}

type claim struct {
	plan.Claim
	decidedAt assignment.Tick
	// endsAt is from when on a count sees the pods.
	endsAt time.Time
}

func newClaims() *claims { return &claims{byMember: map[string]map[manifest.Owner][]claim{}} }

// contest is a Bundle's wait for room that others have claimed. The zero value means that it does not wait.
type contest struct{ began, lastLost time.Time }

func (c *contest) mayWait(now time.Time) bool {
	if now.Sub(c.lastLost) > longestAnswer {
		// A Bundle that still wanted the room would have counted again by now.
		*c = contest{}
	}
	return c.began.IsZero() || now.Sub(c.began) < longestContest
}

func (c *contest) noteLoss(now time.Time) {
	if c.began.IsZero() {
		c.began = now
	}
	c.lastLost = now
}

// decideWithinRoom makes a decision that rests on no count whose room has gone to other Bundles since. Without such
// a count, a move is put off, and a decision that cannot do without it waits.
func (c *claims) decideWithinRoom(
	owner manifest.Owner, wait *contest, in plan.Input, decide func(plan.Input) (*plan.Plan, error),
) (*plan.Plan, error) {
	mayWait := wait.mayWait(in.Now)
	for isFirstTry := true; ; isFirstTry = false {
		decided, err := decide(in)
		if err != nil {
			return nil, err
		}
		contested := c.add(owner, decided.Claims, in.Tick, in.Now, mayWait)
		if len(contested) == 0 {
			// A decision between two counts claims nothing, and so does not end the wait.
			if isFirstTry && len(decided.Claims) > 0 {
				*wait = contest{}
			}
			return decided, nil
		}
		wait.noteLoss(in.Now)
		for _, question := range contested {
			delete(in.Answers, question)
		}
	}
}

// withdraw takes back the claims of a decision that is not acted on. Otherwise a Bundle that is past a limit,
// and so is decided again and again, would keep room from all others.
func (c *claims) withdraw(owner manifest.Owner, unused []plan.Claim) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, one := range unused {
		byOwner := c.byMember[one.Answer.Question.Member]
		if held, found := byOwner[owner]; found {
			byOwner[owner] = slices.DeleteFunc(held, func(old claim) bool { return old.Workload == one.Workload })
		}
	}
}

// add notes all claims of a decision. If some do not fit and the Bundle may wait, it notes none, and returns the
// questions whose counts are out of date.
func (c *claims) add(
	owner manifest.Owner, wanted []plan.Claim, tick assignment.Tick, now time.Time, mayWait bool,
) (contested []assignment.Question) {
	if len(wanted) == 0 {
		return nil
	}
	byMember := map[string][]plan.Claim{}
	for _, one := range wanted {
		member := one.Answer.Question.Member
		byMember[member] = append(byMember[member], one)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sweep(now)
	for member, inMember := range byMember {
		if mayWait {
			contested = append(contested, c.contested(owner, member, inMember)...)
		}
	}
	if len(contested) > 0 {
		return contested
	}
	for member, inMember := range byMember {
		if c.byMember[member] == nil {
			c.byMember[member] = map[manifest.Owner][]claim{}
		}
		own := slices.DeleteFunc(c.byMember[member][owner], func(old claim) bool { return old.isAmong(inMember) })
		for _, one := range inMember {
			own = append(own, claim{Claim: one, decidedAt: tick, endsAt: now.Add(claimLife)})
		}
		c.byMember[member][owner] = own
	}
	return nil
}

// isAmong reports whether one of some new claims of the same Bundle takes the place of this one.
func (c claim) isAmong(wanted []plan.Claim) bool {
	return slices.ContainsFunc(wanted, func(one plan.Claim) bool { return one.Workload == c.Workload })
}

// contested returns the questions of those claims in one member that do not fit beside the earlier ones.
func (c *claims) contested(owner manifest.Owner, member string, wanted []plan.Claim) (questions []assignment.Question) {
	oldest := slices.MinFunc(wanted, func(a, b plan.Claim) int { return a.Answer.AskedAt.Compare(b.Answer.AskedAt) })
	toAll := room.Promised{}
	for holder, held := range c.byMember[member] {
		for _, old := range held {
			isReplaced := holder == owner && old.isAmong(wanted)
			if !isReplaced && old.endsAt.After(oldest.Answer.AskedAt) {
				toAll.Add(old.Answer.Count, old.Replicas)
			}
		}
	}
	toOwn := room.Promised{}
	for _, one := range wanted {
		count := one.Answer.Count
		// A share by weight may be more than fits in any case, and waiting would not change that.
		needed := min(one.Replicas, count.RoomBeside(toOwn))
		if count.RoomBeside(toAll) < needed {
			questions = append(questions, one.Answer.Question)
		}
		toAll.Add(count, one.Replicas)
		toOwn.Add(count, one.Replicas)
	}
	return questions
}

// end notes that a member has reported Ready for an assignment, so that the pods of its claims have nodes.
func (c *claims) end(a *assignment.Assignment, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := c.byMember[a.Member.Name][a.Owner]
	for i := range held {
		if held[i].decidedAt <= a.DecidedAt && now.Before(held[i].endsAt) {
			held[i].endsAt = now
		}
	}
}

// sweep forgets the claims that no count can have missed. It goes through all of them, and so does that seldom.
func (c *claims) sweep(now time.Time) {
	if now.Sub(c.sweptAt) < claimLife {
		return
	}
	c.sweptAt = now
	isRecent := func(one claim) bool { return now.Sub(one.endsAt) < claimMemory }
	areAllOld := func(_ manifest.Owner, held []claim) bool { return !slices.ContainsFunc(held, isRecent) }
	for member, byOwner := range c.byMember {
		maps.DeleteFunc(byOwner, areAllOld)
		if len(byOwner) == 0 {
			delete(c.byMember, member)
		}
	}
}
