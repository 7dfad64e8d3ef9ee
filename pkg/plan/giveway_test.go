package plan

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAHandOverDoesNotEndInAFreeze(t *testing.T) {
	w := newOverflowingWorld(t)
	w.sites["m0"].room = 8
	w.sites["m0"].slow = true
	w.expectAfter(failbackAfter, "8 6 0")
	w.alter(1, w.frozenFor(time.Hour))
	w.sites["m0"].slow = false
	w.expectAfter(time.Hour-time.Second, "8 6 0")
	w.expectAfter(time.Second, "8 2 0")
}

func TestPodsThatALowerShareHasYetToRemoveAreNoBlockedUpdate(t *testing.T) {
	w := newMovingWorld(t, byCapacity, 10, "own:10", "cloud:20")
	w.expectAfter(0, "10 0")
	w.sites["m0"].room = 4
	w.expectAfter(rescheduleAfter, "4 6")
	for range 4 {
		w.Deliveries[0].Result = &assignment.Result{State: v1alpha1.StateProgressing, Exact: true}
		for question := range w.Answers {
			if question.Member == "m0" {
				count := room.Count{Room: 4, Scheduled: 4, UnschedulableSince: w.Now.Add(-time.Hour)}
				w.Answers[question] = assignment.Answer{Question: question, Count: count}
			}
		}
		w.decide()
	}
	w.expectShares("m0:Placed:4 m1:Placed:6")
}

func TestAStatefulSetKeepsItsPodsUntilThoseThatMoveRun(t *testing.T) {
	w := newMovingWorld(t, byCapacity, 5, "own:20", "cloud:20")
	w.edit(strings.Replace(deployment(5, "web"), "Deployment", "StatefulSet", 1))
	w.sites["m0"].hidden = 4
	w.sites["m1"].slow = true
	w.expectAfter(time.Hour, "5 1")
	w.sites["m1"].slow = false
	w.expectAfter(0, "4 1")
}

func TestAMemberThatGivesWayIsUpdatedUntilItIsReplaced(t *testing.T) {
	w := newReplacedWorld(t)
	w.alter(0, asksForApproval)
	w.expectAfter(2*failbackAfter, "0 6 0")
	w.edit(deployment(6, "web:2"))
	w.expectAfter(0, "0 6 0")
	if got := w.entry("m1"); got.Placement != v1alpha1.PlacementDraining || got.Revision != w.Bundle.Status.Revision {
		t.Errorf("m1 has %+v", got)
	}
	w.approveGate("m0")
	w.expectAfter(0, "6 0 0")
}

// addWorkload gives the Bundle a second Deployment like its first. The members report on the pods of the second.
func (w *movingWorld) addWorkload() {
	second := `{"metadata":{"name":"b"},` + deployment(int(w.total), "web") + `}`
	w.Bundle.Spec.Resources = append(w.Bundle.Spec.Resources, runtime.RawExtension{Raw: []byte(second)})
	compiled, err := template.Compile(template.Input{Content: &w.Bundle.Spec.Content, Revision: "two"})
	if err != nil {
		w.t.Fatal(err)
	}
	w.templates[w.Bundle.Status.Revision] = compiled
}

func TestTwoWorkloadsDoNotFailBackIntoTheSameRoom(t *testing.T) {
	w := newMovingWorld(t, byCapacity, 4, "own:0", "cloud:20")
	w.addWorkload()
	w.expectAfter(0, "0 4")
	w.observe = func(_ Input, p *Plan) {
		if shareIn(Entry(&p.Status, "m0")) > 0 {
			// The first workload has taken the room.
			w.sites["m0"].room = 0
		}
	}
	w.sites["m0"].room = 4
	w.pass(2 * failbackAfter)
	if got := w.entry("m0").Replicas; got[0].Replicas != 4 || got[1].Replicas != 0 {
		t.Errorf("m0 has %+v", got)
	}
}

func TestAPlaceComesBackOnlyToRoomForAllItsWorkloadsTogether(t *testing.T) {
	w := newMovingWorld(t, byCapacity, 6, "own:11", "cloud:20", "other:20")
	w.addWorkload()
	w.Bundle.Spec.Placement.Count = new(int32(1))
	w.alter(0, w.goesDark)
	w.pass(0)
	w.alter(0, w.comesBack)
	w.expectAfter(2*failbackAfter, "0 6 0")
	w.sites["m0"].room = 12
	w.expectAfter(failbackAfter, "6 0 0")
}
