package budget

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"
)

const (
	// Light is how many bytes a computation may go through without a turn. That takes a few milliseconds.
	Light = 256 << 10
	// MaxTime is for how long one computation may keep its turn. The limits in bytes end nearly all far sooner.
	MaxTime = 20 * time.Second
)

// ErrTooSlow is the error of a computation that has had its time.
var ErrTooSlow = Exceeded("the work takes more than %s", MaxTime)

// LimitError says that an input asks for more than a limit allows.
type LimitError struct{ message string }

// Error names the limit.
func (e *LimitError) Error() string { return e.message }

// Exceeded returns a *LimitError.
func Exceeded(format string, arguments ...any) error {
	return &LimitError{fmt.Sprintf(format, arguments...)}
}

// IsLimit reports whether an error is, or wraps, a *LimitError.
func IsLimit(err error) bool {
	_, is := errors.AsType[*LimitError](err)
	return is
}

// NewTurns returns a gate for meters, at which a namespace gets half of the cores. It admits
// four computations at most, because each can hold the decoded manifests of a whole Bundle.
func NewTurns() *Gate {
	total := int64(min(max(runtime.GOMAXPROCS(0), 2), 4))
	return NewGate(total/2, total)
}

// Meter is charged for one computation, before each step. Once that is no longer light, the meter
// waits for a turn of its namespace, and keeps it until Close. A nil *Meter allows everything at once.
// It is not safe for concurrent use.
type Meter struct {
	ctx       context.Context
	turns     *Gate
	namespace string

	charged int64
	// deadline is set once the meter has its turn.
	deadline time.Time
	leave    func()
	err      error
}

// NewMeter returns a meter for work that is to end with ctx. With no gate, it never waits.
func NewMeter(ctx context.Context, turns *Gate, namespace string) *Meter {
	return &Meter{ctx: ctx, turns: turns, namespace: namespace}
}

// NewLightMeter returns a meter that fails where another would wait for a turn.
func NewLightMeter(ctx context.Context) *Meter {
	return &Meter{ctx: ctx, deadline: time.Unix(0, 0)}
}

// Charge is told how many bytes the next step goes through. After an error the step must not be made.
func (m *Meter) Charge(bytes int) error {
	if m == nil || m.err != nil {
		return m.Err()
	}
	m.charged += int64(bytes)
	m.err = m.ctx.Err()
	if m.err != nil || m.charged <= Light {
		return m.err
	}
	switch {
	case m.deadline.IsZero():
		if m.turns != nil {
			m.leave, m.err = m.turns.Enter(m.ctx, m.namespace, 1)
		}
		m.deadline = m.now().Add(MaxTime)
	case m.now().After(m.deadline):
		m.err = ErrTooSlow
	}
	return m.err
}

// now reads the clock of the meter's gate, or the real one if the meter has no gate.
func (m *Meter) now() time.Time {
	if m.turns == nil {
		return time.Now()
	}
	return m.turns.clock.Now()
}

// Err returns the error that ended the computation, if one did. Whatever was computed since then means nothing.
func (m *Meter) Err() error {
	if m == nil {
		return nil
	}
	return m.err
}

// Charged returns the sum of all charges. Tests hold it against what was allocated.
func (m *Meter) Charged() int64 { return m.charged }

// Close gives back the turn.
func (m *Meter) Close() {
	if m != nil && m.leave != nil {
		m.leave()
	}
}
