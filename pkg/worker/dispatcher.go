package worker

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/builder/sandbox"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/fairness/pacing"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
)

// reportBuffer is how many reports may be unread before workers have to wait.
const reportBuffer = 1024

// Options are the same for all members.
type Options struct {
	Connection member.Options
	// ProbeInterval is how often each member is asked whether it is there.
	ProbeInterval time.Duration
	// SettleTime is how long pods with no readiness probe must run before they count as Ready.
	SettleTime time.Duration
	// Turns, if set, is where heavy renders and health checks wait.
	Turns *budget.Gate
	// Charts renders charts. DeliveredObjects bounds what those of one namespace render for all members.
	Charts           *sandbox.Runner
	DeliveredObjects int64
	// Clock runs all timers. If it is nil, the real one does.
	Clock clock.WithTickerAndDelayedExecution
}

// Dispatcher finds the worker of each member, and holds the budgets that workers share.
type Dispatcher struct {
	// Templates has those that the assignments name.
	Templates template.Store

	options Options
	life    context.Context
	clock   clock.WithTickerAndDelayedExecution
	// workers holds a *worker for the name of each member that has settings or assignments.
	workers sync.Map
	reports chan assignment.Report
	backlog atomic.Pointer[assignment.Backlog]
	// queued is true if some worker may have had a delivery in its queues since they were last measured.
	queued atomic.Bool

	// pacer starts the work of all members.
	pacer *pacing.Queue
	// searches holds the workers whose member is yet to be searched, and searchBackoff counts their failures.
	searches      workqueue.TypedDelayingInterface[*worker]
	searchBackoff workqueue.TypedRateLimiter[*worker]
	// bulk is the rate that large Bundles share.
	bulk     *rate.Limiter
	renderer *prepare.Renderer
	// kept counts the bytes of renderings, copies those of records, and chartObjects the objects that charts render.
	kept, copies, chartObjects *budget.Allowance[*deliveryState]
}

// New returns a dispatcher whose connections and work end with ctx.
func New(ctx context.Context, options Options) *Dispatcher {
	if options.Clock == nil {
		options.Clock = clock.RealClock{}
	}
	searches := workqueue.TypedDelayingQueueConfig[*worker]{Clock: options.Clock}
	d := &Dispatcher{
		options:       options,
		life:          ctx,
		clock:         options.Clock,
		reports:       make(chan assignment.Report, reportBuffer),
		pacer:         pacing.New(options.Clock, pacing.DefaultPolicy(runtime.GOMAXPROCS(0))),
		searches:      workqueue.NewTypedDelayingQueueWithConfig(searches),
		searchBackoff: workqueue.NewTypedItemExponentialFailureRateLimiter[*worker](firstSearchRetry, lastSearchRetry),
		bulk:          rate.NewLimiter(bulkRate, bulkBurst),
		renderer:      prepare.NewRenderer(options.Turns, options.Charts),
		kept:          budget.NewAllowance[*deliveryState](keptBytes),
		copies:        budget.NewAllowance[*deliveryState](copyBytes),
		chartObjects:  budget.NewAllowance[*deliveryState](options.DeliveredObjects),
	}
	d.renderer.Clock = options.Clock
	context.AfterFunc(ctx, d.searches.ShutDown)
	go d.startSearches()
	go d.keepMeasuringQueues()
	return d
}

// Reports returns the channel on which all workers report. A worker that finds it
// full waits while holding its lock, so the reader must never call the dispatcher.
func (d *Dispatcher) Reports() <-chan assignment.Report { return d.reports }

// Configure says how to reach a member. With nil, the member has left.
func (d *Dispatcher) Configure(name string, settings *Settings) {
	d.with(name, func(w *worker) { w.configure(settings) })
}

// Reconnect has a member that is not connected tried at once, because a way to it has opened.
func (d *Dispatcher) Reconnect(name string) {
	d.with(name, func(w *worker) {
		w.probeAgain = w.probing
		if w.settings != nil && w.cluster == nil && !w.connectQueued {
			w.start(pacing.Change, w.probe)
		}
	})
}

// Pause stops or allows writes to a member, with effect on the very next one.
func (d *Dispatcher) Pause(name string, paused bool) {
	d.with(name, func(w *worker) { w.pause(paused) })
}

// Assign replaces what a Bundle is to do in a member.
func (d *Dispatcher) Assign(a *assignment.Assignment) {
	d.with(a.Member.Name, func(w *worker) { w.setAssignment(a.Owner, a) })
}

// Unassign ends a Bundle's work in a member. It removes no object.
func (d *Dispatcher) Unassign(name string, owner manifest.Owner) {
	d.with(name, func(w *worker) { w.setAssignment(owner, nil) })
}

// Assigned returns the Bundles that have an assignment in a member.
func (d *Dispatcher) Assigned(name string) (owners []manifest.Owner) {
	d.with(name, func(w *worker) {
		owners = slices.Collect(maps.Keys(w.deliveries))
	})
	return owners
}

// Ask has a question put to its member, as soon as that is connected. The answer comes as a report.
func (d *Dispatcher) Ask(question assignment.Question) {
	d.with(question.Member, func(w *worker) { w.ask(question) })
}

// SearchNow has some kinds of a member searched without waiting for the member's turn.
func (d *Dispatcher) SearchNow(name string, kinds []schema.GroupKind) {
	d.with(name, func(w *worker) { w.searchNow(kinds) })
}

// SetBacklog tells all workers how far the controller has decided.
func (d *Dispatcher) SetBacklog(backlog *assignment.Backlog) {
	d.backlog.Store(backlog)
	d.each((*worker).reviewHandOvers)
}

// Ping returns once every worker's lock could be taken, and the pacer has run a task.
func (d *Dispatcher) Ping() {
	d.each(func(*worker) {})
	ran := make(chan struct{})
	d.pacer.Add(pacing.Change, "", func() { close(ran) })
	<-ran
}

// with calls a function under the lock of a member's worker, which it makes if there is none.
func (d *Dispatcher) with(name string, call func(*worker)) {
	for done := false; !done; {
		found, ok := d.workers.Load(name)
		if !ok {
			found, _ = d.workers.LoadOrStore(name, newWorker(d, name))
		}
		w := found.(*worker)
		w.mu.Lock()
		// A worker that was retired since it was found is no longer in the map, so the next round makes a new one.
		done = !w.retired
		if done {
			call(w)
			w.retireIfUnused()
		}
		w.mu.Unlock()
	}
}

// each calls a function under the lock of each worker in turn.
func (d *Dispatcher) each(call func(*worker)) {
	for _, found := range d.workers.Range {
		w := found.(*worker)
		w.mu.Lock()
		call(w)
		w.mu.Unlock()
	}
}

func (d *Dispatcher) report(report assignment.Report) {
	select {
	case d.reports <- report:
	case <-d.life.Done():
	}
}

func (d *Dispatcher) keepMeasuringQueues() {
	ticker := d.clock.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C():
			d.measureQueues()
		case <-d.life.Done():
			return
		}
	}
}

func (d *Dispatcher) measureQueues() {
	if !d.queued.Swap(false) {
		// Visiting thousands of idle workers every second would be a tenth of the CPU at rest.
		return
	}
	depth := 0
	d.each(func(w *worker) {
		depth += w.depth()
		if w.checks.Len()+w.changes.Len() > 0 {
			d.queued.Store(true)
		}
	})
	if d.life.Err() == nil {
		metrics.MemberQueueDepth.Set(float64(depth))
	}
}
