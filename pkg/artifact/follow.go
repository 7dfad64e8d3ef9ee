package artifact

import (
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Finding is what one source has for a Bundle now.
type Finding struct {
	// Pending is true while the source is being looked up or built. No other field is set then.
	Pending bool
	// Failure is why there are no artifacts, if there are none.
	Failure *Failure
	Commit  v1alpha1.SourceCommit
	// Artifacts has one for each item of the reading.
	Artifacts []v1alpha1.Artifact
}

// Failure is why a source gives a Bundle nothing. Its fields are as in a v1alpha1.SourceFailure.
type Failure struct{ Reason, Message, Commit string }

// Error returns the message.
func (f *Failure) Error() string { return f.Message }

// NewFailure returns the failure of a source. commit is empty unless the ref has led to one.
func NewFailure(reason, source, commit string, cause error) *Failure {
	where := "source " + source
	if commit != "" {
		where += " at " + Abbreviate(commit)
	}
	return &Failure{Reason: reason, Commit: commit, Message: where + ": " + message.Shorten(cause.Error())}
}

// Abbreviate returns the start of a commit's ID or of a digest.
func Abbreviate(commit string) string {
	const digits = 12
	return commit[:min(len(commit), strings.Index(commit, ":")+1+digits)]
}

// Step is what comes of a Bundle's findings.
type Step struct {
	// Status has the new revision, sources, pins and refresh. The rest is as it was.
	Status v1alpha1.BundleStatus
	// Taken has the indexes of the findings that the latest revision now has, and did not have before.
	Taken []int
}

// Follow decides what a Bundle takes from its sources, given a finding for each. It changes none of its input.
//
// All sources move together, because one commit to each may move an object between them. So nothing is taken while
// any is pending, or has a commit that cannot be used. One that is merely unavailable stays as it is.
func Follow(b *v1alpha1.Bundle, findings []Finding, now time.Time) Step {
	step := Step{Status: b.Status}
	if slices.ContainsFunc(findings, func(f Finding) bool { return f.Pending }) {
		return step
	}
	status := &step.Status
	if status.Refresh != nil {
		requested := status.Refresh.Requested
		status.Refresh = &v1alpha1.RefreshStatus{Requested: requested, Observed: requested}
	}
	stamp := metav1.NewTime(now).Rfc3339Copy()
	readings := Readings(&b.Spec.Content)
	pins := make([]*v1alpha1.SourcePin, len(readings))
	status.Sources = make([]v1alpha1.SourceStatus, len(readings))
	blocked := false
	for i, reading := range readings {
		pins[i] = reading.PinFor(status.SourcePins, status.Revision)
		entry := EntryOf(&b.Status, reading.Name)
		if judge(&entry, pins[i], findings[i], stamp) {
			step.Taken = append(step.Taken, i)
		}
		if entry.Failure != nil && (pins[i] == nil || entry.Failure.Reason != v1alpha1.ReasonSourceUnavailable) {
			blocked = true
		}
		status.Sources[i] = entry
	}
	if blocked || len(step.Taken) == 0 {
		step.Taken = nil
		return step
	}

	// The revision of an edit has its number already, and is only now completed.
	if !slices.Contains(pins, nil) {
		status.Revision++
	}
	for _, i := range step.Taken {
		found, reading := findings[i], readings[i]
		pins[i] = &v1alpha1.SourcePin{
			SourceCommit: found.Commit, SpecDigest: reading.Digest(), Artifacts: found.Artifacts,
		}
		status.Sources[i] = v1alpha1.SourceStatus{Name: reading.Name, Commit: found.Commit.Commit, ChangedAt: &stamp}
	}
	for _, pin := range pins {
		status.SourcePins = withPin(status.SourcePins, *pin, status.Revision)
	}
	return step
}

// judge brings a source's entry up to date, and reports whether the finding is something new to take.
// pin is what the latest revision has of the source, or nil.
func judge(entry *v1alpha1.SourceStatus, pin *v1alpha1.SourcePin, found Finding, now metav1.Time) bool {
	earlier := entry.Failure
	if found.Failure != nil {
		entry.Failure = recorded(found.Failure, earlier, now)
		return false
	}
	entry.Failure = nil
	commit, held := found.Commit.Commit, entry.Held
	switch {
	case pin == nil && held != nil && held.Commit == commit:
		cause := errors.New("a rollback has left this commit, and the edit would take it again; " +
			"push another, or allow it with `flotilla refresh --retry`")
		entry.Failure = recorded(NewFailure(v1alpha1.ReasonSourceInvalid, entry.Name, commit, cause), earlier, now)
	case pin == nil:
		return true
	case slices.Equal(pin.Artifacts, found.Artifacts):
		entry.Commit = commit
		entry.Held = nil
	case held != nil && (held.Digest == "" || held.Digest == Yield(found.Artifacts)):
		// A hold goes by content, or any commit to another folder would undo the rollback.
		entry.Held = &v1alpha1.SourceHold{Commit: commit, Digest: Yield(found.Artifacts)}
	case held == nil && entry.Commit == commit:
		// Another release of the server builds this commit otherwise. An upgrade must change nothing in members.
	default:
		return true
	}
	return false
}

// recorded returns a failure as status is to have it. earlier is the one that it has, or nil.
func recorded(failure *Failure, earlier *v1alpha1.SourceFailure, now metav1.Time) *v1alpha1.SourceFailure {
	knowsBadCommit := earlier != nil && earlier.Commit != "" && earlier.Reason != v1alpha1.ReasonSourceUnavailable
	if knowsBadCommit && failure.Reason == v1alpha1.ReasonSourceUnavailable {
		// An outage does not mend the commit, and must not make the Bundle Ready.
		return earlier
	}
	next := &v1alpha1.SourceFailure{
		Reason: failure.Reason, Message: failure.Message, Commit: failure.Commit, Since: now,
	}
	if earlier != nil && earlier.Reason == failure.Reason {
		next.Since = earlier.Since
	}
	return next
}

// Position is how far a Bundle has come with one source.
type Position struct {
	// Commit is the newest that it has resolved, and Yield what that gave. Either may be empty.
	Commit, Yield string
	Failing       bool
}

// PositionOf returns what a Bundle's status says of a source. A commit that a rollback has left counts as resolved.
func PositionOf(status *v1alpha1.BundleStatus, reading Reading) Position {
	entry := EntryOf(status, reading.Name)
	position := Position{Failing: entry.Failure != nil}
	pin := reading.PinFor(status.SourcePins, status.Revision)
	switch {
	case pin == nil:
	case entry.Held != nil:
		position.Commit = entry.Held.Commit
		position.Yield = entry.Held.Digest
	default:
		position.Commit = entry.Commit
		position.Yield = Yield(pin.Artifacts)
	}
	return position
}
