package bundle

import (
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
)

func TestRoomGoesToOneBundleUntilItsPodsCanBeCounted(t *testing.T) {
	c := newClaims()
	now := time.Unix(1_800_000_000, 0)
	var tick assignment.Tick
	// Each count finds room for ten pods, as it does while no pod has been created.
	expect := func(why, bundle string, replicas int32, askedAt time.Time, mayWait, want bool) {
		t.Helper()
		tick++
		count := room.Count{Room: 10, Supplies: []room.Supply{{Name: "cpu", Available: 10, PerPod: 1}}}
		answer := assignment.Answer{Question: assignment.Question{Member: "own"}, Count: count, AskedAt: askedAt}
		wanted := []plan.Claim{{Replicas: replicas, Answer: answer}}
		if got := len(c.add(manifest.Owner{Name: bundle}, wanted, tick, now, mayWait)) == 0; got != want {
			t.Errorf("%s: the claim is granted: %t", why, got)
		}
	}
	ready := func(bundle string, decidedAt assignment.Tick) {
		c.end(&assignment.Assignment{
			Bundle: &assignment.Bundle{Owner: manifest.Owner{Name: bundle}}, Member: &placement.Profile{Name: "own"},
			DecidedAt: decidedAt,
		}, now)
	}
	began := now
	expect("the first", "a", 8, began, true, true)
	expect("the same decision again", "a", 8, began, true, true)
	expect("one that does not fit beside it", "b", 8, began, true, false)
	expect("one that does", "c", 2, began, true, true)

	now = now.Add(time.Second)
	ready("a", 1)
	expect("after Ready for an earlier share", "b", 8, now, true, false)
	ready("a", tick)
	expect("with a count from before Ready", "b", 8, began, true, false)
	expect("with a count from after it", "b", 8, now, true, true)

	expect("beside pods that are not Ready", "d", 8, now, true, false)
	now = now.Add(claimLife)
	expect("once those have had their time", "d", 8, now, true, true)
	expect("after too long a wait", "e", 8, now, false, true)

	now = now.Add(claimLife + claimMemory)
	expect("much later", "f", 10, now, true, true)
	if held := c.byMember["own"]; len(held) != 1 {
		t.Errorf("old claims are kept: %v", held)
	}
}

// allRoom is a claim to all that a count at some time finds.
func allRoom(askedAt time.Time) []plan.Claim {
	count := room.Count{Room: 10, Supplies: []room.Supply{{Name: "cpu", Available: 10, PerPod: 1}}}
	answer := assignment.Answer{Question: assignment.Question{Member: "own"}, Count: count, AskedAt: askedAt}
	return []plan.Claim{{Replicas: 10, Answer: answer}}
}

func TestAMoveIsNotPutOffForGoodByABundleThatKeepsClaiming(t *testing.T) {
	c := newClaims()
	var wait contest
	// As a failback does, it moves if it has a count, and otherwise goes on as it is.
	decide := func(in plan.Input) (*plan.Plan, error) {
		if len(in.Answers) == 0 {
			return &plan.Plan{}, nil
		}
		return &plan.Plan{Claims: allRoom(in.Now)}, nil
	}
	moves := func(now time.Time, answers map[assignment.Question]assignment.Answer) bool {
		in := plan.Input{Now: now, Answers: answers}
		decided, err := c.decideWithinRoom(manifest.Owner{Name: "patient"}, &wait, in, decide)
		return err == nil && len(decided.Claims) > 0
	}
	began := time.Unix(1_800_000_000, 0)
	for waited := time.Duration(0); waited <= longestContest; waited += answerLife {
		now := began.Add(waited)
		c.add(manifest.Owner{Name: "greedy"}, allRoom(now), 1, now, false)
		moves(now, nil)
		moved := moves(now, map[assignment.Question]assignment.Answer{{Member: "own"}: {}})
		if moved != (waited == longestContest) {
			t.Errorf("after %s, it moves: %t", waited, moved)
		}
	}
}

func TestADecisionThatIsNotActedOnKeepsNoRoom(t *testing.T) {
	c := newClaims()
	now := time.Unix(1_800_000_000, 0)
	c.add(manifest.Owner{Name: "refused"}, allRoom(now), 1, now, true)
	c.withdraw(manifest.Owner{Name: "refused"}, allRoom(now))
	if contested := c.add(manifest.Owner{Name: "next"}, allRoom(now), 2, now, true); len(contested) > 0 {
		t.Errorf("the next Bundle has to count again: %v", contested)
	}
}
