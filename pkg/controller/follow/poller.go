package follow

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
)

const (
	// A poller makes pollBurst polls as fast as they are asked for, and then one in each pollPause.
	pollBurst = 30
	pollPause = time.Second
	// A call that has failed is repeated after as long as it has been failing, but within these bounds.
	firstRetry = time.Second
	lastRetry  = 10 * time.Minute
	// longestRetryAfter bounds the wait that a server can ask for.
	longestRetryAfter = time.Hour
)

// poller is the schedule on which a feed or a catalog calls its repository.
type poller struct {
	grant sources.Grant
	life  context.Context
	end   context.CancelFunc
	// changed tells the poller's goroutine to work out the time of its next poll again.
	changed chan struct{}
	limiter *rate.Limiter

	// Polls are numbered from 1.
	requested, begun, ended uint64
	endedAt                 time.Time
	// quietUntil is set by a server that asks to be left alone.
	quietUntil time.Time
	// err is why the last poll has failed, as all have since failingSince.
	err          error
	failingSince time.Time
}

func (f *Follower) newPoller(grant sources.Grant) poller {
	p := poller{grant: grant, changed: make(chan struct{}, 1), limiter: rate.NewLimiter(rate.Every(pollPause), pollBurst)}
	p.life, p.end = context.WithCancel(f.Life)
	return p
}

func (p *poller) rethink() {
	select {
	case p.changed <- struct{}{}:
	default:
	}
}

// requestPoll has a poll begin as soon as it may, and returns its number. While the server asks to be left alone,
// the last poll has to do.
func (p *poller) requestPoll(now time.Time) uint64 {
	if now.Before(p.quietUntil) {
		return p.ended
	}
	p.requested = p.begun + 1
	p.rethink()
	return p.requested
}

// nextPoll returns when a poll is due, given the shortest interval that any Bundle asks for.
func (p *poller) nextPoll(interval time.Duration) time.Time {
	pause := interval
	switch {
	case p.requested > p.begun:
		pause = 0
	case outageOf(p.err) != nil:
		pause = min(pause, p.retryPause())
	}
	due := p.endedAt.Add(pause)
	if due.Before(p.quietUntil) {
		return p.quietUntil
	}
	return due
}

func (p *poller) retryPause() time.Duration { return backOff(p.endedAt.Sub(p.failingSince)) }

func backOff(failingFor time.Duration) time.Duration {
	return min(max(failingFor, firstRetry), lastRetry)
}

// noteEnd records how a poll has ended.
func (p *poller) noteEnd(err error, now time.Time) {
	if p.noteBusy(err, now) {
		// Whoever has asked for another poll meanwhile gets this answer too.
		p.begun = max(p.begun, p.requested)
	}
	if p.err == nil {
		p.failingSince = now
	}
	p.ended = p.begun
	p.endedAt = now
	p.err = err
}

// noteBusy reports whether an error is that of a server which asks to be left alone.
func (p *poller) noteBusy(err error, now time.Time) bool {
	busy, isBusy := errors.AsType[*checkout.Busy](err)
	if isBusy {
		p.quietUntil = now.Add(min(busy.Wait, longestRetryAfter))
	}
	return isBusy
}

// isAboutContent reports whether an error is about what a repository has, and not about reaching it.
func isAboutContent(err error) bool {
	_, isFault := errors.AsType[*checkout.Fault](err)
	return isFault || budget.IsLimit(err)
}

func outageOf(err error) error {
	if isAboutContent(err) {
		return nil
	}
	return err
}

// keepPolling calls poll whenever that is due, until the poller ends. interval is called with the lock held.
func (f *Follower) keepPolling(p *poller, interval func() time.Duration, poll func()) {
	for p.life.Err() == nil {
		now := f.Clock.Now()
		f.mu.Lock()
		wait := p.nextPoll(interval()).Sub(now)
		f.mu.Unlock()
		if wait <= 0 && p.limiter.AllowN(now, 1) {
			poll()
			f.reportIntegration(p)
			continue
		}
		if wait <= 0 {
			wait = pollPause
		}
		timer := f.Clock.NewTimer(wait)
		select {
		case <-timer.C():
		case <-p.changed:
		case <-p.life.Done():
		}
		timer.Stop()
	}
}

// reportIntegration tells how the Integration of a poller works, after its first poll and whenever that changes.
// It works if any poll through it does, or one tenant's mistyped URL would have it blamed in front of all.
func (f *Follower) reportIntegration(p *poller) {
	// Reports must arrive in the order in which they were worked out.
	f.reporting.Lock()
	defer f.reporting.Unlock()
	f.mu.Lock()
	name, outage := p.grant.Through, outageOf(p.err)
	if outage != nil && f.worksThrough(name) {
		outage = nil
	}
	worked, wasReported := f.reported[name]
	isNews := !wasReported || worked != (outage == nil) || p.ended == 1
	isNews = isNews && name != "" && p.life.Err() == nil
	if isNews {
		f.reported[name] = outage == nil
	}
	f.mu.Unlock()
	if isNews {
		f.Report(name, outage)
	}
}

func (f *Follower) worksThrough(integration string) bool {
	works := func(p *poller) bool { return p.grant.Through == integration && p.ended > 0 && outageOf(p.err) == nil }
	for _, fd := range f.feeds {
		if works(&fd.poller) {
			return true
		}
	}
	for _, c := range f.catalogs {
		if works(&c.poller) {
			return true
		}
	}
	return false
}
