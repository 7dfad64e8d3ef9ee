package bundle

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/controller/follow"
	"github.com/flotilla-dev/flotilla/pkg/controller/resolve"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// idleCommitPause is how long a Bundle waits before its status tells of a commit that changes nothing for it.
// By then, the Bundles that the commit does change have been delivered.
const idleCommitPause = 3 * time.Second

// followSources stores what a Bundle's sources, its repositories and its upstream Bundle have for it now.
// That may be a new revision. The decision that follows reads it from status.
func (c *Controller) followSources(ctx context.Context, s *snapshot) error {
	bundle, owner := s.bundle, plan.OwnerOf(s.bundle)
	isRestoring := bundle.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete
	follows := artifact.Follows(&bundle.Spec) || bundle.Status.Promotion != nil
	if !follows || bundle.DeletionTimestamp != nil || isRestoring {
		c.sources.Forget(owner)
		return nil
	}
	now := time.Now()
	prospect, isConfirming := c.prospectOf(ctx, s, now)
	if isConfirming {
		return nil
	}
	found, read := c.lookAtSources(ctx, bundle, prospect.Due)
	// The Bundle counts as a follower even if storing fails, so that others keep what it may be about to take.
	defer func() { c.sources.Settle(owner, positionsOf(&s.bundle.Status, read)) }()
	news := artifact.News{Prospect: prospect}
	news.Versions = c.sources.Watch(owner, c.versionWishesOf(ctx, bundle), occasionOf(bundle))
	for _, f := range found {
		news.Sources = append(news.Sources, f.Finding)
	}

	step, err := c.chooseStep(ctx, s, news, found, now)
	if err != nil {
		return err
	}
	for _, recheck := range []time.Time{prospect.Recheck, step.Recheck} {
		if !recheck.IsZero() {
			c.decisions.AddAfter(owner, recheck.Sub(now))
		}
	}
	if sameFollowed(&bundle.Status, &step.Status) {
		return nil
	}
	return c.storeStep(ctx, s, step, now)
}

// storeStep writes what a step has changed, with its event, in one write.
func (c *Controller) storeStep(ctx context.Context, s *snapshot, step artifact.Step, now time.Time) error {
	bundle, status := s.bundle, step.Status
	if step.Takes() {
		c.cache.expectOtherObjects(s)
	}
	if status.Revision != bundle.Status.Revision {
		s.unstored.Superseded(bundle)
	}
	if event := step.Event(bundle, now); event != nil {
		plan.AddEvent(&status, *event)
	}
	status.Authors = authorsAfter(bundle, step)
	next := *bundle
	next.Status = status
	status.SourcePins, status.VersionPins = resolve.FollowedPins(&next, c.revisions.Numbers)
	stored, err := c.putStatus(ctx, s.entry, bundle, new(plan.Followed(bundle, status, step.Takes(), now)))
	if err != nil {
		return err
	}
	s.bundle = stored
	if step.Takes() || step.Promoted != nil {
		// What still waits now does so for another reason.
		c.decisions.Add(plan.OwnerOf(bundle))
	}
	return nil
}

// authorsAfter adds whoever has promoted a revision to its authors, so that they cannot also approve it for a member.
func authorsAfter(bundle *v1alpha1.Bundle, step artifact.Step) []v1alpha1.Author {
	if !step.Takes() || step.Promoted == nil || step.Promoted.User == "" {
		return bundle.Status.Authors
	}
	// With no generation, they would count as the oldest author, and be dropped at once from a full list.
	promoter := v1alpha1.Author{User: step.Promoted.User, Revision: step.Status.Revision, Generation: bundle.Generation}
	return history.WithAuthors(bundle.Status.Authors, promoter)
}

// sameFollowed compares the parts of two statuses that following changes.
func sameFollowed(a, b *v1alpha1.BundleStatus) bool {
	part := func(s *v1alpha1.BundleStatus) *v1alpha1.BundleStatus {
		return &v1alpha1.BundleStatus{
			Revision: s.Revision, Sources: s.Sources, SourcePins: s.SourcePins, Refresh: s.Refresh,
			Versions: s.Versions, VersionPins: s.VersionPins, Promotion: s.Promotion,
		}
	}
	return sameStatus(part(a), part(b))
}

// lookAtSources returns what is found of each of a Bundle's sources, and the readings of those that are being read.
// It finds out, in each decision anew, whether the Bundle may read each and with which credentials. due may be nil.
func (c *Controller) lookAtSources(
	ctx context.Context, bundle *v1alpha1.Bundle, due *v1alpha1.PromotionRecord,
) (found []sources.Found, read []artifact.Reading) {
	var wishes []follow.Wish
	var indexes []int
	for i, reading := range artifact.Readings(&bundle.Spec.Content) {
		found = append(found, sources.Found{Finding: artifact.Finding{Idle: true}})
		wanted, isRead := reading.ToRead(bundle, due)
		if !isRead {
			continue
		}
		isFailing := artifact.EntryOf(&bundle.Status, reading.Name).Failure != nil
		grant, denied := c.authorize(isFailing, func(directory sources.Directory) (sources.Grant, error) {
			return sources.Authorize(ctx, directory, bundle.Namespace, reading.URL)
		})
		wishes = append(wishes, follow.Wish{Reading: wanted, Grant: grant, Denied: denied})
		indexes = append(indexes, i)
		read = append(read, reading)
	}
	for n, f := range c.sources.Look(plan.OwnerOf(bundle), wishes, occasionOf(bundle)) {
		found[indexes[n]] = f
	}
	return found, read
}

// occasionOf returns why a Bundle's sources are to be polled now, if they are. An edit that reads something new
// may follow a push at once, so an earlier poll will not do for it.
func occasionOf(bundle *v1alpha1.Bundle) (occasion follow.Occasion) {
	status := &bundle.Status
	if status.Refresh != nil && status.Refresh.Observed < status.Refresh.Requested {
		occasion.Refresh = status.Refresh.Requested
	}
	if !artifact.IsResolved(bundle) {
		occasion.Revision = status.Revision
	}
	if occasion != (follow.Occasion{}) {
		occasion.Bundle = string(bundle.UID)
	}
	return occasion
}

func positionsOf(status *v1alpha1.BundleStatus, readings []artifact.Reading) []artifact.Position {
	var positions []artifact.Position
	for _, reading := range readings {
		positions = append(positions, artifact.PositionOf(status, reading))
	}
	return positions
}

// chooseStep decides what the Bundle takes. If that is anything, it has been checked and stored.
// What is refused counts as a failure, and the rest is decided again without it.
func (c *Controller) chooseStep(
	ctx context.Context, s *snapshot, news artifact.News, found []sources.Found, now time.Time,
) (artifact.Step, error) {
	for {
		step := artifact.Follow(s.bundle, news, now)
		if !step.Takes() {
			return step, nil
		}
		refused, err := c.admitStep(ctx, s, step, found)
		if err != nil || refused == nil {
			return step, err
		}
		news = news.Blaming(s.bundle, step, refused.Reason, refused)
	}
}

// wakeFollower has a Bundle decided again because one of its sources has news.
func (c *Controller) wakeFollower(owner manifest.Owner, urgent bool) {
	if urgent {
		c.decisions.Add(owner)
	} else {
		c.progress.AddAfter(owner, idleCommitPause)
	}
}

// followersMoved has the workers told, because one may be keeping an object for a Bundle that lagged.
func (c *Controller) followersMoved() {
	c.cache.tick()
	c.backlog.request()
}

// accessChanged has all Bundles that follow anything decided again, after a change to an Integration or to its Secret.
func (c *Controller) accessChanged() {
	for _, owner := range c.sources.Owners() {
		c.decisions.Add(owner)
	}
}

// reportIntegration says in the status of an Integration how a poll through it went.
func (c *Controller) reportIntegration(ctx context.Context, name string, failure error) {
	used, err := c.Directory.Integrations.Get(name)
	if err != nil {
		// It has been deleted since.
		return
	}
	if failure != nil {
		failure = call.Cause(failure)
	}
	call.Report(ctx, c.Directory.API, used, failure)
}
