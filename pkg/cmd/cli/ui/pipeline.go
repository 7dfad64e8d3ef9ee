package ui

import (
	"cmp"
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const maxStageMembers = 12

// stage is one step of a rollout, as far as the latest revision has come in it.
type stage struct {
	state
	Spec    v1alpha1.Stage
	Current bool
	// Approver is who has approved it, if anybody has.
	Approver  string
	SoakUntil time.Time
	Checks    []check
	// Members are the worst few, and More is how many others the stage has.
	Members []delivery
	More    int
	// Done counts the members that run the latest revision, of Total.
	Done, Total int
}

// check is how one of a stage's checks stands in its worst member.
type check struct {
	Spec   v1alpha1.Check
	Mark   mark
	Status v1alpha1.CheckStatus
}

// stageSpecs returns the stages of a Bundle's rollout, with the one for the members that no other matches.
func stageSpecs(b *v1alpha1.Bundle) []v1alpha1.Stage {
	if b.Spec.Rollout == nil {
		return nil
	}
	return append(slices.Clone(b.Spec.Rollout.Stages), v1alpha1.Stage{Name: v1alpha1.LastStage})
}

// stagesOf returns the stages of a Bundle's rollout. It is given the Bundle's deliveries, the worst first.
func stagesOf(b *v1alpha1.Bundle, deliveries []delivery) (stages []stage) {
	rollout := cmp.Or(view.LatestRollout(b), &v1alpha1.RolloutStatus{})
	specs := stageSpecs(b)
	current := slices.IndexFunc(specs, func(spec v1alpha1.Stage) bool { return spec.Name == rollout.Stage })
	if rollout.Phase == v1alpha1.RolloutComplete {
		current = len(specs)
	}
	for i, spec := range specs {
		s := stage{Spec: spec, Current: i == current, Approver: approverOf(rollout, spec.Name)}
		s.addMembers(deliveries, b.Status.Revision)
		if s.Total == 0 && spec.Name == v1alpha1.LastStage {
			continue
		}
		isRolledBack := rollout.Phase == v1alpha1.RolloutRolledBack
		switch {
		case s.Current:
			s.state = stateOfRollout(rollout)
			s.SoakUntil = view.SoakEnd(b)
		case i < current && isRolledBack:
			s.state = state{Mark: markReturned, Word: "Rolled back"}
		case i < current:
			s.state = state{Mark: markReady, Word: "Passed"}
		case isRolledBack || rollout.Phase == v1alpha1.RolloutPaused:
			s.state = state{Mark: markPaused, Word: "Not reached"}
		default:
			s.state = state{Mark: markPaused, Word: "Not begun"}
		}
		for _, c := range spec.Checks {
			s.Checks = append(s.Checks, checkOf(c, s, rollout))
		}
		stages = append(stages, s)
	}
	return stages
}

// approverOf returns who has approved a stage, or "".
func approverOf(rollout *v1alpha1.RolloutStatus, stage string) string {
	for _, given := range rollout.Approvals {
		if given.Stage == stage {
			return given.User
		}
	}
	return ""
}

// addMembers counts the deliveries that belong to the stage, and keeps the first few.
func (s *stage) addMembers(deliveries []delivery, latestRevision int64) {
	for _, d := range deliveries {
		if d.Entry.Stage != s.Spec.Name {
			continue
		}
		s.Total++
		if d.Entry.State == v1alpha1.StateReady && d.Entry.Revision == latestRevision {
			s.Done++
		}
		if len(s.Members) < maxStageMembers {
			s.Members = append(s.Members, d)
		}
	}
	s.More = s.Total - len(s.Members)
}

func stateOfRollout(rollout *v1alpha1.RolloutStatus) state {
	s := state{Mark: markProgressing, Word: string(rollout.Phase)}
	switch rollout.Phase {
	case v1alpha1.RolloutAwaitingApproval:
		s.Mark = markWaiting
		s.Word = "Awaiting approval"
	case v1alpha1.RolloutWaiting:
		s.Mark = markWaiting
	case v1alpha1.RolloutRolledBack:
		s.Mark = markFailed
		s.Word = "Failed"
		s.Remark = "rolled back"
	case v1alpha1.RolloutBlocked, v1alpha1.RolloutPaused:
		s.Mark = markFailed
	}
	return s
}

var checkMarks = map[v1alpha1.CheckVerdict]mark{
	v1alpha1.CheckPassed:  markReady,
	v1alpha1.CheckFailed:  markFailed,
	v1alpha1.CheckUnknown: markUnknown,
}

func checkOf(spec v1alpha1.Check, in stage, rollout *v1alpha1.RolloutStatus) check {
	c := check{Spec: spec, Mark: markPaused}
	if !in.Current {
		// Status has samples only of the current stage. The checks of an earlier stage need not have passed,
		// because an emergency passes a stage with no samples.
		return c
	}
	for _, status := range rollout.Checks {
		if status.Name != spec.Name {
			continue
		}
		isFirst := c.Status.Name == ""
		if isFirst || checkMarks[status.Verdict] < c.Mark {
			c.Mark = checkMarks[status.Verdict]
			c.Status = status
		}
	}
	return c
}
