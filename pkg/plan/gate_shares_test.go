package plan

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAShareStaysAtAClosedGateAndOpenMembersTakeTheRest(t *testing.T) {
	w := newGatedWorld(t, dividesEvenly)
	w.editSpec(func(s *spec) {
		givesM0NoReplicas(s)
		triple := v1alpha1.ReplicaWeight{MemberSelector: on("m1"), Weight: new(int32(3))}
		s.Replicas[0].Weights = append(s.Replicas[0].Weights, triple)
	})
	w.expectWaiting("m0", changes{Scaling: true})
	w.expectShares("m0:Placed:4 m1:Placed:6 m2:Placed:2")
	w.restart()
	w.expectShares("m0:Placed:4 m1:Placed:6 m2:Placed:2")

	w.approveGate("m0")
	w.settle()
	w.expectNothingWaits()
	w.expectShares("m0:Placed:0 m1:Placed:9 m2:Placed:3")
}

func TestAShareOutlastsItsRuleAtAClosedGate(t *testing.T) {
	w := newGatedWorld(t, dividesEvenly)
	before := w.orders("m0")
	w.editSpec(func(s *spec) { s.Replicas = nil })
	w.expectWaiting("m0", changes{Scaling: true})
	w.expectOrders("m0", before)
}

func TestDroppingAnotherMemberDoesNotScaleOneWithAClosedGate(t *testing.T) {
	w := newGatedWorld(t, dividesEvenly)
	w.editSpec(placedOn("m0", "m1"))
	w.expectWaiting("m0", changes{Scaling: true})
	w.expectShares("m0:Placed:4 m1:Placed:8")
}

func TestARevisionWithTheSameContentTakesNoShareThroughAGate(t *testing.T) {
	w := newGatedWorld(t, dividesEvenly)
	w.change(2, drain)
	w.expectWaiting("m0", changes{Scaling: true})
	w.release("web:2")
	w.release("web:1")
	w.expectShares("m0:Placed:4 m1:Placed:8")
	w.expectWaiting("m0", changes{Scaling: true})
}

func TestAFailoverMovesReplicasThroughClosedGatesAndBack(t *testing.T) {
	w := newGatedWorld(t, dividesEvenly, failsOver)
	w.change(1, w.frozenFor(24*time.Hour))
	w.change(2, w.goesDark)
	w.wait(time.Hour)
	w.expectShares("m0:Placed:6 m1:Placed:6 m2:FailedOver:4")
	w.expectNothingWaits()

	w.change(2, answers(metav1.ConditionTrue))
	w.expectShares("m0:Placed:4 m1:Placed:4 m2:Placed:4")
	w.expectNothingWaits()
}

func TestAFailoverTakesNoWaitingRuleThroughAGate(t *testing.T) {
	w := newGatedWorld(t, dividesEvenly, failsOver)
	w.editSpec(givesM0NoReplicas)
	w.change(2, w.goesDark)
	w.wait(time.Hour)
	w.expectShares("m0:Placed:4 m1:Placed:8 m2:FailedOver:4")
	w.expectWaiting("m0", changes{Scaling: true})
}

func TestMaintenanceMovesReplicasThroughClosedGatesAndBack(t *testing.T) {
	w := newGatedWorld(t, dividesEvenly)
	w.change(1, asksForApproval)
	w.change(0, inMaintenance(true))
	w.expectShares("m0:Placed:0 m1:Placed:6 m2:Placed:6")
	w.expectNothingWaits()

	w.change(0, inMaintenance(false))
	w.expectShares("m0:Placed:4 m1:Placed:4 m2:Placed:4")
	w.expectNothingWaits()
}

func TestALabelOfTheOwnersChangesTheShare(t *testing.T) {
	w := newGatedWorld(t, dividesEvenly, func(s *spec) {
		large := v1alpha1.MemberSelector{ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"size": "large"}}}
		s.Replicas[0].Weights = []v1alpha1.ReplicaWeight{{MemberSelector: large, Weight: new(int32(4))}}
	})
	w.change(0, labelled("size", "large"))
	w.expectShares("m0:Placed:8 m1:Placed:2 m2:Placed:2")
	w.expectNothingWaits()
}
