package artifact

import (
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Finding is what one source has for a Bundle now.
type Finding struct {
	// Pending is true while the source is being looked up or built. No other field is set then.
	Pending bool
	// Idle is true if the source is promoted, and is not being read. No other field is set then either.
	Idle bool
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
	// Failing is true if its status has a failure of the source.
	Failing bool
	// Paused is true if follow.paused keeps a newer commit out.
	Paused bool
}

// PositionOf returns what a Bundle's status says of a source. A commit that a rollback has left counts as resolved.
func PositionOf(status *v1alpha1.BundleStatus, reading Reading) Position {
	entry := EntryOf(status, reading.Name)
	position := Position{Failing: entry.Failure != nil, Paused: entry.Waiting != ""}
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
