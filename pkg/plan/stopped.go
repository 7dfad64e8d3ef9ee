package plan

import (
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Wait is the error of a decision that cannot be made until something has been read.
type Wait struct {
	// For says what that is, to follow "waiting for".
	For string
	// Questions are what members must be asked.
	Questions []assignment.Question
}

// Error says what is being waited for.
func (w *Wait) Error() string { return "waiting for " + w.For }

// Stopped returns the status of a Bundle for which no decision can be made or stored. It is the
// stored status with conditions that give the cause, so it decides nothing and is about as large.
func Stopped(bundle *v1alpha1.Bundle, cause error, now time.Time) v1alpha1.BundleStatus {
	status := bundle.Status
	status.ObservedGeneration, status.Summary = bundle.Generation, summarize(status.Clusters, status.Revision)
	holds, why := v1alpha1.ConditionStalled, Problem{v1alpha1.ReasonHubRequestFailed, cause.Error()}
	if problem, ok := errors.AsType[*Problem](cause); ok {
		why = *problem
	} else if _, ok := errors.AsType[*Wait](cause); ok {
		holds = v1alpha1.ConditionReconciling
		why.Reason = v1alpha1.ReasonProgressing
	}
	if bundle.Spec.Suspend && bundle.DeletionTimestamp == nil {
		holds = v1alpha1.ConditionStalled
		why = Problem{suspended.Reason, suspended.Message + "; " + why.Message}
	}
	why.Message = message.Shorten(why.Message)
	setConditions(&status, metav1.ConditionUnknown, holds, why, now)
	return status
}

// StatusIsDecided reports whether a Bundle's status is that of a decision on its present spec.
// The status of a stopped Bundle is not, and says so by not knowing whether it is Applied.
func StatusIsDecided(bundle *v1alpha1.Bundle) bool {
	return bundle.Status.ObservedGeneration == bundle.Generation &&
		!meta.IsStatusConditionPresentAndEqual(bundle.Status.Conditions,
			v1alpha1.ConditionApplied, metav1.ConditionUnknown)
}

// Suspend returns the assignments with writing switched off, or nil if it is off already.
// It needs nothing that could fail, so spec.suspend works whatever keeps a Bundle from being decided.
func Suspend(deliveries []Delivery, tick assignment.Tick) []*assignment.Assignment {
	// Releasing objects is the way out of a blocked deletion, so suspension does not stop it.
	writes := func(d Delivery) bool { return d.Assignment.Halt == "" && !d.Assignment.Orphan }
	if !slices.ContainsFunc(deliveries, writes) {
		return nil
	}
	assignments := make([]*assignment.Assignment, len(deliveries))
	for i, d := range deliveries {
		assignments[i] = d.Assignment
		if writes(d) {
			halted := *d.Assignment
			halted.Halt = v1alpha1.ReasonSuspended
			halted.DecidedAt = tick
			halted.Routine = false
			assignments[i] = &halted
		}
	}
	return assignments
}
