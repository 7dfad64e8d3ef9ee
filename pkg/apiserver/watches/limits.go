// Package watches bounds what the watches of users hold in memory.
//
// The generic server decodes up to a hundred events ahead for each watch, and keeps buffers of the size of the largest
// event until the watch ends. Here an event waits in the form in which etcd stores it, and is decoded when its client
// is ready for it. The size of a watch's largest event counts towards a limit for its user.
package watches

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
)

const (
	// These bound the number of open watches.
	maxOpenPerUser = 100
	maxOpen        = 2000

	// These bound the sum of the largest event of each open watch. A watch holds about four times that size.
	maxBytesPerUser = 48 << 20
	maxBytes        = 128 << 20
	// smallEvent is the size up to which an event does not count.
	smallEvent = 64 << 10

	// These bound the size of the objects that watches are reading from etcd for their initial events.
	maxStartingPerUser = 32 << 20
	maxStarting        = 96 << 20
	startTimeout       = 20 * time.Second

	// retryAfterSeconds is when a client that was refused should try again.
	retryAfterSeconds = 5
)

// Limits is shared by all watches of a server.
type Limits struct {
	open, bytes, starting, decoding *budget.Gate
}

// NewLimits returns limits of which nothing is in use.
func NewLimits() *Limits {
	return &Limits{
		open:     budget.NewGate(maxOpenPerUser, maxOpen),
		bytes:    budget.NewGate(maxBytesPerUser, maxBytes),
		starting: budget.NewGate(maxStartingPerUser, maxStarting),
		decoding: budget.NewGate(1, math.MaxInt64),
	}
}

// Admit returns the context in which to serve a watch. The caller must call done once it has written the whole answer.
// With metadataOnly, the events leave out the content of Bundles and revisions.
func (l *Limits) Admit(ctx context.Context, user string, metadataOnly bool) (_ context.Context, done func(), _ error) {
	account := AccountOf(user)
	leave := l.open.TryEnter(account, 1)
	if leave == nil {
		return nil, nil, tooMany("a user may have %d watches open, and all users %d", maxOpenPerUser, maxOpen)
	}
	t := &ticket{limits: l, account: account, metadataOnly: metadataOnly, held: []func(){leave}}
	return context.WithValue(ctx, ticketKey{}, t), t.close, nil
}

// AccountOf counts the ServiceAccounts of one namespace as one user, because a tenant can make any number of them.
func AccountOf(user string) string {
	namespace, _, err := serviceaccount.SplitUsername(user)
	if err != nil {
		return user
	}
	return serviceaccount.MakeNamespaceGroupName(namespace)
}

func tooMany(format string, arguments ...any) *apierrors.StatusError {
	return apierrors.NewTooManyRequests(fmt.Sprintf(format, arguments...), retryAfterSeconds)
}

type ticketKey struct{}

// ticket is one watch's part of the limits.
type ticket struct {
	limits       *Limits
	account      string
	metadataOnly bool

	mu      sync.Mutex
	largest int64
	held    []func()
	closed  bool
}

// ticketOf returns nil unless the context is that of a user's watch.
func ticketOf(ctx context.Context) *ticket {
	t, _ := ctx.Value(ticketKey{}).(*ticket)
	return t
}

// reserve reports whether the watch may send an event of some size. What it reserves stays so until the watch ends.
func (t *ticket) reserve(size int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if size <= max(t.largest, smallEvent) {
		return true
	}
	if t.closed {
		return false
	}
	leave := t.limits.bytes.TryEnter(t.account, size-t.largest)
	if leave == nil {
		return false
	}
	t.largest = size
	t.held = append(t.held, leave)
	return true
}

// start waits until the watch may read objects of some size for its initial events.
func (t *ticket) start(ctx context.Context, size int64) (done func(), _ error) {
	if size <= budget.Light {
		return func() {}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	done, err := t.limits.starting.Enter(ctx, t.account, size)
	if err != nil {
		return nil, tooMany("too many watches of large objects are starting; try again")
	}
	return done, nil
}

// takeTurn waits until no other watch of the user is decoding an object.
func (t *ticket) takeTurn(ctx context.Context) (done func(), _ error) {
	return t.limits.decoding.Enter(ctx, t.account, 1)
}

func (t *ticket) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	for _, leave := range t.held {
		leave()
	}
}
