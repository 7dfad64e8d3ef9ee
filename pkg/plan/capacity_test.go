package plan

import (
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestCapacitySharesRestWhileARolloutStagesANewTotal(t *testing.T) {
	w := newMovingWorld(t, byCapacity, 6, "a:100", "b:100", "c:100")
	w.Bundle.Spec.Placement = v1alpha1.Placement{MemberSelector: w.Bundle.Spec.Placement.MemberSelector}
	w.Bundle.Spec.Replicas[0].RescheduleAfter = nil
	expectShares := func(want string) {
		t.Helper()
		for range 5 {
			w.decide()
			w.expectShares(want)
		}
	}
	expectShares("m0:Placed:2 m1:Placed:2 m2:Placed:2")

	// The canary never becomes Ready, so the rollout stays in its stage.
	w.sites["m0"].slow = true
	w.scaleTo(12)
	w.Bundle.Spec.Rollout = &v1alpha1.Rollout{Stages: []v1alpha1.Stage{{Name: "canary", MemberSelector: on("m0")}}}
	expectShares("m0:Placed:4 m1:Placed:2 m2:Placed:2")

	// The share of a member that is lost in mid-rollout still moves, as far as each revision's total goes.
	w.Fleet = placement.NewFleet(w.clusters[:2])
	expectShares("m0:Placed:7 m1:Placed:2")

	w.Bundle.Spec.Rollout = nil
	expectShares("m0:Placed:8 m1:Placed:4")
}
