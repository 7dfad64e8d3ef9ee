package history

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// An event is first stored in the status of its Bundle, in the same write as what it tells of, so no crash loses it.
// The controller then copies it to its revision, and drops it from the Bundle with a write that is due anyway.

// EventDigest tells one event from all others.
func EventDigest(event v1alpha1.RevisionEvent) string {
	text, _ := json.Marshal(event) // It holds only texts, numbers and a time.
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}

// EventsOf returns those of some events that are about one revision.
func EventsOf(events []v1alpha1.RevisionEvent, revision int64) []v1alpha1.RevisionEvent {
	return slices.DeleteFunc(slices.Clone(events), func(e v1alpha1.RevisionEvent) bool { return e.Revision != revision })
}

// Told returns a story with those of some events that it lacks.
func Told(story v1alpha1.RevisionStatus, events []v1alpha1.RevisionEvent) v1alpha1.RevisionStatus {
	story.Events = slices.Clone(story.Events)
	for _, event := range events {
		if hasEvent(story.Events, event) {
			continue
		}
		story.Events = append(story.Events, event)
		switch event.Type {
		case v1alpha1.EventSucceeded, v1alpha1.EventFailed, v1alpha1.EventRolledBack:
			story.Outcome = event.Type
		}
	}
	story.Events = story.Events[max(0, len(story.Events)-v1alpha1.MaxRevisionEvents):]
	return story
}

func hasEvent(events []v1alpha1.RevisionEvent, event v1alpha1.RevisionEvent) bool {
	for _, known := range events {
		// A revision can be created with a success that the Bundle's status stores only at a later attempt.
		sameTime := known.Time.Unix() == event.Time.Unix() || event.Type == v1alpha1.EventSucceeded
		known.Time = event.Time
		if sameTime && known == event {
			return true
		}
	}
	return false
}
