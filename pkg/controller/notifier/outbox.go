package notifier

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/flotilla-dev/flotilla/pkg/controller/notifier/notice"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
)

const (
	// maxWaiting bounds the notices in one outbox, beside those of the letter that is being tried.
	maxWaiting = 5000
	// pace is the time between two letters, which is what Slack asks for. Notices gather meanwhile.
	pace = time.Second
	// The pause before a letter is tried again doubles each time, up to longestRetry.
	longestRetry = 30 * time.Second
	// longestRetryAfter bounds the pause that a receiver can ask for.
	longestRetryAfter = 5 * time.Minute
	// maxAge is how old the newest notice of a letter that fails may get.
	maxAge = 7 * 24 * time.Hour
)

var (
	errEnding       = errors.New("the controllers are ending")
	errNoLongerTold = errors.New("the Integration is gone, or no longer takes notifications")
)

// outbox sends the letters of one Integration, one at a time and in order. The store has each notice until it has
// arrived or is dropped. The notifier's lock guards the fields.
type outbox struct {
	*Notifier
	integration string
	// letters have been made up, and may have been sent. They are repeated unchanged, also after a restart.
	letters []notice.Letter
	waiting []*notice.Notice
	// keys has the key in the store of each notice, whether it is in a letter or waiting.
	keys map[*notice.Notice]string
}

// add stores a new notice and queues it, dropping another if the outbox is full. It expects the lock to be held.
func (o *outbox) add(one *notice.Notice) {
	if len(o.waiting) >= maxWaiting {
		i := notice.LeastMissed(o.waiting)
		o.forget(o.waiting[i], "dropped")
		o.waiting = slices.Delete(o.waiting, i, i+1)
	}
	o.lastNumber++
	key := noticeKey(o.integration, o.lastNumber)
	o.store.put(key, encodeNotice(one, ""))
	o.resume(one, key, "")
}

// resume takes a notice that is in the store, with the ID of its letter if it has one. It expects the lock to be held.
func (o *outbox) resume(one *notice.Notice, key, letter string) {
	o.keys[one] = key
	metrics.NotificationsWaiting.Inc()
	if letter == "" {
		o.waiting = append(o.waiting, one)
		return
	}
	i := slices.IndexFunc(o.letters, func(l notice.Letter) bool { return l.ID == letter })
	if i < 0 {
		i = len(o.letters)
		o.letters = append(o.letters, notice.Letter{ID: letter})
	}
	o.letters[i].Notices = append(o.letters[i].Notices, one)
}

// forget removes a notice from the store, and counts it under a result. It expects the lock to be held.
func (o *outbox) forget(one *notice.Notice, result string) {
	o.store.delete(o.keys[one])
	delete(o.keys, one)
	metrics.NotificationsWaiting.Dec()
	metrics.Notifications.WithLabelValues(result).Inc()
}

// next returns the next letter. If there is none, the outbox is closed.
func (o *outbox) next() (letter notice.Letter, found bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.letters) > 0 {
		return o.letters[0], true
	}
	if len(o.waiting) == 0 {
		delete(o.outboxes, o.integration)
		return letter, false
	}
	letter.ID = rand.Text()
	letter.Notices, o.waiting = notice.Take(o.waiting)
	for _, one := range letter.Notices {
		o.store.put(o.keys[one], encodeNotice(one, letter.ID))
	}
	o.letters = append(o.letters, letter)
	return letter, true
}

// finish ends the first letter, which has arrived unless there is a failure.
func (o *outbox) finish(failure error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	notices := o.letters[0].Notices
	result := "sent"
	o.letters = slices.Delete(o.letters, 0, 1)
	if failure != nil {
		result = "dropped"
		klog.ErrorS(failure, "A notification is dropped",
			"integration", o.integration, "event", notices[0].Event, "subject", notices[0].Subject())
	}
	for _, one := range notices {
		o.forget(one, result)
	}
}

// run sends until the outbox is empty, or the controllers end.
func (o *outbox) run() {
	for letter, found := o.next(); found; letter, found = o.next() {
		// The letter's ID is stored first, so that a receiver can tell a repeat after a crash.
		// If etcd fails, the letter still goes out, and the store's own loop logs that.
		_ = o.store.flush(o.life)
		err := o.deliver(letter)
		if errors.Is(err, errEnding) {
			return
		}
		o.finish(err)
		if !errors.Is(err, errNoLongerTold) && !o.pause(pace) {
			return
		}
	}
}

// pause waits for a duration and returns true. It returns false at once if the controllers are ending.
func (o *outbox) pause(duration time.Duration) bool {
	select {
	case <-o.Clock.After(duration):
		return true
	case <-o.life.Done():
		return false
	}
}

// deliver tries until the letter has arrived, or never will, or the error is errEnding.
func (o *outbox) deliver(letter notice.Letter) error {
	// A request that is under way when the controllers end gets a moment to finish, which saves repeating it.
	ctx, cancel := withGrace(o.life)
	defer cancel()
	newest := letter.Notices[len(letter.Notices)-1].Time
	for backoff := pace; ; backoff = min(2*backoff, longestRetry) {
		if o.life.Err() != nil || o.MayWrite() != nil {
			return errEnding
		}
		i, err := o.Directory.Integrations.Get(o.integration)
		if err != nil || !takesNotices(i) {
			return errNoLongerTold
		}
		retryAfter, err := o.send(ctx, i, letter)
		call.Report(ctx, o.Directory.API, i, err)
		if err == nil || retryAfter == never || o.Clock.Since(newest) > maxAge {
			return err
		}
		o.pause(max(backoff, retryAfter))
	}
}

// withGrace returns a context that ends a little after another.
func withGrace(parent context.Context) (context.Context, context.CancelFunc) {
	const grace = 2 * time.Second
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	stop := context.AfterFunc(parent, func() { time.AfterFunc(grace, cancel) })
	return ctx, func() {
		stop()
		cancel()
	}
}
