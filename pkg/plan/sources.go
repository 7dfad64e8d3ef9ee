package plan

import (
	"errors"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A decision knows of a Bundle's sources and versions only what the resolving step has stored in status.
// This file turns that into conditions, so a restart says the same before any repository has been asked.

// downAfter is how long a source must have been unavailable before people are told.
const downAfter = 5 * time.Minute

// sourceProblem returns what is wrong with the first source that stalls the Bundle, or the zero value.
func sourceProblem(status *v1alpha1.BundleStatus) Problem {
	for _, source := range status.Sources {
		if source.Failure != nil && source.Failure.Reason != v1alpha1.ReasonSourceUnavailable {
			return Problem{source.Failure.Reason, source.Failure.Message}
		}
	}
	if promotion := status.Promotion; promotion != nil && promotion.Reason == v1alpha1.ReasonPromotionCycle {
		return Problem{promotion.Reason, promotion.Message}
	}
	return Problem{}
}

// failuresOf returns those of a Bundle's sources, and then those of its images and charts.
func failuresOf(status *v1alpha1.BundleStatus) (failures []*v1alpha1.SourceFailure) {
	for _, source := range status.Sources {
		failures = append(failures, source.Failure)
	}
	for _, entry := range status.Versions {
		failures = append(failures, entry.Failure)
	}
	return slices.DeleteFunc(failures, func(failure *v1alpha1.SourceFailure) bool { return failure == nil })
}

// carryFollowed gives the new status what the resolving step has stored.
func (d *decision) carryFollowed() {
	status := &d.plan.Status
	status.Versions = d.stored.Versions
	status.VersionPins = d.VersionPins
	status.Promotion = d.stored.Promotion
	status.Events = d.stored.Events
}

// chronicle notes in a decided status what has happened to the revisions.
func (d *decision) chronicle() {
	status := &d.plan.Status
	status.GoodRevisions = goodRevisions(d.spec, status, d.stored.GoodRevisions, d.Now)
	d.tellStory()
	// A version or a promotion may have waited for the rollout, or be to blame for it.
	hasMoved := rolloutOfLatest(status).Phase != rolloutOfLatest(d.stored).Phase
	if hasMoved && (len(status.Versions) > 0 || status.Promotion != nil) {
		d.plan.DecideAgain = true
	}
}

// reportSources stalls a Bundle that has a commit which cannot be used. The members keep their revision.
func (d *decision) reportSources() {
	// A preview reads the sources itself.
	if d.Ungated || d.deleting() {
		return
	}
	if problem := sourceProblem(d.stored); problem != (Problem{}) {
		d.plan.Problems = append(d.plan.Problems, problem)
	}
	for _, failure := range failuresOf(d.stored) {
		if failure.Reason == v1alpha1.ReasonSourceUnavailable && !isDown(failure, d.Now) {
			d.recheck(failure.Since.Add(downAfter))
		}
	}
}

func isDown(failure *v1alpha1.SourceFailure, now time.Time) bool {
	return failure.Reason == v1alpha1.ReasonSourceUnavailable && !now.Before(failure.Since.Add(downAfter))
}

// unresolved returns why the latest revision lacks a commit or a version, or nil. No member is moved to it then,
// so each is still repaired on the revision that it has.
func (d *decision) unresolved() *Problem {
	problem, isProblem := errors.AsType[*Problem](d.Revisions[d.stored.Revision].Err)
	if isProblem && isUnresolved(problem.Reason) {
		return problem
	}
	return nil
}

func isUnresolved(reason string) bool {
	return reason == v1alpha1.ReasonSourceUnavailable || reason == v1alpha1.ReasonPromotionRefused ||
		awaitsPromotion(reason)
}

// awaitsPromotion reports whether a reason says that a Bundle has yet to be promoted to, which is no fault.
func awaitsPromotion(reason string) bool {
	return reason == v1alpha1.ReasonAwaitingPromotion || reason == v1alpha1.ReasonSoaking
}

// withCommits begins the message of a revision that does not render with the commits that it was built from.
func (d *decision) withCommits(revision int64, reason, text string) string {
	const digits = 12
	if reason != v1alpha1.ReasonRenderFailed {
		return text
	}
	for _, pin := range slices.Backward(d.stored.SourcePins) {
		if pin.FirstRevision <= revision && revision <= pin.LastRevision {
			end := min(len(pin.Commit), strings.Index(pin.Commit, ":")+1+digits)
			text = "source " + pin.Source + " at " + pin.Commit[:end] + ": " + text
		}
	}
	return text
}

// setSourcesCondition sets or removes SourcesReady. The caller must own the list of conditions.
func setSourcesCondition(status *v1alpha1.BundleStatus, now time.Time) {
	if len(status.Sources)+len(status.Versions) == 0 {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionSourcesReady)
		return
	}
	condition := metav1.Condition{
		Type: v1alpha1.ConditionSourcesReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonSucceeded,
		ObservedGeneration: status.ObservedGeneration, LastTransitionTime: metav1.NewTime(now).Rfc3339Copy(),
	}
	isUnread := slices.ContainsFunc(status.Sources, func(s v1alpha1.SourceStatus) bool { return s.Commit == "" }) ||
		slices.ContainsFunc(status.Versions, func(v v1alpha1.VersionStatus) bool { return v.Version == "" })
	held := slices.IndexFunc(status.Sources, func(s v1alpha1.SourceStatus) bool { return s.Held != nil })
	switch failures := failuresOf(status); {
	case len(failures) > 0:
		condition.Status = metav1.ConditionFalse
		condition.Reason, condition.Message = explainFailures(failures, status.Conditions, now)
	case isUnread:
		condition.Status = metav1.ConditionUnknown
		condition.Reason = v1alpha1.ReasonProgressing
	case held >= 0:
		condition.Message = "source " + status.Sources[held].Name + " is held by a rollback until it yields " +
			"something newer, or `flotilla refresh --retry` is run"
	}
	meta.SetStatusCondition(&status.Conditions, condition)
}

// explainFailures returns the reason and the message of SourcesReady. People are notified when SourceDown comes and
// when it goes, so it is not hidden by another failure, and it stays until no repository is unavailable.
func explainFailures(failures []*v1alpha1.SourceFailure, had []metav1.Condition, now time.Time) (reason, text string) {
	earlier := meta.FindStatusCondition(had, v1alpha1.ConditionSourcesReady)
	wasDown := earlier != nil && earlier.Reason == v1alpha1.ReasonSourceDown
	for _, failure := range failures {
		if isDown(failure, now) || wasDown && failure.Reason == v1alpha1.ReasonSourceUnavailable {
			return v1alpha1.ReasonSourceDown, failure.Message
		}
	}
	return failures[0].Reason, failures[0].Message
}

// Followed returns a status in which the resolving step has changed the sources, with conditions that fit it.
// If the Bundle has something else to deliver, or to report, it counts as undecided, as after an edit.
func Followed(
	before *v1alpha1.Bundle, status v1alpha1.BundleStatus, tookAnything bool, now time.Time,
) v1alpha1.BundleStatus {
	after := *before
	after.Status = status
	problem := sourceProblem(&status)
	problemChanged := problem != sourceProblem(&before.Status)
	switch {
	case problemChanged && problem != (Problem{}):
		return Stopped(&after, &problem, now)
	case problemChanged || tookAnything:
		return Stopped(&after, &Wait{For: "the decision on its latest revision"}, now)
	}
	status.Conditions = slices.Clone(status.Conditions)
	setSourcesCondition(&status, now)
	return status
}
