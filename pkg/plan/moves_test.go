package plan

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	byCapacity = v1alpha1.ReplicasCapacity
	byWeight   = v1alpha1.ReplicasWeighted
)

// newOverflowingWorld has 4 of its 10 replicas in m0, and the others in m1, which is in the cloud.
func newOverflowingWorld(t *testing.T) *movingWorld {
	w := newMovingWorld(t, byCapacity, 10, "own:4", "cloud:20", "other:20")
	w.expectAfter(0, "4 6 0")
	return w
}

func TestReplicasFillOneGroupAfterAnotherAndLeaveTheLastFirst(t *testing.T) {
	w := newOverflowingWorld(t)
	w.scaleTo(27)
	w.expectAfter(0, "4 20 3")
	w.scaleTo(5)
	w.expectAfter(0, "4 1 0")
	if got := w.entry("m1").Preference; got != "cloud" {
		t.Errorf("m1 is in the group %q", got)
	}
}

func TestWeightsFillAGroupUpToItsMaxAndKeepEachMin(t *testing.T) {
	w := newMovingWorld(t, byWeight, 7, "own:99", "own:99", "cloud:99", "other:99")
	w.Bundle.Spec.Replicas[0].Weights = []v1alpha1.ReplicaWeight{
		{MemberSelector: on("m0"), Weight: new(int32(2)), Max: new(int32(6))},
		{MemberSelector: on("m1"), Max: new(int32(3))},
		{MemberSelector: on("m3"), Min: 1},
	}
	w.expectAfter(0, "4 2 0 1")
	w.scaleTo(12)
	w.expectAfter(0, "6 3 2 1")

	// An edit acts at once, and the new replicas are Ready before the old go.
	w.sites["m1"].slow = true
	w.Bundle.Spec.Replicas[0].Weights[1].Max = nil
	w.Bundle.Generation++
	w.expectAfter(0, "6 5 2 1")
	w.sites["m1"].slow = false
	w.expectAfter(0, "6 5 0 1")
	if w.asked > 2*6 {
		t.Errorf("weights have cost %d questions", w.asked)
	}
}

func TestReplicasComeBackAfterFailbackAfterAndTheNewIsReadyFirst(t *testing.T) {
	w := newOverflowingWorld(t)
	w.sites["m0"].room = 8
	w.sites["m0"].slow = true
	w.expectAfter(failbackAfter-time.Second, "4 6 0")
	w.expectAfter(time.Second, "8 6 0")
	w.expectShares("m0:Placed:8 m1:Placed:2 m2:Placed:0")
	w.expect(v1alpha1.ConditionReconciling, v1alpha1.ReasonProgressing)

	w.Deliveries = nil
	w.expectAfter(time.Hour, "8 6 0")
	w.sites["m0"].slow = false
	w.expectAfter(0, "8 2 0")
	w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)
}

func TestOnlyRoomThatLastsTheWholeWaitIsUsed(t *testing.T) {
	w := newOverflowingWorld(t)
	for _, size := range []int32{10, 6, 9} {
		w.sites["m0"].room = size
		w.expectAfter(3*time.Minute, "4 6 0")
	}
	w.expectAfter(time.Minute, "6 4 0")
}

func TestWithoutFailbackAfterWorkStaysUntilARebalanceAndNobodyIsAsked(t *testing.T) {
	w := newMovingWorld(t, byCapacity, 12, "own:2", "own:2", "cloud:20")
	w.Bundle.Spec.Placement.FailbackAfter = nil
	w.expectAfter(0, "2 2 8")
	w.sites["m0"].room = 30
	w.sites["m1"].room = 10
	w.asked = 0
	w.expectAfter(time.Hour, "2 2 8")
	if w.asked > 0 {
		t.Errorf("a Bundle at rest has asked %d questions", w.asked)
	}
	before := w.Bundle.Status
	w.rebalance()
	w.expectAfter(0, "9 3 0")
	if got := RebalanceOf(&w.Bundle.Status); !cmp.Equal(got, v1alpha1.RebalanceStatus{Requested: 1, Observed: 1}) {
		t.Errorf("the rebalance stands at %+v", got)
	}
	if moves := MovesBetween(&before, &w.Bundle.Status); len(moves) != 3 || moves[2].Shares[0].From != 8 {
		t.Errorf("the moves are %+v", moves)
	}
}

func TestARebalanceEvensOutPlainCapacityAndTakesNothingFromAMemberThatCannotCount(t *testing.T) {
	w := newMovingWorld(t, byCapacity, 12, "own:12", "own:0", "own:0")
	w.Bundle.Spec.Placement = v1alpha1.Placement{MemberSelector: w.Bundle.Spec.Placement.MemberSelector}
	w.Bundle.Spec.Replicas[0].RescheduleAfter = nil
	w.expectAfter(0, "12 0 0")
	w.sites["m1"].room = 12
	w.sites["m1"].slow = true
	w.rebalance()
	_, err := Decide(w.Input)
	wait, _ := errors.AsType[*Wait](err)
	w.answer(wait.Questions)
	w.Answers[wait.Questions[0]] = assignment.Answer{Failure: "forbidden"}
	w.decide()
	w.expectAfter(0, "12 0 0")

	w.rebalance()
	w.expectAfter(0, "12 6 0")
	w.sites["m1"].slow = false
	w.expectAfter(0, "6 6 0")
}

func TestAMemberThatReturnsFromAFailoverWaitsForItsReplicas(t *testing.T) {
	for _, strategy := range []v1alpha1.ReplicaStrategy{byCapacity, byWeight} {
		w := newMovingWorld(t, strategy, 6, "own:20", "cloud:20", "other:20")
		w.expectAfter(0, "6 0 0")
		w.sites["m1"].slow = true
		w.alter(0, w.goesDark)
		w.expectAfter(2*time.Minute, "6 6 0")
		w.alter(0, w.comesBack)
		w.expectAfter(time.Minute, "6 6 0")
		w.sites["m1"].slow = false
		w.expectAfter(0, "0 6 0")
		w.expectAfter(failbackAfter, "6 0 0")
	}
}

func TestUnschedulableReplicasMoveAndStayWhereTheyRun(t *testing.T) {
	for _, strategy := range []v1alpha1.ReplicaStrategy{byCapacity, byWeight} {
		w := newMovingWorld(t, strategy, 6, "own:20", "cloud:20")
		w.sites["m0"].hidden = 2
		w.expectAfter(rescheduleAfter-time.Second, "6 0")
		w.expectAfter(time.Second, "2 4")
		w.expectAfter(5*failbackAfter, "2 4")
		w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)

		w.sites["m0"].hidden = 20
		w.rebalance()
		w.expectAfter(0, "6 0")

		// A lack of room that the count shows needs no rebalance to end.
		w.sites["m0"].room = 1
		w.expectAfter(rescheduleAfter, "1 5")
		w.expectAfter(2*failbackAfter, "1 5")
		w.sites["m0"].room = 20
		w.expectAfter(failbackAfter, "6 0")
	}
}

func TestOneReplicaMakesWayForAnUpdateInAFullMemberAndComesBack(t *testing.T) {
	w := newOverflowingWorld(t)
	w.sites["m0"].updating = true
	w.sites["m1"].slow = true
	w.expectAfter(rescheduleAfter-time.Second, "4 6 0")
	w.expectAfter(failbackAfter, "4 7 0")
	w.sites["m1"].slow = false
	w.expectAfter(0, "3 7 0")
	w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)
	w.expectAfter(failbackAfter, "4 6 0")
}

func TestWithNoRoomAnywhereStatusSaysSoAndNothingIsTakenAway(t *testing.T) {
	w := newMovingWorld(t, byCapacity, 6, "own:6", "cloud:1")
	w.expectAfter(0, "6 0")
	w.sites["m0"].room = 2
	w.expectAfter(time.Hour, "5 1")
	w.expect(v1alpha1.ConditionStalled, v1alpha1.ReasonReplicasDoNotFit)

	before := w.Bundle.Status
	w.Deliveries = nil
	w.Answers = nil
	if p := w.decide(); !cmp.Equal(before, p.Status) {
		t.Errorf("a restart changes status: %s", cmp.Diff(before, p.Status))
	}
}

func TestAFailbackWaitsAtTheGatesOfBothMembers(t *testing.T) {
	for _, c := range []struct{ first, between, second string }{{"m1", "4 6 0", "m0"}, {"m0", "10 6 0", "m1"}} {
		w := newOverflowingWorld(t)
		w.alter(0, asksForApproval)
		w.alter(1, asksForApproval)
		// A failover lets shares pass closed gates, and must not take a failback with it.
		w.alter(2, w.goesDark)
		w.sites["m0"].room = 10
		w.sites["m0"].slow = true
		w.expectAfter(2*failbackAfter, "4 6 0")
		w.expectWaiting("m0", changes{Scaling: true})
		w.expectWaiting("m1", changes{Scaling: true})

		w.approveGate(c.first)
		w.expectAfter(0, c.between)
		w.expectWaiting(c.second, changes{Scaling: true})
		w.approveGate(c.second)
		w.expectAfter(0, "10 6 0")
		w.sites["m0"].slow = false
		w.expectAfter(0, "10 0 0")
		w.expectNothingWaits()
	}
}

func TestAnOfferStandsWhileTheMembersCountAgain(t *testing.T) {
	w := newOverflowingWorld(t)
	w.alter(0, asksForApproval)
	w.sites["m0"].room = 10
	w.expectAfter(time.Hour, "4 6 0")
	for question, answer := range w.Answers {
		answer.Stale = true
		w.Answers[question] = answer
	}
	before := w.Bundle.Status
	if p := w.decide(); !cmp.Equal(before, p.Status) {
		t.Errorf("a stale count changes status: %s", cmp.Diff(before, p.Status))
	}
}

func TestACountThatIsOnlyWantedHoldsUpNoRevision(t *testing.T) {
	w := newOverflowingWorld(t)
	w.edit(deployment(10, "web:2"))
	w.Answers = nil
	if p := w.step(&ready); len(p.Questions) != 1 || w.entry("m1").Revision != w.Bundle.Status.Revision {
		t.Errorf("the plan asks %v, and has %+v", p.Questions, w.entry("m1"))
	}
}

func TestARebalanceWaitsAtAGateAndItsAuthorCannotApproveIt(t *testing.T) {
	w := newOverflowingWorld(t)
	w.Bundle.Spec.Placement.FailbackAfter = nil
	w.alter(1, asksForApproval)
	w.pass(0)
	w.sites["m0"].room = 10
	w.rebalance()
	w.expectAfter(time.Hour, "4 6 0")
	status := &w.Bundle.Status
	if !RebalanceOf(status).Waiting {
		t.Error("the rebalance does not say that it waits")
	}
	if err := CheckNotAuthor(status, w.entry("m1"), "ann", status.Revision); !errors.Is(err, ErrOwnChange) {
		t.Errorf("ann's approval gives %v", err)
	}
	w.approveGate("m1")
	w.expectAfter(0, "10 0 0")
	if got := RebalanceOf(status); got.Waiting || len(got.Users) > 0 {
		t.Errorf("the rebalance stands at %+v", got)
	}
}

func TestAPreviewShowsWhereAMoveEndsAndNamesItsGate(t *testing.T) {
	w := newOverflowingWorld(t)
	w.alter(1, asksForApproval)
	w.pass(0)
	w.sites["m0"].room = 10
	w.Ungated = true
	w.rebalance()
	if p := w.decide(); w.assigned() != "10 0 0" || len(p.Gates) != 1 {
		t.Errorf("the preview has %s, and the gates %v", w.assigned(), p.Gates)
	}
}

func TestARestoreKeepsLimitsAndHandOversAndEndsWaitsAndRequests(t *testing.T) {
	w := newMovingWorld(t, byCapacity, 10, "own:20", "own:0", "cloud:20")
	w.sites["m0"].hidden = 2
	w.expectAfter(rescheduleAfter, "2 0 8")
	w.sites["m1"].room = 3
	w.sites["m1"].slow = true
	w.expectAfter(failbackAfter, "2 3 8")
	w.sites["m1"].room = 8
	w.expectAfter(failbackAfter/2, "2 3 8")
	w.rebalance()

	MarkRestored(&w.Bundle.Status)
	w.Deliveries = nil
	w.Now = w.Now.Add(24 * time.Hour)
	w.expectAfter(0, "2 3 8")
	w.sites["m1"].slow = false
	w.expectAfter(failbackAfter-time.Second, "2 3 5")
	w.expectAfter(time.Second, "2 8 0")
}

// newReplacedWorld has one place, which m1 of the cloud has taken while m0 was down. m0 has just come back.
func newReplacedWorld(t *testing.T) *movingWorld {
	w := newMovingWorld(t, byCapacity, 6, "own:20", "cloud:20", "other:20")
	w.Bundle.Spec.Placement.Count = new(int32(1))
	w.alter(0, w.goesDark)
	w.expectAfter(0, "0 6 0")
	w.alter(0, w.comesBack)
	return w
}

func TestAPlaceComesBackOnlyToAMemberWithRoomAndCountsAsNoWithdrawal(t *testing.T) {
	w := newReplacedWorld(t)
	w.sites["m0"].room = 5
	w.expectAfter(time.Hour, "0 6 0")
	w.sites["m0"].room = 6
	w.sites["m0"].slow = true
	w.expectAfter(failbackAfter-time.Second, "0 6 0")
	w.expectAfter(time.Hour, "6 6 0")
	w.expectShares("m0:Placed:6 m1:Draining:6")
	w.sites["m0"].slow = false
	w.expectAfter(0, "6 0 0")
	w.expectGone("m1")
	if w.Bundle.Status.Withdrawals != nil {
		t.Errorf("the withdrawals are %+v", w.Bundle.Status.Withdrawals)
	}
}

func TestAPlaceDoesNotBeginToComeBackInAFreeze(t *testing.T) {
	w := newReplacedWorld(t)
	w.pass(0)
	w.alter(0, w.frozenFor(time.Hour))
	w.expectAfter(time.Hour-time.Second, "0 6 0")
	w.expectShares("m1:Placed:6")
	w.expectAfter(time.Second, "6 0 0")
}

func TestAMemberThatGivesWayKeepsItsCopyWhileItsGateIsClosed(t *testing.T) {
	w := newReplacedWorld(t)
	w.alter(1, asksForApproval)
	w.expectAfter(time.Hour, "6 6 0")
	w.expectWaiting("m1", changes{Removal: true})
	w.approveGate("m1")
	w.expectAfter(0, "6 0 0")
}

// BenchmarkDecide5000Members measures a whole decision: placement, division, assignments and status.
func BenchmarkDecide5000Members(b *testing.B) {
	const members = 5000
	for _, name := range []string{"Capacity", "Weighted", "count"} {
		sites := make([]string, members)
		for i := range sites {
			sites[i] = fmt.Sprintf("%s:4", []string{"own", "cloud", "other"}[i%3])
		}
		w := newMovingWorld(b, byCapacity, 2*members, sites...)
		switch name {
		case "Weighted":
			everyone := v1alpha1.MemberSelector{ClusterSelector: &metav1.LabelSelector{}}
			w.Bundle.Spec.Replicas[0].Strategy = byWeight
			w.Bundle.Spec.Replicas[0].Weights = []v1alpha1.ReplicaWeight{{MemberSelector: everyone, Max: new(int32(4))}}
		case "count":
			w.Bundle.Spec.Replicas = nil
			w.Bundle.Spec.Placement.Count = new(int32(members / 2))
		}
		w.pass(0)
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Decide(w.Input); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
