package membercluster

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestMayLeave(t *testing.T) {
	const orphan, remove = v1alpha1.DeletionOrphan, v1alpha1.DeletionDelete
	for _, c := range []struct {
		policy                      v1alpha1.DeletionPolicy
		gone, paused, overdue, want bool
	}{
		{policy: orphan},
		{policy: orphan, overdue: true, want: true},
		{policy: orphan, gone: true, want: true},
		{policy: orphan, paused: true, want: true},
		{policy: remove, overdue: true},
		{policy: remove, paused: true, overdue: true},
		{policy: remove, gone: true},
		{policy: remove, gone: true, overdue: true, want: true},
	} {
		cluster := &v1alpha1.MemberCluster{Spec: v1alpha1.MemberClusterSpec{DeletionPolicy: c.policy, Paused: c.paused}}
		if !c.gone {
			cluster.Status.Conditions = []metav1.Condition{
				{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue},
			}
		}
		if got := mayLeave(cluster, c.overdue); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
