package bundle

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// A job that has failed is begun again after firstJobRetry, and after twice as long each further time.
const firstJobRetry, lastJobRetry = time.Second, 30 * time.Second

// job is slow work that a decision needs the result of, and must not occupy a worker with. It belongs to the decisions of one Bundle.
type job[T any] struct {
	// running is nil between attempts.
	running chan attempt[T]
	cancel  context.CancelFunc
	// last is the latest attempt that has ended.
	last     *attempt[T]
	failures int
	retryAt  time.Time
}

type attempt[T any] struct {
	result T
	err    error
}

// poll returns the latest attempt that has ended, or nil. It begins one if that is due, and has the Bundle decided again when there is news.
func (j *job[T]) poll(c *Controller, owner manifest.Owner, work func(context.Context) (T, error)) *attempt[T] {
	select {
	case ended := <-j.running:
		if j.running, j.last = nil, &ended; ended.err != nil {
			j.retryAt = time.Now().Add(min(firstJobRetry<<min(j.failures, 10), lastJobRetry))
			j.failures++
		}
	default:
	}
	switch {
	case j.running != nil || j.last != nil && j.last.err == nil:
	case time.Now().Before(j.retryAt):
		c.decisions.AddAfter(owner, time.Until(j.retryAt))
	default:
		ctx, cancel := context.WithCancel(c.life)
		running := make(chan attempt[T], 1)
		j.running, j.cancel = running, cancel
		go func() {
			defer cancel()
			result, err := work(ctx)
			running <- attempt[T]{result, err}
			c.decisions.Add(owner)
		}()
	}
	return j.last
}

// stop ends an attempt that nobody waits for any more.
func (j *job[T]) stop() {
	if j.cancel != nil {
		j.cancel()
	}
}
