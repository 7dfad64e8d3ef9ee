package worker

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
	"github.com/flotilla-dev/flotilla/pkg/member"
)

const testInterval = 10 * time.Second

// onFakeClock runs a test with a dispatcher whose time passes only when the test calls step.
func onFakeClock(t *testing.T, test func(t *testing.T, d *Dispatcher, step func(time.Duration))) {
	synctest.Test(t, func(t *testing.T) {
		clock := clocktesting.NewFakeClock(time.Unix(1e9, 0))
		d := New(t.Context(), Options{ProbeInterval: testInterval, Clock: clock})
		test(t, d, func(wait time.Duration) {
			synctest.Wait()
			clock.Step(wait)
			synctest.Wait()
		})
	})
}

// brokenRoute counts the attempts to connect, which all fail.
type brokenRoute struct {
	member.Kubeconfig
	attempts atomic.Int32
}

func (r *brokenRoute) Config(member.Options) (*rest.Config, error) {
	r.attempts.Add(1)
	return nil, errors.New("broken")
}

func TestAMemberIsTriedOnceInEachIntervalUntilItLeaves(t *testing.T) {
	onFakeClock(t, func(t *testing.T, d *Dispatcher, step func(time.Duration)) {
		route := &brokenRoute{}
		d.Configure("eu-1", &Settings{Route: route})
		for range 30 {
			step(testInterval / 10)
		}
		if attempts := route.attempts.Load(); attempts != 4 {
			t.Errorf("there were %d attempts, want one at once and one in each of three intervals", attempts)
		}
		if reports := len(d.Reports()); reports != 1 {
			t.Errorf("the same failure was reported %d times", reports)
		}
		d.Configure("eu-1", nil)
		step(testInterval)
		if attempts := route.attempts.Load(); attempts != 4 {
			t.Errorf("there were %d attempts after the member had left", attempts-4)
		}
	})
}

func TestLargeBundlesShareOneRate(t *testing.T) {
	onFakeClock(t, func(t *testing.T, d *Dispatcher, step func(time.Duration)) {
		var sent atomic.Int32
		send := func(ctx context.Context) {
			d.waitForBulk(ctx, bulkBurst)
			sent.Add(1)
		}
		for range 3 {
			go send(t.Context())
		}
		const each = time.Second * bulkBurst / bulkRate
		for i, wait := range []time.Duration{each - time.Millisecond, time.Millisecond, each} {
			step(wait)
			if got := int(sent.Load()); got != i+1 {
				t.Fatalf("%d were sent, want %d", got, i+1)
			}
		}
	})
}

func TestFewSearchesBeginWhileTheHubIsBusy(t *testing.T) {
	onFakeClock(t, func(t *testing.T, d *Dispatcher, step func(time.Duration)) {
		const members = 40
		policy := pacing.DefaultPolicy(1)
		policy.Hold = time.Hour
		d.pacer = pacing.New(d.clock, policy)
		busy, finish := context.WithCancel(t.Context())
		defer finish()
		for range policy.Rules[pacing.Background].Slots {
			d.pacer.Add(pacing.Check, "another member", func() { <-busy.Done() })
		}
		for i := range members {
			d.searches.Add(&worker{dispatcher: d, name: fmt.Sprint("m-", i)})
		}
		passTwoSeconds := func() {
			for range 20 {
				step(100 * time.Millisecond)
			}
		}

		passTwoSeconds()
		if taken := members - d.searches.Len(); taken < 2 || taken > 5 {
			t.Errorf("%d searches were taken up beside the checks, want about two each second", taken)
		}
		finish()
		passTwoSeconds()
		if left := d.searches.Len(); left != 0 {
			t.Errorf("%d searches still wait, though the checks are over", left)
		}
	})
}
