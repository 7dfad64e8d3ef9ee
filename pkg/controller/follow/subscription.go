package follow

import (
	"time"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// subscription is one source of one Bundle.
type subscription struct {
	owner manifest.Owner
	Wish
	digest string
	// feed is nil if the Bundle is denied the source. Otherwise jobs has one for each item.
	feed *feed
	jobs []*job
	// awaited is the number of the first poll that counts.
	awaited uint64
	// told is what the Bundle has last been given or woken for.
	told summary

	// position is what the Bundle's status says. resolved is that commit, or a later one that yields the same.
	position artifact.Position
	resolved string
}

// summary tells one finding of a subscription from the next.
type summary struct {
	pending bool
	commit  string
	failure artifact.Failure
}

func summaryOf(found sources.Found) summary {
	s := summary{pending: found.Pending, commit: found.Commit.Commit}
	if found.Failure != nil {
		s.failure = *found.Failure
	}
	return s
}

func (f *Follower) subscribe(owner manifest.Owner, wish Wish) *subscription {
	s := &subscription{owner: owner, Wish: wish, digest: wish.Digest(), awaited: 1}
	if wish.Denied != nil {
		return s
	}
	s.feed = f.feedFor(owner, wish)
	s.feed.subscriptions.Insert(s)
	s.feed.rethink()
	for _, item := range wish.Items {
		j := s.feed.jobFor(owner, item)
		j.users.Insert(s)
		s.jobs = append(s.jobs, j)
		f.startBuild(s.feed, j)
	}
	return s
}

func (f *Follower) unsubscribe(s *subscription) {
	if s.feed == nil {
		return
	}
	for _, j := range s.jobs {
		f.leaveJob(s, j)
	}
	f.leaveFeed(s)
}

// serves reports whether a subscription reads what a wish asks for, with the credentials that it may use now.
func (s *subscription) serves(wish Wish) bool {
	sameGrant := s.Grant.Key == wish.Grant.Key && (s.Denied == nil) == (wish.Denied == nil)
	return sameGrant && s.Name == wish.Name && s.digest == wish.Digest()
}

// update takes over what can change within a subscription: its interval, and where redirects may lead.
func (s *subscription) update(wish Wish) {
	newInterval := intervalOf(wish.Reading) != intervalOf(s.Reading)
	s.Wish = wish
	if s.feed == nil {
		return
	}
	s.feed.grant = wish.Grant
	if newInterval {
		s.feed.rethink()
	}
}

func intervalOf(reading artifact.Reading) time.Duration {
	source := *reading.BundleSource
	v1alpha1.SetDefaults_BundleSource(&source)
	return source.Interval.Duration
}

// find returns what the source has for the Bundle now.
func (s *subscription) find() sources.Found {
	pending := sources.Found{Finding: artifact.Finding{Pending: true}}
	switch {
	case s.Denied != nil:
		return sources.Failed(sources.FailureOf(s.Name, "", s.Denied))
	case s.feed.ended < s.awaited:
		return pending
	case s.feed.err != nil:
		return sources.Failed(sources.FailureOf(s.Name, s.feed.target.ID, s.feed.err))
	}
	head := s.feed.head
	builds := make([]sources.Built, len(s.jobs))
	for i, j := range s.jobs {
		switch {
		case j.running:
			return pending
		case budget.IsLimit(j.err):
			return sources.Failed(sources.FailureOf(s.Name, head.ID, j.err))
		case j.err != nil:
			return sources.Failed(artifact.NewFailure(v1alpha1.ReasonSourceInvalid, s.Name, head.ID, j.err))
		}
		builds[i] = j.built
	}
	return sources.Collect(s.Reading, head, builds)
}

// catchUp counts a commit as resolved if it yields what the Bundle has resolved already, and reports whether it does.
// So no Bundle waits for another's status to be written.
func (s *subscription) catchUp(found sources.Found) bool {
	same := found.Artifacts != nil && artifact.Yield(found.Artifacts) == s.position.Yield
	if same {
		s.resolved = found.Commit.Commit
	}
	return same
}

// notify wakes a Bundle if its source has something else for it than it was last told.
func (f *Follower) notify(s *subscription) {
	found := s.find()
	news := summaryOf(found)
	if found.Pending || news == s.told {
		return
	}
	wasAwaited := s.told.pending
	s.told = news
	changesNothing := s.catchUp(found) && !s.position.Failing
	isOutage := news.failure.Reason == v1alpha1.ReasonSourceUnavailable && s.position.Commit != ""
	canWait := changesNothing || isOutage
	f.Wake(s.owner, wasAwaited || !canWait)
	f.Moved()
}
