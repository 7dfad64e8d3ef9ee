package plan

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A decision knows of a Bundle's sources only what the resolving step has stored in status. This file turns that into
// conditions, so a restart says the same before any repository has been asked.

// downAfter is how long a source must have been unavailable before people are told.
const downAfter = 5 * time.Minute

// sourceProblem returns what is wrong with the first source that stalls the Bundle, or the zero value.
func sourceProblem(status *v1alpha1.BundleStatus) Problem {
	for _, source := range status.Sources {
		if source.Failure != nil && source.Failure.Reason != v1alpha1.ReasonSourceUnavailable {
			return Problem{source.Failure.Reason, source.Failure.Message}
		}
	}
	return Problem{}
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
	for _, source := range d.stored.Sources {
		isOutage := source.Failure != nil && source.Failure.Reason == v1alpha1.ReasonSourceUnavailable
		if isOutage && !isDown(source.Failure, d.Now) {
			d.recheck(source.Failure.Since.Add(downAfter))
		}
	}
}

func isDown(failure *v1alpha1.SourceFailure, now time.Time) bool {
	return failure.Reason == v1alpha1.ReasonSourceUnavailable && !now.Before(failure.Since.Add(downAfter))
}

// awaitsSources reports whether the latest revision lacks what it takes from a source. No member is moved to it then,
// so each is still repaired on the revision that it has.
func (d *decision) awaitsSources() bool {
	if len(d.spec.Sources) == 0 {
		return false
	}
	problem, isProblem := errors.AsType[*Problem](d.Revisions[d.stored.Revision].Err)
	return isProblem && problem.Reason == v1alpha1.ReasonSourceUnavailable
}

// setSourcesCondition sets or removes SourcesReady. The caller must own the list of conditions.
func setSourcesCondition(status *v1alpha1.BundleStatus, now time.Time) {
	if len(status.Sources) == 0 {
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionSourcesReady)
		return
	}
	condition := metav1.Condition{
		Type: v1alpha1.ConditionSourcesReady, Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonSucceeded,
		ObservedGeneration: status.ObservedGeneration, LastTransitionTime: metav1.NewTime(now).Rfc3339Copy(),
	}
	for _, source := range slices.Backward(status.Sources) {
		switch {
		case source.Failure != nil:
			condition.Status = metav1.ConditionFalse
			condition.Reason = source.Failure.Reason
			condition.Message = source.Failure.Message
			if isDown(source.Failure, now) {
				condition.Reason = v1alpha1.ReasonSourceDown
			}
		case condition.Status == metav1.ConditionFalse:
		case source.Commit == "":
			condition.Status = metav1.ConditionUnknown
			condition.Reason = v1alpha1.ReasonProgressing
		case source.Held != nil:
			condition.Message = "source " + source.Name + " is held by a rollback until it yields something newer, " +
				"or `flotilla refresh --retry` is run"
		}
	}
	meta.SetStatusCondition(&status.Conditions, condition)
}

// Followed returns a status in which the resolving step has changed the sources, with conditions that fit it.
// If the Bundle has something else to deliver, or to report, it counts as undecided, as after an edit.
func Followed(
	before *v1alpha1.Bundle, status v1alpha1.BundleStatus, tookCommit bool, now time.Time,
) v1alpha1.BundleStatus {
	after := *before
	after.Status = status
	problem := sourceProblem(&status)
	problemChanged := problem != sourceProblem(&before.Status)
	switch {
	case problemChanged && problem != (Problem{}):
		return Stopped(&after, &problem, now)
	case problemChanged || tookCommit:
		return Stopped(&after, &Wait{For: "the decision on its latest revision"}, now)
	}
	status.Conditions = slices.Clone(status.Conditions)
	setSourcesCondition(&status, now)
	return status
}
