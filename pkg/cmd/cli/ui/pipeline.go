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

// stagesOf returns the stages of a Bundle's rollout. It is given the Bundle's deliveries, the worst first.
func stagesOf(b *v1alpha1.Bundle, deliveries []delivery) (stages []stage) {
	if b.Spec.Rollout == nil {
		return nil
	}
	rollout := cmp.Or(b.Status.Rollout, &v1alpha1.RolloutStatus{})
	specs := append(slices.Clone(b.Spec.Rollout.Stages), v1alpha1.Stage{Name: v1alpha1.LastStage})
	at := slices.IndexFunc(specs, func(spec v1alpha1.Stage) bool { return spec.Name == rollout.Stage })
	if rollout.Phase == v1alpha1.RolloutComplete {
		at = len(specs)
	}
	for i, spec := range specs {
		s := stage{Spec: spec, Current: i == at, state: state{Mark: markPaused, Word: "Not begun"}}
		s.addMembers(deliveries, b.Status.Revision)
		if s.Total == 0 && spec.Name == v1alpha1.LastStage {
			continue
		}
		if i < at {
			s.state = state{Mark: markReady, Word: "Passed"}
		} else if s.Current {
			s.state = stateOfRollout(rollout)
			s.SoakUntil = view.SoakEnd(b)
		}
		for _, approval := range rollout.Approvals {
			if approval.Stage == spec.Name {
				s.Approver = approval.User
			}
		}
		for _, c := range spec.Checks {
			s.Checks = append(s.Checks, checkOf(c, s, rollout))
		}
		stages = append(stages, s)
	}
	return stages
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
	s := state{Mark: markProgressing, Word: string(rollout.Phase), Reason: rollout.Reason, Message: rollout.Message}
	switch rollout.Phase {
	case v1alpha1.RolloutAwaitingApproval:
		s.Mark = markWaiting
		s.Word = "Awaiting approval"
		s.Message = ""
	case v1alpha1.RolloutWaiting:
		s.Mark = markWaiting
	case v1alpha1.RolloutRolledBack:
		s.Mark = markFailed
		s.Word = "Rolled back"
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
