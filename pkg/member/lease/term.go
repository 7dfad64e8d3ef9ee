// Package lease keeps a replica from writing once its Lease may have passed to another.
//
// Leader election alone does not. A process that wakes from a pause goes on with what it was doing, and takes
// seconds to learn that it no longer leads. In that time it would undo the work of the new leader.
package lease

import (
	"errors"
	"sync"
	"time"
)

// ErrOver is the error of a write that was not sent, because another replica may lead by now.
var ErrOver = errors.New("this replica no longer holds the Lease")

// Instant is a reading of both of the machine's clocks. Neither is enough alone: the monotonic clock
// stands still while the machine is suspended, and the wall clock can be set back.
type Instant struct {
	Monotonic time.Duration
	Wall      time.Time
}

// Clock returns the present instant.
type Clock func() Instant

// SystemClock returns the machine's clock.
func SystemClock() Clock {
	start := time.Now()
	return func() Instant {
		now := time.Now()
		// Round strips the monotonic reading, which comparisons would otherwise use in place of the wall clock.
		return Instant{Monotonic: now.Sub(start), Wall: now.Round(0)}
	}
}

// Term is one unbroken stretch of holding the Lease. Once it is over it stays so, even if the Lease is renewed
// later: another replica may have led in between, and so all that was decided in this term may be out of date.
type Term struct {
	clock    Clock
	validity time.Duration

	mu      sync.Mutex
	begun   bool
	over    bool
	renewed Instant
}

// NewTerm returns a term that begins with its first renewal, and lasts for validity after the latest.
func NewTerm(clock Clock, validity time.Duration) *Term {
	return &Term{clock: clock, validity: validity}
}

// Renew calls a function that writes the Lease, and extends the term if that succeeds.
func (t *Term) Renew(write func() error) error {
	// Other replicas count from when they see the write, which is no earlier than this.
	sent := t.clock()
	if err := write(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endIfExpired()
	t.begun = true
	t.renewed = sent
	return nil
}

// End ends the term now.
func (t *Term) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.over = true
}

// Check returns ErrOver unless the term is running.
func (t *Term) Check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endIfExpired()
	if t.over || !t.begun {
		return ErrOver
	}
	return nil
}

// endIfExpired expects the lock to be held.
func (t *Term) endIfExpired() {
	now := t.clock()
	elapsed := max(now.Monotonic-t.renewed.Monotonic, now.Wall.Sub(t.renewed.Wall))
	if t.begun && elapsed >= t.validity {
		t.over = true
	}
}
