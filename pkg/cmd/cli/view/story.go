package view

import (
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// StoryOfRevision returns that of a revision, with the events that have not left its Bundle's status yet.
func StoryOfRevision(b *v1alpha1.Bundle, revision *v1alpha1.BundleRevision) v1alpha1.RevisionStatus {
	return history.Told(revision.Status, history.EventsOf(b.Status.Events, revision.Revision))
}

// StoryOf returns the events of some revisions of a Bundle, oldest first.
func StoryOf(b *v1alpha1.Bundle, revisions []*v1alpha1.BundleRevision) (events []v1alpha1.RevisionEvent) {
	for _, revision := range revisions {
		events = append(events, StoryOfRevision(b, revision).Events...)
	}
	slices.SortStableFunc(events, func(x, y v1alpha1.RevisionEvent) int { return x.Time.Compare(y.Time.Time) })
	return events
}

// OutcomeOf says in a word how a revision has ended. It is empty while that is open, or was never recorded.
func OutcomeOf(b *v1alpha1.Bundle, revision *v1alpha1.BundleRevision) string {
	outcome := StoryOfRevision(b, revision).Outcome
	// A revision from before the last good one may have been stored by a release that kept no stories.
	hasStory := len(revision.Status.Events) > 0 || revision.Revision > b.Status.LastGoodRevision
	if outcome == "" && hasStory && revision.Revision < b.Status.Revision {
		return "Superseded"
	}
	return string(outcome)
}

// NewVersions returns the images and charts that one of some revisions has in another version than the one before.
func NewVersions(revisions []*v1alpha1.BundleRevision, i int) (versions []string) {
	for _, a := range revisions[i].Artifacts {
		if a.Version != "" && (i == 0 || !slices.Contains(revisions[i-1].Artifacts, a)) {
			versions = append(versions, a.Name+" "+a.Version)
		}
	}
	return versions
}

// FleetEvent is an event with the Bundle that it is about. Its JSON is what `flotilla history -A -o json` prints.
type FleetEvent struct {
	// Bundle is as in Bundle/shop/web.
	Bundle string `json:"bundle"`
	v1alpha1.RevisionEvent
}

// FleetStory returns the events of some Bundles, oldest first, given their revisions by their UIDs.
func FleetStory(bundles []*v1alpha1.Bundle, revisions map[string][]*v1alpha1.BundleRevision) (events []FleetEvent) {
	for _, b := range bundles {
		for _, event := range StoryOf(b, revisions[string(b.UID)]) {
			events = append(events, FleetEvent{Bundle: plan.OwnerOf(b).String(), RevisionEvent: event})
		}
	}
	slices.SortStableFunc(events, func(x, y FleetEvent) int { return x.Time.Compare(y.Time.Time) })
	return events
}

// Events shows who did what, and when.
func (s Style) Events(events []FleetEvent) string {
	var rows [][]cell
	for _, e := range events {
		what := plain(e.Type)
		switch e.Type {
		case v1alpha1.EventFailed, v1alpha1.EventRolledBack, v1alpha1.EventEmergency:
			what.tone = Bad
		case v1alpha1.EventSucceeded:
			what.tone = Good
		}
		rows = append(rows, []cell{
			plain(e.Time.UTC().Format(time.RFC3339)), plain(e.Bundle), plain(e.Revision),
			what, plain(e.User), plain(e.Stage), plain(e.Message),
		})
	}
	return s.table([]string{"TIME", "BUNDLE", "REVISION", "EVENT", "USER", "STAGE", "DETAIL"}, rows)
}

// story shows the events of one Bundle.
func (s Style) story(b *v1alpha1.Bundle, revisions []*v1alpha1.BundleRevision) string {
	var events []FleetEvent
	for _, event := range StoryOf(b, revisions) {
		events = append(events, FleetEvent{RevisionEvent: event})
	}
	return s.Events(events)
}
