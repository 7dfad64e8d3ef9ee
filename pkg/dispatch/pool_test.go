package dispatch

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAPoolBoundsItsTasksUntilTheirLeaseIsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, release := newPool(2), make(chan struct{})
		var started atomic.Int32
		expect := func(want int32) {
			t.Helper()
			if synctest.Wait(); started.Load() != want {
				t.Fatalf("%d tasks have started, want %d", started.Load(), want)
			}
		}
		for range 6 {
			p.run(func() { started.Add(1); <-release })
		}
		expect(2)
		release <- struct{}{}
		expect(3)
		time.Sleep(slotLease)
		expect(5)
		// A task that has lost its slot has none to pass on.
		release <- struct{}{}
		expect(5)
		close(release)
		expect(6)
		if time.Sleep(time.Second); p.taken != 0 || p.idleFor() != time.Second {
			t.Errorf("%d slots are still taken, and the pool is idle for %s", p.taken, p.idleFor())
		}
	})
}
