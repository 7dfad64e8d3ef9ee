// Package background runs slow work that a decision needs the result of, and must not occupy a worker with.
package background

import (
	"context"
	"time"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// A job that has failed is begun again after firstRetry, and after twice as long each further time, up to LastRetry.
const (
	firstRetry = time.Second
	LastRetry  = 30 * time.Second
)

// Runner is what all jobs of a controller share.
type Runner struct {
	// Life ends all jobs.
	Life  context.Context
	Clock clock.PassiveClock
	// Wake has a Bundle decided again after some time, which may be zero.
	Wake func(manifest.Owner, time.Duration)
}

// Job is one piece of such work. It belongs to the decisions of one Bundle, and its zero value has not begun.
type Job[T any] struct {
	// running is nil between attempts.
	running chan Attempt[T]
	cancel  context.CancelFunc
	// last is the latest attempt that has ended.
	last    *Attempt[T]
	pause   time.Duration
	retryAt time.Time
}

// Attempt is how one try at a job has ended.
type Attempt[T any] struct {
	Result T
	Err    error
}

// Poll returns the latest attempt that has ended, or nil. It begins one if that is due, and wakes the Bundle when
// there is news.
func (j *Job[T]) Poll(r Runner, owner manifest.Owner, work func(context.Context) (T, error)) *Attempt[T] {
	now := r.Clock.Now()
	select {
	case ended := <-j.running:
		j.running = nil
		j.last = &ended
		j.pause = min(max(2*j.pause, firstRetry), LastRetry)
		j.retryAt = now.Add(j.pause)
	default:
	}
	succeeded := j.last != nil && j.last.Err == nil
	switch {
	case j.running != nil || succeeded:
	case now.Before(j.retryAt):
		r.Wake(owner, j.retryAt.Sub(now))
	default:
		j.begin(r, owner, work)
	}
	return j.last
}

func (j *Job[T]) begin(r Runner, owner manifest.Owner, work func(context.Context) (T, error)) {
	ctx, cancel := context.WithCancel(r.Life)
	running := make(chan Attempt[T], 1)
	j.running = running
	j.cancel = cancel
	go func() {
		defer cancel()
		result, err := work(ctx)
		running <- Attempt[T]{result, err}
		r.Wake(owner, 0)
	}()
}

// Stop ends an attempt that nobody waits for any more.
func (j *Job[T]) Stop() {
	if j.cancel != nil {
		j.cancel()
	}
}
