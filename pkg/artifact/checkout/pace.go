package checkout

import (
	"context"
	"fmt"
	"io"
	"time"

	"k8s.io/utils/clock"
)

const (
	// A call trickles if it takes longer than trickleTime for trickleBytes.
	// The time is long, because a Git server sends next to nothing while it makes a pack.
	trickleBytes = 32 << 10
	trickleTime  = time.Minute
	// largeBytes is how much a call may read before it needs a turn as a large one.
	largeBytes = 1 << 20
)

// Pace follows the answers of one call, which come one after the other. It ends a call that trickles or takes too
// long, and makes a large one wait for its turn.
type Pace struct {
	options          Options
	ctx              context.Context
	cancel           context.CancelCauseFunc
	deadline, silent clock.Timer
	// recent counts the bytes since the timer for silence was set.
	received, recent int64
	leaveLarge       func()
}

// Begin starts a call, which is to use the returned context, and to finish with End.
func Begin(ctx context.Context, options Options) (context.Context, *Pace) {
	p := &Pace{options: options}
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	p.deadline = options.Clock.AfterFunc(options.Limits.Time, func() {
		p.cancel(fmt.Errorf("it was not fetched within %s", options.Limits.Time))
	})
	p.silent = options.Clock.AfterFunc(trickleTime, func() {
		p.cancel(fmt.Errorf("the server sends less than %d KiB in %s", trickleBytes>>10, trickleTime))
	})
	return p.ctx, p
}

// End takes the error of the call. If the call failed because it was ended, it returns the reason for that instead.
func (p *Pace) End(err error) error {
	if err != nil && p.ctx.Err() != nil {
		err = context.Cause(p.ctx)
	}
	p.deadline.Stop()
	p.silent.Stop()
	p.cancel(nil)
	if p.leaveLarge != nil {
		p.leaveLarge()
	}
	return err
}

// Reader returns a reader for one answer.
func (p *Pace) Reader(answer io.Reader) io.Reader { return &pacedReader{pace: p, answer: answer} }

type pacedReader struct {
	pace   *Pace
	answer io.Reader
}

func (r *pacedReader) Read(buffer []byte) (int, error) {
	p := r.pace
	if p.received > largeBytes && p.leaveLarge == nil && p.options.EnterLarge != nil {
		// The timer is stopped, because this wait is not the server's fault.
		p.silent.Stop()
		leave, err := p.options.EnterLarge(p.ctx)
		if err != nil {
			p.cancel(err)
			return 0, err
		}
		p.leaveLarge = leave
		p.silent.Reset(trickleTime)
	}
	n, err := r.answer.Read(buffer)
	p.received += int64(n)
	p.recent += int64(n)
	if p.recent >= trickleBytes {
		p.recent = 0
		p.silent.Reset(trickleTime)
	}
	return n, err
}
