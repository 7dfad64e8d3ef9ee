package delivery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	maxObjects = 10
	maxMessage = 400
)

// Report is the state of a Bundle in a member. Equal situations give equal reports.
type Report struct {
	State   v1alpha1.ClusterState
	Reason  string
	Message string
	// Objects are the worst few that are not Ready.
	Objects []v1alpha1.ObjectStatus
	// Running is true if every object is applied and healthy, whether or not it has drifted.
	Running bool
	// Exact is true if the owner is known to have nothing in the member but what is ordered.
	Exact bool
	// Jobs are the ordered self-removing Jobs that the member has had.
	Jobs []v1alpha1.JobRecord
}

// Note is something that happened in a pass and is worth an Event.
type Note struct {
	Warning bool
	Reason  string
	Message string
}

// Result is what a Sync did and found.
type Result struct {
	Report
	Notes []Note
	// RetryAt, unless zero, is when to sync again even if nothing is seen to change.
	RetryAt time.Time
}

// finding is an object that is not Ready.
type finding struct {
	id manifest.ID
	outcome
}

// severity ranks what is not applied above all that is, so that the worst
// finding alone tells whether the member is applied.
func (f finding) severity() int {
	ranks := []v1alpha1.ClusterState{v1alpha1.StateRemoving, v1alpha1.StateProgressing, v1alpha1.StateDrifted, v1alpha1.StatePending, v1alpha1.StateConflict, v1alpha1.StateFailed}
	severity := 2 * slices.Index(ranks, f.state)
	if f.reason != v1alpha1.ReasonWaitingForObject && f.reason != v1alpha1.ReasonAwaitingHandover {
		severity++
	}
	if !f.applied() {
		severity += 2 * len(ranks)
	}
	return severity
}

// summarize lets the worst finding speak for the member.
func summarize(findings []finding) Report {
	if len(findings) == 0 {
		return Report{State: v1alpha1.StateReady}
	}
	slices.SortFunc(findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(b.severity(), a.severity()), a.id.Compare(b.id))
	})
	worst := findings[0]
	report := Report{State: worst.state, Reason: worst.reason, Message: Shorten(worst.id.String() + ": " + worst.message)}
	if more := len(findings) - 1; more > 0 {
		report.Message += fmt.Sprintf(" (and %d more)", more)
	}
	for _, f := range findings[:min(len(findings), maxObjects)] {
		report.Objects = append(report.Objects, v1alpha1.ObjectStatus{
			ObjectReference: f.id.Reference(), State: f.state, Reason: f.reason, Message: Shorten(f.message),
		})
	}
	return report
}

// Shorten cuts the middle out of a long message. An API server puts the field at
// the start, the value in between and what is wrong at the end.
func Shorten(message string) string {
	if len(message) > maxMessage {
		const tail = maxMessage / 4
		message = message[:maxMessage-tail] + " ... " + message[len(message)-tail:]
	}
	return strings.ToValidUTF8(message, "")
}
