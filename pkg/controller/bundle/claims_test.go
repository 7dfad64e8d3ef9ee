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
