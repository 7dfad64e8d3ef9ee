// Package sandbox renders charts and builds sources in child processes of the same program.
// It lets equal requests share one render.
package sandbox

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"sync"

	"k8s.io/utils/lru"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
)

// cacheBytes bounds the outputs that are kept for whoever asks next.
const cacheBytes = 64 << 20

// rememberedSizes bounds the charts of which the runner knows that they need more than a small process.
const rememberedSizes = 1000

// Turn says who a render is for.
type Turn struct {
	Owner manifest.Owner
	// Routine is true if nobody is waiting, as after a restart.
	// Such renders have a process of their own, and so delay no other.
	Routine bool
}

type key [sha256.Size]byte

// usedChart is an archive as one Bundle uses it.
type usedChart struct {
	owner  manifest.Owner
	digest string
}

// Runner is safe for concurrent use.
type Runner struct {
	changes, checks *budget.Gate
	builds          *budget.Gate
	pool            *pool
	idle            idleChildren
	// firstSize has, for a usedChart, the index of the size in which it last rendered, unless that is the smallest.
	firstSize *lru.Cache

	mu sync.Mutex
	// cache has a *chart.Output for a key, or nil if that request draws, so that no two may share its result.
	cache  *lru.Cache
	cached int
	// running has a channel for each render under way, which is closed when it ends.
	running map[key]chan struct{}
}

// New returns a runner. The program must have called ServeIfChild.
func New(limits Limits) *Runner { return newRunner(limits, machine{os.DirFS("/")}) }

func newRunner(limits Limits, m machine) *Runner {
	share := int64(min(max(runtime.GOMAXPROCS(0), 2), 4))
	r := &Runner{
		changes:   budget.NewGate(share, share+1),
		checks:    budget.NewGate(1, 2),
		builds:    budget.NewGate(share, share+1),
		pool:      newPool(limits, m.limit(), m.left),
		firstSize: lru.New(rememberedSizes),
		running:   map[key]chan struct{}{},
	}
	r.cache = lru.NewWithEvictionFunc(0, func(_ lru.Key, value any) { r.cached -= sizeOf(value.(*chart.Output)) })
	return r
}

// Render returns the output for a request. An error says nothing of the chart, and may pass.
func (r *Runner) Render(
	ctx context.Context, turn Turn, archive chart.Archive, request *chart.Request,
) (*chart.Output, error) {
	digest := sha256.New()
	digest.Write([]byte(archive.Digest))
	if err := json.NewEncoder(digest).Encode(request); err != nil {
		return nil, err
	}
	k := key(digest.Sum(nil))
	gate := r.changes
	if turn.Routine {
		gate = r.checks
	}
	for {
		output, other := r.lookup(k)
		if output != nil {
			return output, nil
		}
		if other != nil {
			select {
			case <-other:
				continue
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		// The turn comes before the claim, so that nobody waits for a render that is itself only waiting.
		leave, err := gate.Enter(ctx, turn.Owner.Share(), 1)
		if err != nil {
			return nil, err
		}
		if finish := r.claim(k); finish != nil {
			output, err := r.run(ctx, turn, archive, request)
			finish(output)
			leave()
			return output, err
		}
		leave()
	}
}

// run renders a chart, beginning in the size of process that it last needed.
func (r *Runner) run(
	ctx context.Context, turn Turn, archive chart.Archive, request *chart.Request,
) (*chart.Output, error) {
	data, err := archive.Read(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading its archive: %w", err)
	}
	metrics.ChartRenders.Inc()
	used := usedChart{turn.Owner, archive.Digest}
	remembered, _ := r.firstSize.Get(used)
	index, _ := remembered.(int)
	ended, index, err := r.runInGrowingSizes(ctx, turn.Owner.Share(), job{Archive: data, Request: request}, index)
	if err != nil {
		return nil, err
	}
	// Finding a layout takes several renders, and so says nothing of what one needs.
	if index > 0 && ended.output.Failure == nil && !request.FindLayout {
		r.firstSize.Add(used, index)
	}
	return ended.output, nil
}

// runInGrowingSizes tries ever larger processes, from the size with an index on, until the job fits in one or has
// passed the limits. It returns the index of the last size.
func (r *Runner) runInGrowingSizes(ctx context.Context, share string, j job, index int) (ending, int, error) {
	largest := r.pool.sizes[len(r.pool.sizes)-1]
	for ; ; index++ {
		s := r.pool.sizes[index]
		ended, err := r.runInSize(ctx, share, j, s)
		canHaveMemory := ended.outOfMemory && s.Memory < largest.Memory
		canHaveCPU := ended.outOfCPU && s.CPU < largest.CPU
		if err != nil || (!canHaveMemory && !canHaveCPU) {
			return ended, index, err
		}
	}
}

func (r *Runner) runInSize(ctx context.Context, share string, j job, s size) (ending, error) {
	// A child that has had other jobs has less than its limits left. So only such a one is used again whose
	// failure is no verdict on the chart, because a larger one would be tried next.
	largest := r.pool.sizes[len(r.pool.sizes)-1]
	mayBeUsedAgain := s.CPU < largest.CPU && s.Memory < largest.Memory
	var c *child
	if mayBeUsedAgain {
		c = r.idle.take(share)
	}
	if c == nil {
		var err error
		c, err = r.start(ctx, s)
		if err != nil {
			return ending{}, err
		}
	}
	ended, err := c.run(ctx, j)
	if ended.livesOn && mayBeUsedAgain {
		r.idle.keep(share, c)
	} else {
		_ = c.stop() // The job's ending has been read already.
	}
	if ended.outOfMemory && c.limits.Memory < s.Memory {
		// This is no verdict on the chart, and must not be kept as one.
		return ending{}, errNoMemory
	}
	return ended, err
}

func (r *Runner) start(ctx context.Context, s size) (*child, error) {
	done := r.idle.makeRoom()
	granted, giveBack, err := r.pool.take(ctx, s)
	done()
	if err != nil {
		return nil, err
	}
	return startChild(Limits{CPU: s.CPU, Memory: granted}, giveBack)
}

// lookup returns the output of an equal request or, if one is being rendered, a channel that is closed when that ends.
func (r *Runner) lookup(k key) (*chart.Output, <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, _ := r.cache.Get(k)
	output, _ := value.(*chart.Output)
	return output, r.running[k]
}

// claim returns nil if somebody was faster.
// Otherwise the caller is to render, and to call finish with its output or nil.
func (r *Runner) claim(k key) (finish func(*chart.Output)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, known := r.cache.Get(k)
	switch {
	case known && value.(*chart.Output) == nil:
		return func(*chart.Output) {}
	case known || r.running[k] != nil:
		return nil
	}
	r.running[k] = make(chan struct{})
	return func(output *chart.Output) { r.finish(k, output) }
}

func (r *Runner) finish(k key, output *chart.Output) {
	r.mu.Lock()
	defer r.mu.Unlock()
	close(r.running[k])
	delete(r.running, k)
	if output == nil {
		return
	}
	if output.Drew() {
		output = nil
	}
	r.cache.Add(k, output)
	for r.cached += sizeOf(output); r.cached > cacheBytes; {
		r.cache.RemoveOldest()
	}
}

func sizeOf(output *chart.Output) int {
	const entryBytes = 256
	if output == nil {
		return entryBytes
	}
	return entryBytes + output.Size()
}
