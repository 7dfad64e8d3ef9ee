package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func asksForApproval(c *v1alpha1.MemberCluster) {
	c.Spec.Changes = &v1alpha1.ChangePolicy{Approval: true}
}

func inMaintenance(on bool) func(*v1alpha1.MemberCluster) {
	return func(c *v1alpha1.MemberCluster) { c.Spec.Maintenance = on }
}

func (w *world) frozenFor(d time.Duration) func(*v1alpha1.MemberCluster) {
	return func(c *v1alpha1.MemberCluster) {
		c.Spec.Changes = &v1alpha1.ChangePolicy{Freezes: []v1alpha1.Freeze{{From: metav1.NewTime(w.Now), Until: metav1.NewTime(w.Now.Add(d))}}}
	}
}

func (w *world) approve(member string, revision int64) {
	w.Bundle.Status.MemberApprovals = append(w.Bundle.Status.MemberApprovals, v1alpha1.MemberApproval{Revision: revision, Clusters: []string{member}})
}

// expectMembers settles, and compares each member's revision, gate and maintenance.
func (w *world) expectMembers(want string) {
	w.t.Helper()
	w.settle()
	var got []string
	for _, entry := range w.Bundle.Status.Clusters {
		text := fmt.Sprint(entry.Name, ":", entry.Revision)
		if entry.Gate != nil {
			text += ":" + entry.Gate.Reason
		}
		got = append(got, strings.TrimSuffix(text+":"+string(entry.Maintenance), ":"))
	}
	if strings.Join(got, " ") != want {
		w.t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnApprovalIsForOneMemberAndOneRevision(t *testing.T) {
	w := newWorld(t, 3)
	asksForApproval(w.clusters[1])
	w.change(0, asksForApproval)
	w.expectMembers("m0:0:AwaitingMemberApproval m1:0:AwaitingMemberApproval m2:1")
	w.expect(v1alpha1.ConditionReconciling, v1alpha1.ReasonAwaitingMemberApproval)
	w.approve("m0", 1)
	w.expectMembers("m0:1 m1:0:AwaitingMemberApproval m2:1")
	w.edit(deployment(1, "web:2"))
	w.approve("m1", 1)
	w.expectMembers("m0:1:AwaitingMemberApproval m1:0:AwaitingMemberApproval m2:2")
	w.Bundle.Status.Emergency = &v1alpha1.Emergency{Revision: 2, Clusters: []string{"m1"}}
	w.expectMembers("m0:1:AwaitingMemberApproval m1:2 m2:2")
	w.edit(deployment(1, "web:3"))
	w.expectMembers("m0:1:AwaitingMemberApproval m1:2:AwaitingMemberApproval m2:3")
}

func TestAFreezeWakesItsBundleAndCostsNoWrite(t *testing.T) {
	w := newWorld(t, 1)
	w.change(0, w.frozenFor(15*time.Minute))
	end, before := w.Now.Add(15*time.Minute), w.Bundle.Status.String()
	w.Now, w.Deliveries = w.step(&ready).Recheck, nil
	if p := w.step(nil); !p.Recheck.Equal(end) || p.Status.String() != before {
		t.Errorf("the next decision is at %s, with %s", p.Recheck, &p.Status)
	}
	w.Now = end
	if p := w.step(nil); !p.StoreFirst || p.Status.Clusters[0].Revision != 1 {
		t.Errorf("at the end of the freeze, the plan is %+v", p)
	}
}

func TestAMemberThatIsDownInItsWindowGetsNoMoveForLater(t *testing.T) {
	w := newWorld(t, 2, "m1")
	w.change(1, w.frozenFor(time.Minute))
	w.Now = w.Now.Add(time.Minute)
	w.expectMembers("m0:1 m1:0")
	w.change(1, answers(metav1.ConditionTrue))
	w.expectMembers("m0:1 m1:1")
}

func TestOnlyTheWayBackToWhatAMemberHasRunIsOpen(t *testing.T) {
	w := newWorld(t, 2)
	w.Bundle.Spec.Placement.MemberSelector = on("m0")
	w.Bundle.Spec.Rollout = &v1alpha1.Rollout{OnFailure: v1alpha1.FailureRollback, Stages: []v1alpha1.Stage{{
		Name: "all", MemberSelector: v1alpha1.MemberSelector{ClusterSelector: &metav1.LabelSelector{}}, Soak: &metav1.Duration{Duration: time.Minute},
	}}}
	w.settle()
	w.Now = w.Now.Add(time.Hour)
	asksForApproval(w.clusters[1])
	w.change(0, asksForApproval)

	w.edit(deployment(1, "web:2"))
	w.Bundle.Spec.Placement.Clusters = []string{"m0", "m1"}
	w.approve("m0", 2)
	w.approve("m1", 2)
	w.expectMembers("m0:2 m1:2")
	w.step(&assignment.Result{State: v1alpha1.StateFailed, Reason: v1alpha1.ReasonUnhealthy})
	w.expectMembers("m0:1 m1:2:AwaitingMemberApproval")
}

func TestAMemberAtAGateTakesNoReplicas(t *testing.T) {
	w := newWorld(t, 3)
	w.Bundle.Spec.Replicas = []v1alpha1.ReplicaRule{{Strategy: v1alpha1.ReplicasWeighted}}
	w.edit(deployment(12, "web:1"))
	w.change(2, asksForApproval)
	w.expectShares("m0:Placed:6 m1:Placed:6")
	w.approve("m2", 2)
	w.settle()
	w.expectShares("m0:Placed:4 m1:Placed:4 m2:Placed:4")
}

func TestFailoverPassesAFreezeButNoApproval(t *testing.T) {
	for want, gate := range map[string]func(*world) func(*v1alpha1.MemberCluster){
		"1": func(w *world) func(*v1alpha1.MemberCluster) { return w.frozenFor(24 * time.Hour) },
		"0": func(*world) func(*v1alpha1.MemberCluster) { return asksForApproval },
	} {
		w := newWorld(t, 3)
		w.Bundle.Spec.Placement.Count, w.Bundle.Spec.Placement.FailoverAfter = new(int32(1)), &metav1.Duration{Duration: time.Minute}
		w.settle()
		first := w.Bundle.Status.Clusters[0].Name
		for _, c := range w.clusters {
			if gate(w)(c); c.Name == first {
				c.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, LastTransitionTime: metav1.NewTime(w.Now)}}
			}
		}
		w.Fleet, w.Now = placement.NewFleet(w.clusters), w.Now.Add(time.Hour)
		w.settle()
		if placed := w.Bundle.Status.Summary.Placed; placed != 1 {
			t.Fatalf("it is placed on %d members", placed)
		}
		for _, entry := range w.Bundle.Status.Clusters {
			if entry.Placement == v1alpha1.PlacementPlaced && (entry.Name == first || fmt.Sprint(entry.Revision) != want) {
				t.Errorf("the stand-in is %+v, want revision %s", entry, want)
			}
		}
	}
}

func TestMaintenanceMovesReplicasNewBeforeOldAndBack(t *testing.T) {
	w := newDividedWorld(t, 12, nil)
	w.clusters[0].Spec.Maintenance = true
	w.Fleet = placement.NewFleet(w.clusters)
	for range 3 {
		w.step(nil)
		w.expectShares("m0:Placed:4 m1:Placed:6 m2:Placed:6")
	}
	w.expectMembers("m0:2:Settled m1:2 m2:2")
	w.expectShares("m0:Placed:0 m1:Placed:6 m2:Placed:6")

	w.edit(deployment(12, "web:2"))
	w.expectMembers("m0:2:Maintenance:Settled m1:3 m2:3")
	w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)
	w.change(0, inMaintenance(false))
	w.expectMembers("m0:3 m1:3 m2:3")
	w.expectShares("m0:Placed:4 m1:Placed:4 m2:Placed:4")
}

func TestMaintenanceLeavesWhatHasNowhereToGo(t *testing.T) {
	w := newWorld(t, 2)
	w.Bundle.Spec.Placement.Count = new(int32(2))
	w.settle()
	w.change(0, inMaintenance(true))
	w.expectMembers("m0:1:Stuck m1:1")
	w.Bundle.Spec.Placement.Count = new(int32(1))
	w.expectMembers("m1:1")

	w = newDividedWorld(t, 12, []v1alpha1.ReplicaWeight{{MemberSelector: v1alpha1.MemberSelector{ClusterSelector: &metav1.LabelSelector{}}, Max: new(int32(4))}})
	w.change(0, inMaintenance(true))
	w.expectMembers("m0:2:Stuck m1:2 m2:2")
	w.expectShares("m0:Placed:4 m1:Placed:4 m2:Placed:4")
}

func TestAMemberThatIsBehindIsDrainedAllTheSame(t *testing.T) {
	for _, strategy := range []v1alpha1.ReplicaStrategy{v1alpha1.ReplicasWeighted, v1alpha1.ReplicasCapacity} {
		w := newMovingWorld(t, strategy, 6, "a:100", "b:100", "c:100")
		w.Bundle.Spec.Placement = v1alpha1.Placement{MemberSelector: w.Bundle.Spec.Placement.MemberSelector}
		w.Bundle.Spec.Replicas[0].RescheduleAfter = nil
		w.pass(0)
		w.alter(0, asksForApproval)
		w.pass(0)
		w.scaleTo(8)
		w.pass(0)
		w.alter(0, inMaintenance(true))
		w.pass(0)
		w.expectMembers("m0:2:Maintenance:Settled m1:3 m2:3")
		w.expectShares("m0:Placed:0 m1:Placed:4 m2:Placed:4")
	}
}

func TestNoRevisionIsGoodWhileAllReplicasAreInMaintenance(t *testing.T) {
	w := newDividedWorld(t, 2, []v1alpha1.ReplicaWeight{{MemberSelector: v1alpha1.MemberSelector{Clusters: []string{"m1", "m2"}}, Max: new(int32(0))}})
	w.change(0, inMaintenance(true))
	w.edit(deployment(2, "web:2"))
	w.expectMembers("m0:2:Maintenance:Stuck m1:3 m2:3")
	if w.expect(v1alpha1.ConditionReconciling, v1alpha1.ReasonMaintenance); w.Bundle.Status.LastGoodRevision != 2 {
		t.Errorf("revision %d is good", w.Bundle.Status.LastGoodRevision)
	}
}

func TestAWindowIsNotUsedForAMoveThatCannotBeginYet(t *testing.T) {
	w := newWorld(t, 1)
	w.problem = &Problem{Reason: v1alpha1.ReasonHostObjectUnavailable}
	w.change(0, w.frozenFor(time.Minute))
	w.Now = w.Now.Add(time.Hour)
	w.expectMembers("m0:0")
	w.expect(v1alpha1.ConditionStalled, v1alpha1.ReasonHostObjectUnavailable)
	w.problem = nil
	w.expectMembers("m0:1")
}
