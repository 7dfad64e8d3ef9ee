package server

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/flotilla-dev/flotilla/pkg/member/lease"
)

// replica campaigns on a simulated clock, which a real host cannot share.
type replica struct {
	cutOff, running atomic.Bool
	// slept is for how long its machine has been suspended, which only the wall clock shows.
	slept atomic.Int64
	// mayWrite is that of its latest term.
	mayWrite atomic.Pointer[func() error]
	stop     func()
}

func (r *replica) clock() lease.Clock {
	system := lease.SystemClock()
	return func() lease.Instant {
		now := system()
		now.Wall = now.Wall.Add(time.Duration(r.slept.Load()))
		return now
	}
}

func startReplica(t *testing.T, host *fake.Clientset) *replica {
	t.Helper()
	r, client := &replica{}, &fake.Clientset{}
	client.AddReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if r.cutOff.Load() {
			return true, nil, errors.New("cut off")
		}
		// The fake does not refuse a stale update by itself.
		if update, ok := action.(clienttesting.UpdateActionImpl); ok {
			lease := update.Object.(*coordinationv1.Lease)
			if stored, err := host.CoordinationV1().Leases("ns").Get(t.Context(), leaseName, metav1.GetOptions{}); err != nil || stored.ResourceVersion != lease.ResourceVersion {
				return true, nil, errors.New("conflict")
			}
			lease.ResourceVersion += "1"
		}
		object, err := host.Invokes(action, nil)
		return true, object, err
	})
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() {
		ended <- lead(ctx, client.CoordinationV1(), "ns", r.clock(), func(ctx context.Context, mayWrite func() error) error {
			r.mayWrite.Store(&mayWrite)
			r.running.Store(true)
			<-ctx.Done()
			r.running.Store(false)
			return ctx.Err()
		})
	}()
	r.stop = func() {
		cancel()
		must(t, <-ended)
	}
	synctest.Wait()
	return r
}

// awaitTakeover fails if both replicas ever run, or if next does not in time.
func awaitTakeover(t *testing.T, leader, next *replica, limit time.Duration) {
	t.Helper()
	for start := time.Now(); !next.running.Load(); synctest.Wait() {
		if time.Since(start) > limit {
			t.Fatalf("nobody took over within %s", limit)
		}
		time.Sleep(50 * time.Millisecond)
	}
	if leader.running.Load() {
		t.Fatal("both replicas run the controllers")
	}
}

func TestALeaderThatIsCutOffStopsFirstAndCanLeadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := fake.NewClientset()
		first := startReplica(t, host)
		defer first.stop()
		second := startReplica(t, host)
		time.Sleep(time.Minute)
		if !first.running.Load() || second.running.Load() {
			t.Fatal("the first replica is not the only leader")
		}
		first.cutOff.Store(true)
		awaitTakeover(t, first, second, 15*time.Second)
		first.cutOff.Store(false)
		second.stop()
		awaitTakeover(t, second, first, 3*time.Second)
	})
}

func TestALeaderThatSeesAnotherHolderStopsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := fake.NewClientset()
		leader := startReplica(t, host)
		defer leader.stop()
		lease, err := host.CoordinationV1().Leases("ns").Get(t.Context(), leaseName, metav1.GetOptions{})
		must(t, err)
		lease.Spec.HolderIdentity, lease.ResourceVersion = new("another"), "2"
		_, err = host.CoordinationV1().Leases("ns").Update(t.Context(), lease, metav1.UpdateOptions{})
		must(t, err)
		time.Sleep(retryPeriod + retryPeriod/4)
		if leader.running.Load() {
			t.Error("it still runs the controllers")
		}
	})
}

func TestALeaderThatWakesWritesNothingUntilItHasStartedAfresh(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader := startReplica(t, fake.NewClientset())
		defer leader.stop()
		time.Sleep(time.Minute)
		beforeSleep := *leader.mayWrite.Load()
		must(t, beforeSleep())

		leader.slept.Store(int64(leaseDuration))
		if beforeSleep() == nil {
			t.Error("it may write on waking")
		}
		time.Sleep(3 * retryPeriod)
		if beforeSleep() == nil {
			t.Error("the controllers that slept may write again, although another replica may have led meanwhile")
		}
		must(t, (*leader.mayWrite.Load())())
	})
}
