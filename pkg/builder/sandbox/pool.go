package sandbox

import (
	"context"
	"errors"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// Most charts render in a small process, and in a fraction of its time.
	smallMemory, smallCPU = 64 << 20, 2 * time.Second
	maxSmallProcesses     = 4
	// mediumMemory lets several large charts render at once.
	mediumMemory = 256 << 20
	// leastMemory is too little for all but the simplest charts, so no process is started with less.
	leastMemory = 32 << 20
)

// errNoMemory may pass, because the server's own use of memory changes.
var errNoMemory = errors.New("rendering takes more memory than the server has left now; " +
	"if that lasts, the memory limit of its container has to be raised")

// size is one of the sizes of process in which a render is tried.
type size struct {
	Limits
	// lane bounds the memory of the processes that run at once. Small ones have a lane of their own, so that
	// a chart that never ends does not hold up ordinary ones.
	lane *semaphore.Weighted
}

// pool hands out the memory that children may have together.
type pool struct {
	// sizes begin with the smallest.
	sizes []size
	// left returns how much memory the server leaves for children now.
	left func() int64

	// head is held by the one caller who waits for memory, so that smaller ones do not overtake it for ever.
	head     *semaphore.Weighted
	granted  atomic.Int64
	returned chan struct{}
}

// newPool returns a pool of at most half of the container's limit.
func newPool(limits Limits, containerLimit int64, left func() int64) *pool {
	total := containerLimit / 2
	small := min(smallMemory, limits.Memory)
	smallProcesses := min(max(total/4/small, 1), maxSmallProcesses)
	largest := min(max(total-smallProcesses*small, small), limits.Memory)

	smallLane, largeLane := semaphore.NewWeighted(smallProcesses*small), semaphore.NewWeighted(largest)
	sizes := []size{
		{Limits{CPU: min(smallCPU, limits.CPU), Memory: small}, smallLane},
		{Limits{CPU: limits.CPU, Memory: min(mediumMemory, largest)}, largeLane},
		{Limits{CPU: limits.CPU, Memory: largest}, largeLane},
	}
	return &pool{
		sizes:    slices.CompactFunc(sizes, func(a, b size) bool { return a.Limits == b.Limits }),
		left:     left,
		head:     semaphore.NewWeighted(1),
		returned: make(chan struct{}, 1),
	}
}

// take waits until a process of a size may start. It grants less than the size only if the server leaves
// no more even with no other child. The caller calls giveBack when the process has ended.
func (p *pool) take(ctx context.Context, s size) (granted int64, giveBack func(), err error) {
	if err := s.lane.Acquire(ctx, s.Memory); err != nil {
		return 0, nil, err
	}
	granted, err = p.grant(ctx, s.Memory)
	if err != nil {
		s.lane.Release(s.Memory)
		return 0, nil, err
	}
	return granted, func() {
		p.granted.Add(-granted)
		select {
		case p.returned <- struct{}{}:
		default:
		}
		s.lane.Release(s.Memory)
	}, nil
}

func (p *pool) grant(ctx context.Context, wanted int64) (int64, error) {
	if err := p.head.Acquire(ctx, 1); err != nil {
		return 0, err
	}
	defer p.head.Release(1)
	for {
		others := p.granted.Load()
		if p.left()-others >= wanted {
			p.granted.Add(wanted)
			return wanted, nil
		}
		if others == 0 {
			return p.grantTheRest(wanted)
		}
		select {
		case <-p.returned:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// grantTheRest is for the only child, when the server leaves it less than it wants.
func (p *pool) grantTheRest(wanted int64) (int64, error) {
	// Some of what the server holds is garbage.
	debug.FreeOSMemory()
	rest := min(p.left(), wanted)
	if rest < leastMemory {
		return 0, errNoMemory
	}
	p.granted.Add(rest)
	return rest, nil
}
