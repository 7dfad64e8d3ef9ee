package bundle

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/sources"
	"github.com/flotilla-dev/flotilla/pkg/controller/follow"
	"github.com/flotilla-dev/flotilla/pkg/controller/resolve"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// idleCommitPause is how long a Bundle waits before its status tells of a commit that changes nothing for it.
// By then, the Bundles that the commit does change have been delivered.
const idleCommitPause = 3 * time.Second

// followSources stores what a Bundle's sources have for it now, which may be a new revision.
// The decision that follows reads that from status.
func (c *Controller) followSources(ctx context.Context, s *snapshot) error {
	bundle, owner := s.bundle, plan.OwnerOf(s.bundle)
	isRestoring := bundle.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete
	if len(bundle.Spec.Sources) == 0 || bundle.DeletionTimestamp != nil || isRestoring {
		c.sources.Forget(owner)
		return nil
	}
	readings := artifact.Readings(&bundle.Spec.Content)
	found := c.sources.Look(owner, c.wishesOf(ctx, bundle, readings), occasionOf(bundle))
	// The Bundle counts as a follower even if storing fails, so that others keep what it may be about to take.
	defer func() { c.sources.Settle(owner, positionsOf(&s.bundle.Status, readings)) }()

	now := time.Now()
	step, err := c.chooseStep(ctx, s, found, now)
	if err != nil || sameSources(&bundle.Status, &step.Status) {
		return err
	}
	tookCommit := len(step.Taken) > 0
	if tookCommit {
		c.cache.expectOtherObjects(s)
	}
	if step.Status.Revision != bundle.Status.Revision {
		s.unstored.Superseded(bundle)
	}
	next := *bundle
	next.Status = step.Status
	step.Status.SourcePins = resolve.SourcePins(&next, c.revisions.Numbers)
	stored, err := c.putStatus(ctx, s.entry, bundle, new(plan.Followed(bundle, step.Status, tookCommit, now)))
	if err != nil {
		return err
	}
	s.bundle = stored
	return nil
}

// sameSources compares the parts of two statuses that following changes.
func sameSources(a, b *v1alpha1.BundleStatus) bool {
	part := func(s *v1alpha1.BundleStatus) *v1alpha1.BundleStatus {
		return &v1alpha1.BundleStatus{
			Revision: s.Revision, Sources: s.Sources, SourcePins: s.SourcePins, Refresh: s.Refresh,
		}
	}
	return sameStatus(part(a), part(b))
}

// wishesOf finds out, in each decision anew, whether the Bundle may read each source and with which credentials.
func (c *Controller) wishesOf(ctx context.Context, bundle *v1alpha1.Bundle, readings []artifact.Reading) []follow.Wish {
	wishes := make([]follow.Wish, len(readings))
	for i, reading := range readings {
		grant, err := sources.Authorize(ctx, sources.Cached{Directory: c.Directory}, bundle.Namespace, reading.URL)
		if err != nil && artifact.EntryOf(&bundle.Status, reading.Name).Failure == nil {
			// The Integration may have been created a moment before the Bundle, and not be in the cache yet.
			live := sources.Live{Integrations: c.Directory.API, Host: c.Host.CoreV1(), Namespace: c.Namespace}
			grant, err = sources.Authorize(ctx, live, bundle.Namespace, reading.URL)
		}
		wishes[i] = follow.Wish{Reading: reading, Grant: grant, Denied: err}
	}
	return wishes
}

// occasionOf returns why a Bundle's sources are to be polled now, if they are. An edit that reads something new
// may follow a push at once, so an earlier poll will not do for it.
func occasionOf(bundle *v1alpha1.Bundle) (occasion follow.Occasion) {
	status := &bundle.Status
	if status.Refresh != nil && status.Refresh.Observed < status.Refresh.Requested {
		occasion.Refresh = status.Refresh.Requested
	}
	_, _, resolved := artifact.FromSources(status.SourcePins, status.Revision, &bundle.Spec.Content)
	if !resolved {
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

// chooseStep decides what the Bundle takes from its sources. If that is anything, it has been checked and stored.
func (c *Controller) chooseStep(
	ctx context.Context, s *snapshot, found []sources.Found, now time.Time,
) (artifact.Step, error) {
	var findings []artifact.Finding
	for _, f := range found {
		findings = append(findings, f.Finding)
	}
	step := artifact.Follow(s.bundle, findings, now)
	if len(step.Taken) == 0 {
		return step, nil
	}
	refused, err := c.admitStep(ctx, s, step, found)
	if err != nil || refused == nil {
		return step, err
	}
	blamed := &findings[step.Taken[0]]
	blamed.Failure = artifact.NewFailure(refused.Reason, blamed.Commit.Source, blamed.Commit.Commit, refused)
	return artifact.Follow(s.bundle, findings, now), nil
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

// accessChanged has all Bundles with sources decided again, after a change to an Integration or to its Secret.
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
