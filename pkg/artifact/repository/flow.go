package repository

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"k8s.io/utils/clock"

	"github.com/flotilla-dev/flotilla/pkg/integration/call"
)

const (
	// An answer trickles if it takes longer than trickleTime for trickleBytes.
	trickleBytes = 32 << 10
	trickleTime  = 10 * time.Second
	// largeBytes is how much a fetch may read before it needs a turn as a large one.
	largeBytes = 1 << 20
)

var errTrickles = fmt.Errorf("the server sends less than %d KiB in %s", trickleBytes>>10, trickleTime)

// flow follows the answers of one fetch, which come one after the other. It ends one that trickles,
// makes a large fetch wait for its turn, and notes how long the server asks to be left alone.
type flow struct {
	next       http.RoundTripper
	clock      clock.WithDelayedExecution
	enterLarge func(context.Context) (leave func(), _ error)

	received   int
	leaveLarge func()
	retryAfter time.Duration
}

// end gives back the turn of a large fetch.
func (f *flow) end() {
	if f.leaveLarge != nil {
		f.leaveLarge()
	}
}

func (f *flow) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	response, err := f.next.RoundTrip(r.WithContext(ctx))
	if err != nil {
		cancel(nil)
		return nil, err
	}
	if response.StatusCode >= http.StatusBadRequest {
		f.retryAfter = call.RetryAfter(response.Header, f.clock.Now())
	}
	response.Request = r
	response.Body = &watchedBody{
		body:   response.Body,
		flow:   f,
		ctx:    ctx,
		cancel: cancel,
		timer:  f.clock.AfterFunc(trickleTime, func() { cancel(errTrickles) }),
	}
	return response, nil
}

// watchedBody cancels its request when its timer runs out.
type watchedBody struct {
	body   io.ReadCloser
	flow   *flow
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  clock.Timer
	// recent counts the bytes since the timer was set.
	recent int
}

func (b *watchedBody) Read(p []byte) (int, error) {
	if b.flow.received > largeBytes && b.flow.leaveLarge == nil {
		// The timer is stopped, because this wait is not the server's fault.
		b.timer.Stop()
		leave, err := b.flow.enterLarge(b.ctx)
		if err != nil {
			return 0, err
		}
		b.flow.leaveLarge = leave
		b.timer.Reset(trickleTime)
	}
	n, err := b.body.Read(p)
	b.flow.received += n
	b.recent += n
	if b.recent >= trickleBytes {
		b.recent = 0
		b.timer.Reset(trickleTime)
	}
	if err != nil && errors.Is(context.Cause(b.ctx), errTrickles) {
		return n, errTrickles
	}
	return n, err
}

func (b *watchedBody) Close() error {
	b.timer.Stop()
	defer b.cancel(nil)
	return b.body.Close()
}
