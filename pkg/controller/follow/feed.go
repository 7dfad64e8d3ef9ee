package follow

import (
	"context"
	"crypto/sha256"
	"errors"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
)

const (
	// A feed makes pollBurst polls as fast as they are asked for, and then one in each pollPause.
	pollBurst = 30
	pollPause = time.Second
	// A call that has failed is repeated after as long as it has been failing, but within these bounds.
	firstRetry = time.Second
	lastRetry  = 10 * time.Minute
	// longestRetryAfter bounds the wait that a server can ask for.
	longestRetryAfter = time.Hour
)

type feedKey struct {
	grant [sha256.Size]byte
	ref   checkout.Ref
}

// feed is one ref of one repository, as one set of credentials reaches it.
type feed struct {
	key   feedKey
	grant sources.Grant
	life  context.Context
	end   context.CancelFunc
	// changed tells the feed's goroutine to work out the time of its next poll again.
	changed chan struct{}
	limiter *rate.Limiter
	files   holding

	subscriptions sets.Set[*subscription]
	jobs          map[jobKey]*job

	// Polls are numbered from 1. owed is the one that must end before the feed counts as up to date.
	requested, begun, ended, owed uint64
	endedAt                       time.Time
	// quietUntil is set by a server that asks to be left alone.
	quietUntil time.Time

	// target is what the ref stood for in the last poll, and head is the last commit that was fetched.
	target checkout.Target
	head   *checkout.Checkout
	// refName is the full name of the branch or tag, once that is known.
	refName string
	// err is why the last poll has failed, as all have since failingSince.
	err          error
	failingSince time.Time
	// refetchAt is when a target that could not be used is fetched again.
	refetchAt time.Time
}

// feedFor returns the feed that serves a wish, and starts it if there is none.
func (f *Follower) feedFor(owner manifest.Owner, wish Wish) *feed {
	key := feedKey{grant: wish.Grant.Key, ref: sources.RefOf(wish.Reading)}
	if known := f.feeds[key]; known != nil {
		return known
	}
	fd := &feed{
		key: key, grant: wish.Grant, files: holding{payer: owner},
		changed: make(chan struct{}, 1), limiter: rate.NewLimiter(rate.Every(pollPause), pollBurst),
		subscriptions: sets.New[*subscription](), jobs: map[jobKey]*job{},
	}
	fd.life, fd.end = context.WithCancel(f.Life)
	f.feeds[key] = fd
	go func() {
		for f.awaitPoll(fd) {
			f.poll(fd)
		}
	}()
	return fd
}

func (f *Follower) leaveFeed(s *subscription) {
	fd := s.feed
	fd.subscriptions.Delete(s)
	if fd.subscriptions.Len() == 0 {
		fd.end()
		_ = f.hold(&fd.files, 0) // Holding nothing always succeeds.
		delete(f.feeds, fd.key)
	} else if fd.files.payer == s.owner {
		f.passOn(&fd.files, anyOwner(fd.subscriptions))
	}
}

func anyOwner(subscriptions sets.Set[*subscription]) manifest.Owner {
	for s := range subscriptions {
		return s.owner
	}
	return manifest.Owner{}
}

func (fd *feed) rethink() {
	select {
	case fd.changed <- struct{}{}:
	default:
	}
}

// requestPoll has a poll begin as soon as it may, and returns its number. While the server asks to be left alone,
// the last poll has to do.
func (fd *feed) requestPoll(now time.Time) uint64 {
	if now.Before(fd.quietUntil) {
		return fd.ended
	}
	fd.requested = fd.begun + 1
	fd.rethink()
	return fd.requested
}

// nextPoll returns when a poll is due.
func (fd *feed) nextPoll() time.Time {
	var pause time.Duration
	for s := range fd.subscriptions {
		pause = shortest(pause, intervalOf(s.Reading))
	}
	switch {
	case fd.requested > fd.begun:
		pause = 0
	case fd.err != nil && !isAboutContent(fd.err):
		pause = min(pause, fd.retryPause())
	}
	due := fd.endedAt.Add(pause)
	if due.Before(fd.quietUntil) {
		return fd.quietUntil
	}
	return due
}

func (fd *feed) retryPause() time.Duration {
	return min(max(fd.endedAt.Sub(fd.failingSince), firstRetry), lastRetry)
}

// isAboutContent reports whether an error is about what a repository has, and not about reaching it.
func isAboutContent(err error) bool {
	_, isFault := errors.AsType[*checkout.Fault](err)
	return isFault || budget.IsLimit(err)
}

// awaitPoll returns true once a poll is due, and false once the feed has ended.
func (f *Follower) awaitPoll(fd *feed) bool {
	for fd.life.Err() == nil {
		now := f.Clock.Now()
		f.mu.Lock()
		wait := fd.nextPoll().Sub(now)
		f.mu.Unlock()
		if wait <= 0 && fd.limiter.AllowN(now, 1) {
			return true
		}
		if wait <= 0 {
			wait = pollPause
		}
		timer := f.Clock.NewTimer(wait)
		select {
		case <-timer.C():
		case <-fd.changed:
		case <-fd.life.Done():
		}
		timer.Stop()
	}
	return false
}

// poll looks the ref up, and fetches its commit if that is new.
func (f *Follower) poll(fd *feed) {
	f.mu.Lock()
	wasRequested := fd.requested > fd.begun
	fd.begun++
	payer, grant, held := fd.files.payer, fd.grant, fd.head
	lastTarget, lastErr := fd.target, fd.err
	// A commit that is past a limit would otherwise be transferred again in every poll.
	spare := isAboutContent(lastErr) && !wasRequested && f.Clock.Now().Before(fd.refetchAt)
	f.mu.Unlock()

	var target checkout.Target
	var head *checkout.Checkout
	spared := false
	err := f.Reader.Talk(fd.life, payer, grant, func(remote checkout.Remote) (err error) {
		target, err = remote.Resolve(fd.life, fd.key.ref)
		if err != nil {
			return err
		}
		spared = spare && target.ID == lastTarget.ID
		if spared {
			return lastErr
		}
		head, err = sources.Fetch(fd.life, remote, target, held)
		return err
	})

	f.mu.Lock()
	if fd.life.Err() != nil {
		f.mu.Unlock()
		return
	}
	isFirst := fd.ended == 0
	f.record(fd, target, head, err)
	if !spared {
		fd.refetchAt = fd.endedAt.Add(fd.retryPause())
	}
	f.mu.Unlock()

	// Only a change is reported, so that two feeds of one Integration do not overwrite each other in every poll.
	outage := outageOf(err)
	if grant.Through != "" && (isFirst || (outage == nil) != (outageOf(lastErr) == nil)) {
		f.Report(grant.Through, outage)
	}
}

func outageOf(err error) error {
	if isAboutContent(err) {
		return nil
	}
	return err
}

// record notes how a poll has ended, begins the builds that follow from it, and wakes the Bundles that need none.
func (f *Follower) record(fd *feed, target checkout.Target, head *checkout.Checkout, err error) {
	now := f.Clock.Now()
	if err == nil {
		err = f.hold(&fd.files, head.Tree.Totals().Memory)
	}
	if busy, isBusy := errors.AsType[*checkout.Busy](err); isBusy {
		fd.quietUntil = now.Add(min(busy.Wait, longestRetryAfter))
		// Whoever has asked for another poll meanwhile gets this answer too.
		fd.begun = max(fd.begun, fd.requested)
	}
	if fd.err == nil || target.ID != fd.target.ID {
		fd.failingSince = now
	}
	if fd.ended < fd.owed {
		f.Moved()
	}
	fd.ended = fd.begun
	fd.endedAt = now
	fd.target = target
	fd.err = err
	if err != nil {
		metrics.SourcePolls.WithLabelValues("failed").Inc()
	} else {
		metrics.SourcePolls.WithLabelValues("succeeded").Inc()
		f.advance(fd, head)
	}
	for s := range fd.subscriptions {
		f.notify(s)
	}
}

// advance gives a feed the commit of a poll that has succeeded.
func (f *Follower) advance(fd *feed, head *checkout.Checkout) {
	isNew := fd.head != head
	fd.head = head
	fd.refName = fd.target.Name
	if isNew {
		f.nudgeTwins(fd)
	}
	for _, j := range fd.jobs {
		if isNew || j.err != nil || j.built.Built == nil {
			f.startBuild(fd, j)
		}
	}
}
