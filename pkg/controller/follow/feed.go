package follow

import (
	"crypto/sha256"
	"iter"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
)

type feedKey struct {
	grant [sha256.Size]byte
	ref   checkout.Ref
}

// feed is one ref of one repository, as one set of credentials reaches it.
type feed struct {
	poller
	key   feedKey
	files holding

	subscriptions sets.Set[*subscription]
	jobs          map[jobKey]*job

	// owed is the number of the poll that must end before the feed counts as up to date.
	owed uint64

	// target is what the ref stood for in the last poll, and head is the last commit that was fetched.
	target checkout.Target
	head   *checkout.Checkout
	// refName is the full name of the branch or tag, once that is known.
	refName string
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
		poller: f.newPoller(wish.Grant), key: key, files: holding{payer: owner},
		subscriptions: sets.New[*subscription](), jobs: map[jobKey]*job{},
	}
	f.feeds[key] = fd
	go f.keepPolling(&fd.poller, fd.interval, func() { f.poll(fd) })
	return fd
}

func (f *Follower) leaveFeed(s *subscription) {
	fd := s.feed
	fd.subscriptions.Delete(s)
	if fd.subscriptions.Len() == 0 {
		fd.end()
		f.release(&fd.files)
		delete(f.feeds, fd.key)
	} else if fd.files.payer == s.owner {
		f.passOn(&fd.files, anyOwner(fd.subscriptions))
	}
}

func ownersOf(subscriptions sets.Set[*subscription]) iter.Seq[manifest.Owner] {
	return func(yield func(manifest.Owner) bool) {
		for s := range subscriptions {
			if !yield(s.owner) {
				return
			}
		}
	}
}

func anyOwner(subscriptions sets.Set[*subscription]) manifest.Owner {
	for s := range subscriptions {
		return s.owner
	}
	return manifest.Owner{}
}

func (fd *feed) interval() (interval time.Duration) {
	for s := range fd.subscriptions {
		interval = shortest(interval, intervalOf(s.Reading))
	}
	return interval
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
	defer f.mu.Unlock()
	if fd.life.Err() != nil {
		return
	}
	f.record(fd, target, head, err)
	if !spared {
		fd.refetchAt = fd.endedAt.Add(fd.retryPause())
	}
}

// record notes how a poll has ended, begins the builds that follow from it, and wakes the Bundles that need none.
func (f *Follower) record(fd *feed, target checkout.Target, head *checkout.Checkout, err error) {
	now := f.Clock.Now()
	if err == nil {
		err = f.hold(&fd.files, head.Tree.Totals().Memory, ownersOf(fd.subscriptions))
	}
	if fd.ended < fd.owed {
		f.Moved()
	}
	fd.noteEnd(err, now)
	if target.ID != fd.target.ID {
		fd.failingSince = now
	}
	fd.target = target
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
