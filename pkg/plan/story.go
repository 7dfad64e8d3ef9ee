package plan

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// MaxEvents is how many events wait in a Bundle's status for their revisions.
const MaxEvents = 100

// AddEvent gives a status a new list of events, with one more.
func AddEvent(status *v1alpha1.BundleStatus, event v1alpha1.RevisionEvent) {
	event.Time = event.Time.Rfc3339Copy()
	event.Message = message.Shorten(event.Message)
	earlier := status.Events[max(0, len(status.Events)-MaxEvents+1):]
	status.Events = append(slices.Clip(earlier), event)
}

// tellStory adds an event for each thing that this decision has done to the latest revision.
func (d *decision) tellStory() {
	status := &d.plan.Status
	if d.stored.LastGoodRevision == status.Revision || d.deleting() {
		return
	}
	add := func(what v1alpha1.RevisionEventType, stage, text string) {
		AddEvent(status, v1alpha1.RevisionEvent{
			Revision: status.Revision, Type: what, Time: metav1.NewTime(d.Now), Stage: stage, Message: text,
		})
	}
	before, after := rolloutOfLatest(d.stored), rolloutOfLatest(status)
	for _, stage := range d.stagesPassed(before, after) {
		add(v1alpha1.EventStagePassed, stage, "")
	}
	hasMoved := before.Phase != after.Phase
	failure := d.failureWithoutRollout()
	switch {
	case status.LastGoodRevision == status.Revision:
		add(v1alpha1.EventSucceeded, "", fmt.Sprintf("it runs in %s", countMembers(status.Summary.Ready)))
	case hasMoved && after.Phase == v1alpha1.RolloutRolledBack:
		add(v1alpha1.EventRolledBack, after.Stage, after.Message)
	case hasMoved && after.Phase == v1alpha1.RolloutPaused:
		add(v1alpha1.EventFailed, after.Stage, after.Message)
	case failure != "":
		add(v1alpha1.EventFailed, "", failure)
	}
}

// rolloutOfLatest returns the zero value if the rollout of the latest revision has not begun.
func rolloutOfLatest(status *v1alpha1.BundleStatus) v1alpha1.RolloutStatus {
	if status.Rollout == nil || status.Rollout.Revision != status.Revision {
		return v1alpha1.RolloutStatus{}
	}
	return *status.Rollout
}

// stagesPassed returns those that a rollout has left behind between two of its states.
func (d *decision) stagesPassed(before, after v1alpha1.RolloutStatus) []string {
	if d.spec.Rollout == nil || after.Phase == "" {
		return nil
	}
	var stages []string
	for _, stage := range d.spec.Rollout.Stages {
		stages = append(stages, stage.Name)
	}
	inLastStage := func(m *memberPlan) bool { return m.entry.Stage == v1alpha1.LastStage }
	if slices.ContainsFunc(d.members, inLastStage) {
		stages = append(stages, v1alpha1.LastStage)
	}
	from := max(0, slices.Index(stages, before.Stage))
	to := slices.Index(stages, after.Stage)
	if after.Phase == v1alpha1.RolloutComplete {
		to = len(stages)
	}
	return stages[from:max(from, to)]
}

// failureWithoutRollout describes a member that has failed on the latest revision, if that has just stalled the Bundle.
func (d *decision) failureWithoutRollout() string {
	wasStalled := meta.IsStatusConditionTrue(d.stored.Conditions, v1alpha1.ConditionStalled)
	if d.spec.Rollout != nil || wasStalled {
		return ""
	}
	for _, m := range d.members {
		if m.entry.Revision == d.stored.Revision && m.entry.State == v1alpha1.StateFailed {
			return explain(m).Message
		}
	}
	return ""
}
