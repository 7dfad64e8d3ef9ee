package pacing

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

// rig is a queue on a fake clock. Its tasks run until the test ends them.
type rig struct {
	*Queue
	t     *testing.T
	clock *clocktesting.FakeClock
	ends  map[string]context.CancelFunc

	mu    sync.Mutex
	begun []string
}

func withRig(t *testing.T, policy Policy, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		clock := clocktesting.NewFakeClock(time.Unix(1e9, 0))
		test(&rig{Queue: New(clock, policy), t: t, clock: clock, ends: map[string]context.CancelFunc{}})
	})
}

// add adds tasks. The first letter of a name is the task's flow.
func (r *rig) add(priority Priority, names ...string) {
	for _, name := range names {
		ctx, end := context.WithCancel(r.t.Context())
		r.ends[name] = end
		r.Add(priority, name[:1], func() {
			r.begin(name)
			<-ctx.Done()
		})
	}
}

func (r *rig) begin(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.begun = append(r.begun, name)
}

func (r *rig) end(names ...string) {
	for _, name := range names {
		r.ends[name]()
	}
	synctest.Wait()
}

// take returns the sorted names of the tasks that have begun since the last call.
func (r *rig) take() []string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	begun := slices.Sorted(slices.Values(r.begun))
	r.begun = nil
	return begun
}

func (r *rig) expect(want ...string) {
	r.t.Helper()
	if got := r.take(); !slices.Equal(got, want) {
		r.t.Fatalf("%v began, want %v", got, want)
	}
}

// expectAfter expects tasks to begin after exactly that long.
func (r *rig) expectAfter(wait time.Duration, want ...string) {
	r.t.Helper()
	r.clock.Step(wait - 1)
	r.expect()
	r.clock.Step(1)
	r.expect(want...)
}

func policyOf(rules ...Rule) Policy {
	policy := Policy{Hold: time.Hour}
	copy(policy.Rules[:], rules)
	return policy
}

func TestFlowsTakeTurnsForTheSlots(t *testing.T) {
	withRig(t, policyOf(Rule{Slots: 1, TurnLength: 2}), func(r *rig) {
		r.add(Change, "x", "a1", "a2", "a3", "b1", "b2", "b3", "c1")
		for _, name := range []string{"x", "a1", "a2", "b1", "b2", "c1", "a3", "b3"} {
			r.expect(name)
			r.end(name)
		}
	})
}

func TestChecksGetOnlyWhatChangesLeave(t *testing.T) {
	withRig(t, policyOf(Rule{Slots: 3}, Rule{Slots: 2}), func(r *rig) {
		r.add(Check, "k1", "k2", "k3")
		r.expect("k1", "k2")
		r.add(Change, "c1", "c2", "c3", "c4")
		r.expect("c1", "c2", "c3")
		r.end("k1", "k2", "c1")
		r.expect("c4")
		r.end("c2")
		r.expect()
		r.end("c3")
		r.expect("k3")
	})
}

func TestATaskThatLostItsSlotFreesNoOther(t *testing.T) {
	withRig(t, policyOf(Rule{Slots: 1}), func(r *rig) {
		r.add(Change, "a1", "a2", "a3")
		r.expect("a1")
		r.expectAfter(time.Hour, "a2")
		r.end("a1")
		r.expect()
		r.end("a2")
		r.expect("a3")
	})
}

func TestAThousandDeadMembersDelayALiveOneByUnderHalfASecond(t *testing.T) {
	policy := DefaultPolicy(2)
	withRig(t, policy, func(r *rig) {
		for i := range 1000 {
			r.Add(Change, fmt.Sprint(i), func() { <-r.t.Context().Done() })
		}
		r.add(Change, "live")
		for range 2 {
			r.expectAfter(policy.Hold)
		}
		r.expectAfter(policy.Hold, "live")
		if 3*policy.Hold >= 500*time.Millisecond {
			r.t.Errorf("it waited %s", 3*policy.Hold)
		}
	})
}

func TestChecksOnlyTrickleBesideChangesThatHaveJustOutlastedTheirSlots(t *testing.T) {
	policy := DefaultPolicy(2)
	withRig(t, policy, func(r *rig) {
		for i := range 100 {
			r.Add(Change, fmt.Sprint(i), func() { <-r.t.Context().Done() })
			r.add(Check, fmt.Sprint("k", i))
		}
		r.take()
		trickle := policy.Rules[Check].Trickle
		for waited := trickle; waited <= 3*policy.Hold; waited += trickle {
			r.clock.Step(trickle)
			if begun := r.take(); len(begun) != 1 {
				r.t.Fatalf("after %s, %d checks began at once", waited, len(begun))
			}
		}
	})
}

func TestLessUrgentTasksTrickleWhileTheSlotsAreFull(t *testing.T) {
	withRig(t, policyOf(Rule{Slots: 1}, Rule{Slots: 1, Trickle: time.Second}), func(r *rig) {
		r.add(Change, "c1", "c2")
		r.add(Check, "a1", "a2", "b1")
		r.expect("c1")
		r.expectAfter(time.Second, "a1")
		r.expectAfter(time.Second, "b1")
		r.expectAfter(time.Second, "a2")
	})
}

func TestBackgroundWorkWaitsUntilABurstIsOver(t *testing.T) {
	withRig(t, policyOf(Rule{Slots: 9}, Rule{Slots: 9}, Rule{Slots: 2, Pause: time.Second}), func(r *rig) {
		wait := func(name string) {
			go func() {
				r.Wait(r.t.Context(), Background, name)
				r.begin(name)
			}()
		}
		r.add(Change, "c1")
		wait("beside one")
		r.expect("beside one", "c1")

		r.add(Check, "k1")
		r.end("k1")
		wait("w1")
		wait("w2")
		wait("w3")
		r.expect("k1")
		r.expectAfter(time.Second / 2)
		// The burst goes on after a gap.
		r.add(Change, "c2")
		r.end("c1", "c2")
		r.expect("c2")
		r.expectAfter(time.Second, "w1", "w2", "w3")
	})
}

func TestWaitEndsWithItsContext(t *testing.T) {
	withRig(t, policyOf(Rule{Slots: 0}), func(r *rig) {
		ctx, cancel := context.WithCancel(r.t.Context())
		go func() {
			r.Wait(ctx, Change, "flow")
			r.begin("gave up")
		}()
		r.expect()
		cancel()
		r.expect("gave up")
	})
}

func TestNoTimerRunsWhileNothingWaits(t *testing.T) {
	withRig(t, DefaultPolicy(1), func(r *rig) {
		r.add(Change, "c1")
		r.add(Check, "k1")
		r.expect("c1", "k1")
		if r.clock.HasWaiters() {
			r.t.Error("a timer is set")
		}
	})
}
