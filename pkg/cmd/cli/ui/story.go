package ui

import (
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxStoryEvents is how many of a revision's events a screen has. The latest are kept.
const maxStoryEvents = 30

// story is what has happened to a revision.
type story struct {
	// Outcome has no word while it is open how the revision ends.
	Outcome state
	Events  []v1alpha1.RevisionEvent
	// Earlier counts the events that are left out.
	Earlier int
}

func storyOf(b *v1alpha1.Bundle, stored *v1alpha1.BundleRevision) story {
	events := view.StoryOfRevision(b, stored).Events
	earlier := max(0, len(events)-maxStoryEvents)
	outcome := state{Mark: markPaused, Word: view.OutcomeOf(b, stored)}
	switch v1alpha1.RevisionEventType(outcome.Word) {
	case v1alpha1.EventSucceeded:
		outcome.Mark = markReady
	case v1alpha1.EventFailed:
		outcome.Mark = markFailed
	case v1alpha1.EventRolledBack:
		outcome.Mark = markReturned
	}
	return story{Outcome: outcome, Events: events[earlier:], Earlier: earlier}
}

// historyVersion changes when a Bundle's status tells that it has a new revision, or that a story has gone on.
// The resource version would have all revisions read again for each member that reports.
func historyVersion(status *v1alpha1.BundleStatus) string {
	version := fmt.Sprintln(status.Revision, status.LastGoodRevision, len(status.Events), len(status.MemberApprovals))
	if rollout := status.Rollout; rollout != nil {
		version += fmt.Sprintln(rollout.Phase, rollout.Stage, len(rollout.Approvals))
	}
	if emergency := status.Emergency; emergency != nil {
		version += emergency.Time.String()
	}
	return version
}
