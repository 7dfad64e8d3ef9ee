package preview

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAnotherBundlesSelectorMayKeepAnObjectButPromisesToTakeNone(t *testing.T) {
	previewed, selecting := manifest.Owner{Namespace: "shop", Name: "previewed"}, manifest.Owner{Namespace: "shop", Name: "selecting"}
	bundle := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: "shop"}}
	bundle.Spec.FromHost = []v1alpha1.HostReference{{APIVersion: "v1", Kind: "ConfigMap"}, {APIVersion: "v1", Kind: "ConfigMap", Name: "named"}}
	bundle.Status.Clusters = []v1alpha1.ClusterStatus{{Name: "m", Placement: v1alpha1.PlacementPlaced}}
	rows := table{others{bundles: map[manifest.Owner]other{selecting: {Bundle: bundle, wanted: assignment.WantedBy(bundle)}}}, "m"}
	for _, c := range []struct {
		object string
		owner  manifest.Owner
		want   handover.Outcome
	}{{"any", previewed, handover.Free}, {"named", previewed, handover.Reserved}, {"any", selecting, handover.Reserved}} {
		id := manifest.ID{Kind: "ConfigMap", Namespace: "shop", Name: c.object}
		if got := handover.Decide(handover.Case{Object: id, Owner: c.owner, Asker: previewed}, rows, &assignment.Backlog{Taken: 1}); got.Outcome != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
