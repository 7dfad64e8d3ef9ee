package placement_test

import (
	"testing"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestATaintedMemberWithNoTenantsIsExcludedForItsTaintUnlessItIsNamed(t *testing.T) {
	w := newWorld(t, "host")
	w.Owner.Namespace = "shop"
	w.clusters["host"].Spec.Taints = []v1alpha1.Taint{{Key: "reserved", Effect: v1alpha1.TaintEffectNoSchedule}}
	w.expect("")
	w.expectExcluded(v1alpha1.ReasonTainted, "reserved", "host")

	w.Placement.MemberSelector = v1alpha1.MemberSelector{Clusters: []string{"host"}}
	w.expect("")
	w.expectExcluded(v1alpha1.ReasonTenantNotAdmitted, "shop", "host")
}
