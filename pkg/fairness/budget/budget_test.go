package budget

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	clocktesting "k8s.io/utils/clock/testing"
)

func TestANamespaceCannotTakeMoreThanItsShare(t *testing.T) {
	g := NewGate(10, 15)
	first := g.TryEnter("a", 1000)
	if first == nil || g.TryEnter("a", 1) != nil {
		t.Fatal("heavy work is to take the whole share, and no more")
	}
	if g.TryEnter("b", 6) != nil {
		t.Error("the total was exceeded")
	}
	other := g.TryEnter("b", 5)
	if other == nil {
		t.Fatal("another namespace found no room")
	}
	first()
	first()
	other()
	if len(g.shares) > 0 || !g.total.TryAcquire(15) {
		t.Errorf("an idle gate holds %v", g.shares)
	}
}

func TestAMeterWaitsOnlyOnceItsWorkIsHeavyAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := clocktesting.NewFakeClock(time.Unix(1e9, 0))
		turns := NewGate(1, 2)
		turns.clock = clock
		holder := NewMeter(t.Context(), turns, "a")
		if err := holder.Charge(Light + 1); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		waiter := NewMeter(ctx, turns, "a")
		if err := waiter.Charge(Light); err != nil {
			t.Errorf("light work got %v", err)
		}
		if err := waiter.Charge(1); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("heavy work got %v while the turn was taken", err)
		}
		clock.Step(MaxTime)
		if err := holder.Charge(1); err != nil {
			t.Errorf("at the end of its time, the holder got %v", err)
		}
		clock.Step(time.Nanosecond)
		if err := holder.Charge(1); !errors.Is(err, ErrTooSlow) || !IsLimit(holder.Err()) {
			t.Errorf("after its time, the holder got %v", err)
		}
		holder.Close()
		if turns.TryEnter("a", 1) == nil {
			t.Error("the turn was not given back")
		}
	})
}

func TestAnAllowanceRefusesOnlyGrowthPastItsLimit(t *testing.T) {
	a := NewAllowance[string](10)
	for i, step := range []struct {
		namespace, holder string
		amount            int64
		want              bool
	}{
		{"a", "x", 6, true}, {"a", "y", 5, false}, {"b", "z", 10, true}, {"", "w", 99, true},
		{"a", "x", 5, true}, {"a", "y", 5, true}, {"a", "x", 6, false},
		{"a", "x", 0, true}, {"a", "y", 0, true}, {"b", "z", 0, true},
	} {
		if got := a.Set(step.namespace, step.holder, step.amount); got != step.want {
			t.Errorf("step %d: got %v", i, got)
		}
	}
	if len(a.held)+len(a.used) > 0 {
		t.Errorf("an empty allowance holds %v and %v", a.held, a.used)
	}
}
