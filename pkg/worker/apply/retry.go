package apply

import (
	"slices"
	"time"
)

// After a sync in which something failed, the next one waits for firstRetry, and each further one twice as long.
const (
	firstRetry = 200 * time.Millisecond
	lastRetry  = 15 * time.Second
)

// retry says when to try again what failed, and in how many syncs in a row something did.
type retry struct {
	at       time.Time
	failures int
}

// RetryNow lets the next Sync try again at once whatever failed.
func (m *Memory) RetryNow() { m.retry = nil }

func (m *Memory) retryIsDue(now time.Time) bool { return m.retry == nil || !now.Before(m.retry.at) }

func (m *Memory) failures() int {
	if m.retry == nil {
		return 0
	}
	return m.retry.failures
}

// scheduleRetry backs off from what keeps failing, and returns when the next sync is due.
// retried is false after a sync that came early for another reason, which does not put the retry off.
func (m *Memory) scheduleRetry(findings []finding, retried bool, now time.Time) time.Time {
	if !slices.ContainsFunc(findings, func(f finding) bool { return f.retry }) {
		m.RetryNow()
	} else if retried || m.retry == nil {
		pause := doubled(firstRetry, m.failures(), lastRetry)
		for _, f := range findings {
			pause = max(pause, f.leaveAlone)
		}
		m.retry = &retry{failures: m.failures() + 1, at: now.Add(pause)}
	}
	var next time.Time
	if m.retry != nil {
		next = m.retry.at
	}
	for _, f := range findings {
		next = earlier(next, f.retryAt)
	}
	return next
}

// earlier returns the earlier of two times, of which a zero one means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() {
		return b
	}
	if b.IsZero() || a.Before(b) {
		return a
	}
	return b
}

// doubled returns a pause that has been doubled some times, up to a limit.
// Unlike a rate limiter of client-go, it needs no table with an entry for each delivery and object.
func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	const beforeOverflow = 20
	return min(first<<min(times, beforeOverflow), limit)
}
