package server

import (
	"context"
	"fmt"
	"os"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/member/lease"
)

const (
	leaseName = "flotilla"
	// A leader that cannot renew gives up within retryPeriod+renewDeadline, three seconds before
	// another may take over. One that is killed is replaced within leaseDuration and two jittered periods.
	leaseDuration = 10 * time.Second
	renewDeadline = 6 * time.Second
	retryPeriod   = time.Second
	// writeValidity is for how long after a renewal the leader may send writes. The rest of
	// leaseDuration lets the last of them arrive before another replica takes over.
	writeValidity = 8 * time.Second
)

// controlFunc runs the controllers until ctx ends. They ask mayWrite as they send each write, unless it is nil.
type controlFunc func(ctx context.Context, mayWrite func() error) error

// renewingLock extends a term with each write of the Lease. The elector writes it only to take or to keep it.
type renewingLock struct {
	resourcelock.Interface
	term *lease.Term
}

func (l renewingLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.term.Renew(func() error { return l.Interface.Create(ctx, record) })
}

func (l renewingLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.term.Renew(func() error { return l.Interface.Update(ctx, record) })
}

// lead calls run whenever this replica holds the Lease, with a context that ends
// as soon as it does not. It returns when ctx ends or run fails.
func lead(
	ctx context.Context, leases coordinationv1.LeasesGetter, namespace string, clock lease.Clock, run controlFunc,
) error {
	hostname, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("naming this replica: %w", err)
	}
	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: leaseName},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: hostname + "_" + string(uuid.NewUUID())},
	}
	defer release(context.WithoutCancel(ctx), lock)
	for ctx.Err() == nil {
		if err := serveTerm(ctx, lock, clock, run); err != nil {
			return err
		}
	}
	return nil
}

// serveTerm waits for the Lease and runs until it is lost. When it returns, so has run.
func serveTerm(ctx context.Context, lock resourcelock.Interface, clock lease.Clock, run controlFunc) error {
	term := lease.NewTerm(clock, writeValidity)
	defer term.End()
	elected := make(chan context.Context, 1)
	// ReleaseOnCancel is left off: it would release before run has returned, and
	// would keep a leader that is cut off from the host running while it tries.
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name:          leaseName,
		Lock:          renewingLock{lock, term},
		LeaseDuration: leaseDuration,
		RenewDeadline: renewDeadline,
		RetryPeriod:   retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) { elected <- leading },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("setting up leader election: %w", err)
	}
	ctx, resign := context.WithCancel(ctx)
	ended := make(chan struct{})
	defer func() {
		resign()
		<-ended
	}()
	go func() {
		defer close(ended)
		elector.Run(ctx)
	}()
	var leading context.Context
	select {
	case leading = <-elected:
	case <-ended:
		return nil
	}
	// The elector goes on trying until its deadline, even once it has seen another holder.
	go wait.UntilWithContext(leading, func(context.Context) {
		if !elector.IsLeader() || term.Check() != nil {
			term.End()
			resign()
		}
	}, retryPeriod/10)
	klog.InfoS("Holding the Lease; starting the controllers")
	err = run(leading, term.Check)
	if leading.Err() != nil {
		klog.InfoS("Stopped the controllers")
		return nil
	}
	return err
}

// release lets another replica take over without waiting for the Lease to run out.
func release(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := clearHolder(ctx, lock); err != nil {
		klog.ErrorS(err, "Cannot release the Lease; it will run out")
	}
}

// clearHolder takes this replica's name off the Lease, if it is there.
func clearHolder(ctx context.Context, lock resourcelock.Interface) error {
	record, _, err := lock.Get(ctx)
	if err != nil {
		return err
	}
	if record.HolderIdentity != lock.Identity() {
		return nil
	}
	record.HolderIdentity = ""
	record.LeaseDurationSeconds = 1
	return lock.Update(ctx, *record)
}
