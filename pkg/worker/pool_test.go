package worker

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPoolStartsTasksAsTheHubHasRoomAndStarvesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var room, started atomic.Int32
		p, never := &pool{limit: 100, cpuRoom: func() int { return int(room.Load()) }}, t.Context().Done()
		expectAfter := func(wait time.Duration, want int32) {
			t.Helper()
			time.Sleep(wait)
			if synctest.Wait(); started.Load() != want {
				t.Fatalf("%d tasks have started, want %d", started.Load(), want)
			}
		}
		// No task ever ends, as if each were waiting for a dead member.
		task := func() { started.Add(1); <-never }
		room.Store(1)
		p.run(task)
		expectAfter(0, 1)
		room.Store(0)
		for range 6 {
			p.run(task)
		}
		expectAfter(poolPatience-poolTick, 1)
		expectAfter(poolTick, 2)
		room.Store(3)
		expectAfter(poolTick, 5)
		expectAfter(poolTick, 7)
		if p.watching || p.sinceBurst() < time.Hour {
			t.Errorf("watching is %t, and seven tasks were a burst %s ago", p.watching, p.sinceBurst())
		}
	})
}

func TestTasksThatNeverEndFillAPoolAndTheOneBelowOnlyForAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 100
		var changes, checks atomic.Int32
		idle := func() int { return 10 * limit }
		above := &pool{limit: limit, cpuRoom: idle}
		below := &pool{limit: limit, cpuRoom: idle, above: above}
		for range 2 * limit {
			above.run(func() { changes.Add(1); <-t.Context().Done() })
		}
		below.run(func() { checks.Add(1) })
		below.run(func() { checks.Add(1) })
		if synctest.Wait(); changes.Load() != limit || checks.Load() != 0 {
			t.Errorf("%d changes and %d checks start at once", changes.Load(), checks.Load())
		}
		time.Sleep(2*youngPeriod + 2*poolTick)
		if synctest.Wait(); changes.Load() != 2*limit || checks.Load() != 2 {
			t.Errorf("%d changes and %d checks have started in the end", changes.Load(), checks.Load())
		}
	})
}

func TestBackgroundWorkYieldsToABurstButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := &Dispatcher{}
		d.changes, d.checks = newPools()
		expect := func(want time.Duration) {
			t.Helper()
			began := time.Now()
			if d.Yield(t.Context()); time.Since(began) != want {
				t.Errorf("it waited %s, want %s", time.Since(began), want)
			}
		}
		expect(0)
		d.changes.burstAt = time.Now()
		expect(burstOverAfter)
		d.checks.burstAt = time.Now().Add(time.Hour)
		expect(maxYield)
	})
}
