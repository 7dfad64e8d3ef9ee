package plan

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func deployment(replicas int, image string) string {
	return fmt.Sprintf(`"apiVersion":"apps/v1","kind":"Deployment","spec":{"replicas":%d,"template":{"spec":{"containers":[{"image":%q}]}}}`, replicas, image)
}

// newDividedWorld has a Deployment divided among m0, m1 and m2.
func newDividedWorld(t *testing.T, replicas int, weights []v1alpha1.ReplicaWeight, dark ...string) *world {
	w := newWorld(t, 3, dark...)
	w.Bundle.Spec.Replicas = []v1alpha1.ReplicaRule{{Strategy: v1alpha1.ReplicasWeighted, Weights: weights}}
	w.edit(deployment(replicas, "web:1"))
	w.settle()
	return w
}

// settle takes decisions, with every member reporting Ready, until they would have come to rest.
func (w *world) settle() {
	for range 8 {
		w.step(&ready)
	}
}

func (w *world) change(member int, edit func(*v1alpha1.MemberCluster)) {
	w.clusters[member] = w.clusters[member].DeepCopy()
	edit(w.clusters[member])
	w.Fleet = placement.NewFleet(w.clusters)
	w.settle()
}

func (w *world) expectShares(want string) {
	w.t.Helper()
	got := ""
	for _, entry := range w.Bundle.Status.Clusters {
		// A member that has no revision yet has no share either.
		if len(entry.Replicas) > 0 {
			got += fmt.Sprintf("%s:%s:%d ", entry.Name, entry.Placement, entry.Replicas[0].Replicas)
		}
	}
	if got != want+" " {
		w.t.Errorf("got %s, want %s", got, want)
	}
}

func answers(status metav1.ConditionStatus) func(*v1alpha1.MemberCluster) {
	return func(c *v1alpha1.MemberCluster) {
		c.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: status}}
	}
}

func drain(c *v1alpha1.MemberCluster) {
	c.Spec.Taints = []v1alpha1.Taint{{Key: "drain", Effect: v1alpha1.TaintEffectNoExecute}}
}

func on(member string) v1alpha1.MemberSelector {
	return v1alpha1.MemberSelector{Clusters: []string{member}}
}

func TestAMemberTakesReplicasOnlyOnceItCanRunThem(t *testing.T) {
	w := newDividedWorld(t, 12, nil, "m2")
	w.expectShares("m0:Placed:6 m1:Placed:6 m2:Placed:0")
	w.change(2, func(c *v1alpha1.MemberCluster) { answers(metav1.ConditionTrue)(c); c.Spec.Paused = true })
	w.expectShares("m0:Placed:6 m1:Placed:6 m2:Placed:0")
	w.change(2, func(c *v1alpha1.MemberCluster) { c.Spec.Paused = false })
	w.expectShares("m0:Placed:4 m1:Placed:4 m2:Placed:4")
	w.change(2, answers(metav1.ConditionFalse))
	w.expectShares("m0:Placed:4 m1:Placed:4 m2:Placed:4")
}

func TestADrainWaitsUntilItsReplicasRunElsewhere(t *testing.T) {
	w := newDividedWorld(t, 12, nil)
	w.change(2, answers(metav1.ConditionFalse))
	w.change(0, drain)
	w.expectShares("m0:Draining:4 m1:Placed:6 m2:Placed:6")
	w.change(2, answers(metav1.ConditionTrue))
	w.expectShares("m1:Placed:6 m2:Placed:6")

	everyone := v1alpha1.MemberSelector{ClusterSelector: &metav1.LabelSelector{}}
	w = newDividedWorld(t, 12, []v1alpha1.ReplicaWeight{{MemberSelector: everyone, Max: new(int32(4))}})
	w.change(0, drain)
	w.expectShares("m0:Draining:4 m1:Placed:4 m2:Placed:4")
	w.expect(v1alpha1.ConditionStalled, v1alpha1.ReasonReplicasDoNotFit)
}

func TestACanaryWithNoReplicaProvesNothing(t *testing.T) {
	w := newDividedWorld(t, 2, []v1alpha1.ReplicaWeight{{MemberSelector: on("m0"), Weight: new(int32(0))}})
	w.Bundle.Spec.Rollout = &v1alpha1.Rollout{Stages: []v1alpha1.Stage{{Name: "canary", MemberSelector: on("m0")}}}
	// A change that leaves the workload alone passes.
	w.edit(deployment(2, "web:1"))
	w.settle()
	w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)

	w.edit(deployment(2, "web:2"))
	w.settle()
	w.expect(v1alpha1.ConditionStalled, v1alpha1.ReasonEmptyStage)
	w.Bundle.Status.Rollout.Approvals = []v1alpha1.StageApproval{{Stage: "canary"}}
	w.settle()
	w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)
}

func TestASuspendedBundleIsReadyOnlyIfResumingWouldChangeNothing(t *testing.T) {
	w := newDividedWorld(t, 3, nil)
	w.Bundle.Spec.Suspend = true
	w.settle()
	w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)
	w.Bundle.Spec.Placement.MemberSelector = on("m0")
	w.settle()
	w.expect(v1alpha1.ConditionStalled, v1alpha1.ReasonSuspended)
	w.expectShares("m0:Placed:1 m1:Placed:1 m2:Placed:1")
}
