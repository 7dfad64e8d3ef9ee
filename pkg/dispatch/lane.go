package dispatch

import (
	"context"
	"errors"
	"reflect"
	"time"

	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/fairqueue"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/metrics"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/render"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// lane is the queue of one member. It lasts as long as the connection.
type lane struct {
	name    string
	uid     types.UID
	cluster *member.Cluster
	queue   workqueue.TypedDelayingInterface[manifest.Owner]
}

// Connect starts work in a member whose identity has been checked.
// The caller closes any earlier connection.
func (d *Dispatcher) Connect(name string, uid types.UID, cluster *member.Cluster) {
	l := &lane{name: name, uid: uid, cluster: cluster, queue: fairqueue.New("", func(owner manifest.Owner) bool {
		a := d.Assignment(owner, name)
		return a != nil && a.Routine
	})}
	context.AfterFunc(cluster.Context(), l.queue.ShutDown)
	d.restart(name, func() bool {
		d.lanes[name] = l
		return true
	})
	go d.run(l)
	go cluster.Survey()
}

// Disconnect ends work in a member, and drops what was known of its state.
func (d *Dispatcher) Disconnect(name string) {
	d.restart(name, func() bool {
		for owner := range d.unassigned {
			remove(d.unassigned, owner, name)
		}
		delete(d.lanes, name)
		return true
	})
}

// Pause stops or allows writes to a member, with effect on the very next one.
func (d *Dispatcher) Pause(name string, paused bool) {
	d.restart(name, func() bool {
		was := d.paused.Has(name)
		if d.paused.Delete(name); paused {
			d.paused.Insert(name)
		}
		return was != paused
	})
}

// restart makes a change to a member. If it reports one, all of the member's assignments are carried out anew.
func (d *Dispatcher) restart(name string, change func() bool) {
	d.mu.Lock()
	var owners []manifest.Owner
	if change() {
		owners = d.assigned[name].UnsortedList()
	}
	for _, owner := range owners {
		b, s := d.slot(owner, name)
		b.change(s, s.restart)
	}
	l := d.lanes[name]
	d.mu.Unlock()
	for _, owner := range owners {
		if l != nil {
			l.queue.Add(owner)
		}
	}
}

// Depth returns how many Bundles wait in the queues of all members.
func (d *Dispatcher) Depth() int {
	d.mu.RLock()
	lanes := make([]*lane, 0, len(d.lanes))
	for _, l := range d.lanes {
		lanes = append(lanes, l)
	}
	d.mu.RUnlock()
	depth := 0
	for _, l := range lanes {
		depth += l.queue.Len()
	}
	return depth
}

// run starts a worker for each item, so that an idle member holds none.
func (d *Dispatcher) run(l *lane) {
	workers := make(chan struct{}, l.cluster.Inflight())
	for {
		workers <- struct{}{}
		owner, closed := l.queue.Get()
		if closed || l.cluster.Context().Err() != nil {
			return
		}
		go func() {
			defer utilruntime.HandleCrash()
			d.work(l, owner)
			l.queue.Done(owner)
			<-workers
		}()
	}
}

// work carries out one assignment.
func (d *Dispatcher) work(l *lane, owner manifest.Owner) {
	d.mu.Lock()
	b, s := d.slot(owner, l.name)
	// What was decided for a member that has left must not befall one that joins under its name.
	if s == nil || s.Assignment.Idle() || d.lanes[l.name] != l || s.Assignment.Member.UID != l.uid {
		d.mu.Unlock()
		return
	}
	a, epoch, hurry, paused := s.Assignment, s.epoch, s.hurry, d.paused.Has(l.name)
	s.hurry = false
	d.mu.Unlock()

	s.working.Lock()
	if hurry {
		s.memory.Hurry()
	}
	var result delivery.Result
	if order, err := a.Order(owner, d.bundles.Peers(l.name)); err != nil {
		result.Report = renderFailure(a, err)
	} else {
		if paused && order.Halt == "" {
			order.Halt = v1alpha1.ReasonMemberPaused
		}
		order.Superseded = func() bool {
			d.mu.RLock()
			defer d.mu.RUnlock()
			return s.epoch != epoch
		}
		s.objects, order.Pace = order.Objects, d.paceOf(order.Objects)
		result = delivery.Sync(l.cluster.Context(), l.cluster, order, &s.memory)
	}
	s.working.Unlock()

	if len(result.Notes) > 0 {
		d.bundles.Noted(owner, l.name, result.Notes)
	}
	if l.cluster.Context().Err() == nil {
		d.report(owner, b, s, epoch, &result.Report)
	}
	if !result.RetryAt.IsZero() {
		l.queue.AddAfter(owner, time.Until(result.RetryAt))
	}
}

func (d *Dispatcher) report(owner manifest.Owner, b *book, s *slot, epoch int, report *delivery.Report) {
	d.mu.Lock()
	news := s.epoch == epoch && !reflect.DeepEqual(s.Report, report)
	if news {
		b.change(s, func() { s.Report = report })
		if !s.since.IsZero() && delivery.Applied(report.State, report.Reason) {
			metrics.DeliveryDuration.Observe(time.Since(s.since).Seconds())
			s.since = time.Time{}
			d.delivered.Store(time.Now().UnixNano())
		}
	}
	outstanding, members := b.outstanding, len(b.slots)
	d.mu.Unlock()
	if news {
		d.bundles.Progressed(owner, outstanding, members)
	}
}

func renderFailure(a *plan.Assignment, err error) delivery.Report {
	report := delivery.Report{State: v1alpha1.StateFailed, Reason: v1alpha1.ReasonRenderFailed, Message: delivery.Shorten(err.Error()), Jobs: a.Jobs}
	if failure, ok := errors.AsType[*render.Error](err); ok {
		report.Objects = []v1alpha1.ObjectStatus{{
			ObjectReference: failure.ID.Reference(), State: report.State, Reason: report.Reason, Message: delivery.Shorten(failure.Err.Error()),
		}}
	}
	return report
}
