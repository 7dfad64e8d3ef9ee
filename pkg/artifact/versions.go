package artifact

import (
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file chooses the version of one image or chart.

// MaxNewer bounds the versions of one entry that wait in status.
const MaxNewer = 16

// VersionFinding is what the repository of one entry has for a Bundle now. The zero value is that of an entry
// for which no repository is asked.
type VersionFinding struct {
	// Pending is true while the versions are being listed. No other field is set then.
	Pending bool
	// Failure is why they cannot be listed, if they cannot.
	Failure *Failure
	// Listing is nil for an exact tag.
	Listing *Listing
	// LookUp returns the digest that a version has now. An error is ErrPending or a *Failure.
	LookUp func(version string) (Blob, error)
}

// StatusIn returns the status of the entry, which is empty but for its kind and name if there is none.
func (e Entry) StatusIn(status *v1alpha1.BundleStatus) v1alpha1.VersionStatus {
	for _, entry := range status.Versions {
		if entry.Kind == e.Kind && entry.Name == e.Name {
			return entry
		}
	}
	return v1alpha1.VersionStatus{Kind: e.Kind, Name: e.Name}
}

// wait is why something new is not taken yet. The zero value is no reason.
type wait struct{ reason, message string }

// waitOf returns what keeps a Bundle from taking a version, or an automatic promotion, by itself.
func waitOf(b *v1alpha1.Bundle) wait {
	switch {
	case PolicyOf(b).Paused:
		return wait{v1alpha1.ReasonFollowPaused, "follow.paused is set"}
	case rolloutRuns(b):
		return wait{v1alpha1.ReasonRolloutRunning, fmt.Sprintf("revision %d is still rolling out", b.Status.Revision)}
	}
	return wait{}
}

// rolloutRuns is false for a rollout that has failed, or that only waits at the gates of members.
func rolloutRuns(b *v1alpha1.Bundle) bool {
	rollout := b.Status.Rollout
	switch {
	case b.Spec.Rollout == nil || !IsResolved(b):
		return false
	case rollout == nil || rollout.Revision != b.Status.Revision:
		return true
	}
	heldByGate := rollout.Reason == v1alpha1.ReasonGateClosed || rollout.Reason == v1alpha1.ReasonHostValuesHeld
	atGates := heldByGate || rollout.Phase == v1alpha1.RolloutWaiting
	return !atGates && rollout.Phase != v1alpha1.RolloutComplete && !hasFailed(&b.Status)
}

// hasFailed reports whether the rollout of the latest revision has.
func hasFailed(status *v1alpha1.BundleStatus) bool {
	rollout := status.Rollout
	if rollout == nil || rollout.Revision != status.Revision {
		return false
	}
	return rollout.Phase == v1alpha1.RolloutPaused || rollout.Phase == v1alpha1.RolloutRolledBack
}

// holdIn returns the entry's hold, brought up to date with how the latest revision has fared. A rollout that fails
// is blamed on each version in which it differs from the last good revision.
func (e Entry) holdIn(status *v1alpha1.BundleStatus) *v1alpha1.VersionHold {
	held := e.StatusIn(status).Held
	latest := e.PinFor(status.VersionPins, status.Revision)
	good := e.PinFor(status.VersionPins, status.LastGoodRevision)
	switch {
	case e.Exact != "" || latest == nil || good == nil:
		return held
	case hasFailed(status) && *latest != *good:
		return &v1alpha1.VersionHold{Version: latest.Version, Digest: latest.Digest, Reason: v1alpha1.ReasonVersionFailed}
	case held != nil && held.Version == latest.Version && status.LastGoodRevision == status.Revision:
		return nil
	}
	return held
}

// holdAfterTaking returns what is left of a hold once the entry has got a version. A hotfix by an exact version
// leaves it, or the range would lead to the held version again when it is put back.
func (e Entry) holdAfterTaking(version string, held *v1alpha1.VersionHold) *v1alpha1.VersionHold {
	if held == nil || e.Exact != "" || e.order().Above(held.Version, version) {
		return held
	}
	return nil
}

// insteadOfFailed returns what the next revision of a Bundle gets, in place of the version that the entry has had.
// That is the same one, unless it has failed. A change to something else must not try it again.
func (e Entry) insteadOfFailed(
	had v1alpha1.ResolvedVersion, held *v1alpha1.VersionHold, status *v1alpha1.BundleStatus,
) v1alpha1.ResolvedVersion {
	good := e.PinFor(status.VersionPins, status.LastGoodRevision)
	if held != nil && held.Version == had.Version && good != nil && e.order().Admits(good.Version) {
		return *good
	}
	return had
}

// choice is the work of choosing the version of one entry.
type choice struct {
	Entry
	found  VersionFinding
	minAge time.Duration
	// delay is what keeps the Bundle from taking any newer version now.
	delay wait
	now   metav1.Time

	status  v1alpha1.VersionStatus
	failure *Failure
	pending bool
	// recheck is when a version that waits will be old enough, or zero.
	recheck time.Time
}

// choose brings the status up to date, and returns the version to take, or nil. has is nil if the entry has none yet.
func (c *choice) choose(has *v1alpha1.ResolvedVersion) (taken *v1alpha1.ResolvedVersion) {
	c.failure = c.found.Failure
	switch {
	case c.failure != nil:
	case c.found.LookUp == nil:
		c.status.Newer = nil
	case has == nil:
		taken = c.first()
	case c.Exact == "":
		c.noteNewer(has.Version)
		taken = c.due()
	}
	earlier := c.status.Failure
	c.status.Failure = nil
	if c.failure != nil {
		c.status.Failure = recorded(c.failure, earlier, c.now)
	}
	return taken
}

// FirstVersion returns the version that an entry gets when it has none yet. The listing is not needed for an exact one.
func (e Entry) FirstVersion(listing *Listing) (string, *Failure) {
	if e.Exact != "" {
		return e.Exact, nil
	}
	highest := listing.Highest(e)
	if highest == "" {
		return "", e.Failure(v1alpha1.ReasonSourceInvalid, fmt.Errorf("no version matches %s", e.Wanted()))
	}
	return highest, nil
}

func (c *choice) first() *v1alpha1.ResolvedVersion {
	version, failure := c.FirstVersion(c.found.Listing)
	if failure != nil {
		c.failure = failure
		return nil
	}
	if held := c.status.Held; held != nil && c.Exact == "" && version == held.Version {
		version = c.found.Listing.highestBelow(c.order(), held.Version)
	}
	if version == "" {
		const text = "only %s matches, and that is held; publish a higher version, or run `flotilla refresh --retry`"
		c.failure = c.Failure(v1alpha1.ReasonSourceInvalid, fmt.Errorf(text, c.status.Held.Version))
		return nil
	}
	return c.lookUp(version)
}

// lookUp returns a version with the digest that it has now, or nil.
func (c *choice) lookUp(version string) *v1alpha1.ResolvedVersion {
	blob, err := c.found.LookUp(version)
	if err == nil {
		return new(c.Resolved(version, blob))
	}
	if failure, isFailure := errors.AsType[*Failure](err); isFailure {
		c.failure = failure
	} else {
		c.pending = true
	}
	return nil
}

// noteNewer forgets the versions that no longer wait, and starts the clock of the highest if that is new.
func (c *choice) noteNewer(current string) {
	order, listing := c.order(), c.found.Listing
	isNewer := func(version string) bool {
		held := c.status.Held
		isHeld := held != nil && order.Admits(held.Version) && !order.Above(version, held.Version)
		// What an earlier promotion or hotfix has left may have no place in the order.
		_, isRanked := order.rankOf(current)
		goesUp := !isRanked || order.Above(version, current)
		return goesUp && !isHeld && order.Admits(version) && listing.Has(version)
	}
	newer := slices.DeleteFunc(slices.Clone(c.status.Newer), func(s v1alpha1.SeenVersion) bool {
		return !isNewer(s.Version)
	})
	highest := listing.Highest(c.Entry)
	isUnseen := isNewer(highest) && (len(newer) == 0 || order.Above(highest, newer[len(newer)-1].Version))
	if isUnseen {
		if seen := c.lookUp(highest); seen != nil {
			// The oldest stay, or frequent pushes would keep any version from coming of age.
			newer = newer[:min(len(newer), MaxNewer-1)]
			newer = append(newer, v1alpha1.SeenVersion{Version: highest, Digest: seen.Digest, SeenAt: c.now})
		}
	}
	c.status.Newer = newer
}

// due returns the highest version that is old enough, unless that has to wait. It drops those below that one.
func (c *choice) due() *v1alpha1.ResolvedVersion {
	isOldEnough := func(s v1alpha1.SeenVersion) bool { return !c.now.Time.Before(s.SeenAt.Add(c.minAge)) }
	for i, seen := range slices.Backward(c.status.Newer) {
		if !isOldEnough(seen) {
			continue
		}
		c.status.Newer = c.status.Newer[i:]
		if c.delay != (wait{}) {
			return nil
		}
		taken := c.lookUp(seen.Version)
		if taken == nil {
			return nil
		}
		if taken.Digest != seen.Digest && c.minAge > 0 {
			// The tag has been moved, and what it names now has not been out for long.
			c.status.Newer[0] = v1alpha1.SeenVersion{Version: seen.Version, Digest: taken.Digest, SeenAt: c.now}
			return nil
		}
		c.status.Newer = c.status.Newer[1:]
		return taken
	}
	return nil
}

// explain says in the status why the newer versions wait, or which one is held.
func (c *choice) explain() {
	var why wait
	for _, seen := range c.status.Newer {
		oldEnough := seen.SeenAt.Add(c.minAge)
		if c.now.Time.Before(oldEnough) && (c.recheck.IsZero() || oldEnough.Before(c.recheck)) {
			c.recheck = oldEnough
			text := fmt.Sprintf("%s is not old enough until %s", seen.Version, oldEnough.UTC().Format(time.RFC3339))
			why = wait{v1alpha1.ReasonMinAge, text}
		}
	}
	held := c.status.Held
	switch {
	case len(c.status.Newer) > 0 && c.delay != wait{}:
		why = c.delay
	case len(c.status.Newer) > 0 || held == nil:
	case held.Reason == v1alpha1.ReasonVersionFailed:
		why = wait{held.Reason, held.Version + " has failed, and is not tried again"}
	default:
		why = wait{held.Reason, "a rollback has left " + held.Version}
	}
	c.status.Reason = why.reason
	c.status.Message = why.message
}

// Retry ends the holds in a status, which the caller must own. What they have kept out need not come of age again.
func Retry(b *v1alpha1.Bundle, now time.Time) {
	status := &b.Status
	for i := range status.Sources {
		status.Sources[i].Held = nil
	}
	longAgo := metav1.NewTime(now.Add(-minAgeOf(b))).Rfc3339Copy()
	for i := range status.Versions {
		entry := &status.Versions[i]
		if entry.Held != nil && len(entry.Newer) == 0 {
			entry.Newer = []v1alpha1.SeenVersion{{Version: entry.Held.Version, Digest: entry.Held.Digest, SeenAt: longAgo}}
		}
		entry.Held = nil
	}
	if status.Promotion != nil && status.Promotion.Last != nil {
		// An automatic promotion takes nothing with the ID of the last one.
		status.Promotion.Last.Offer.ID = ""
		status.Promotion.Last.PassedOver = 0
	}
}

func minAgeOf(b *v1alpha1.Bundle) time.Duration { return durationOf(PolicyOf(b).MinAge) }

func durationOf(d *metav1.Duration) time.Duration {
	if d == nil {
		return 0
	}
	return d.Duration
}
