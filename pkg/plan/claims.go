package plan

import (
	"cmp"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
)

// A count of room does not see pods that have yet to be created. So within a decision, each workload gets only the
// room that the earlier ones leave. Between decisions, the controller compares their claims.

// Claim is room in a member that a decision gives to more replicas of a workload.
type Claim struct {
	Workload manifest.ID
	// Replicas is the member's new share.
	Replicas int32
	// Answer is the count that has found the room. Its question names the member.
	Answer assignment.Answer
}

// promiseRoom takes what a member's share of a workload needs off the room for the workloads that are divided next.
func (d *decision) promiseRoom(s *survey, m *memberPlan, replicas int32) {
	answer, isCounted := s.rooms[m.Member.Name]
	if !isCounted {
		return
	}
	if d.moves.promised == nil {
		d.moves.promised = map[string]room.Promised{}
	}
	if d.moves.promised[m.Member.Name] == nil {
		d.moves.promised[m.Member.Name] = room.Promised{}
	}
	d.moves.promised[m.Member.Name].Add(answer.Count, replicas)
}

// claimRoom lists the counted room that members are to fill, now that their gates have had their say.
func (d *decision) claimRoom() error {
	if len(d.moves.surveys) == 0 {
		return nil
	}
	for _, m := range d.members {
		for n, share := range m.entry.Replicas {
			ran := toRun(*cmp.Or(shareOf(m.was.Replicas, share.ObjectReference, n), &noShare))
			if share.Replicas <= ran.Replicas {
				continue
			}
			workload := manifest.ID(share.ObjectReference)
			survey := d.moves.surveys[surveyKey{m.template.Shared(), workload}]
			if survey == nil {
				continue
			}
			if answer, isCounted := survey.rooms[m.Member.Name]; isCounted {
				claim := Claim{Workload: workload, Replicas: share.Replicas, Answer: answer}
				d.plan.Claims = append(d.plan.Claims, claim)
			}
		}
	}
	return nil
}
