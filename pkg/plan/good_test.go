package plan

import (
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestARevisionSoaksOnlyWhileItRunsWell(t *testing.T) {
	status := &v1alpha1.BundleStatus{
		Revision: 1, LastGoodRevision: 1, VersionPins: []v1alpha1.VersionPin{{}},
		Clusters: []v1alpha1.ClusterStatus{{Revision: 1, Placement: v1alpha1.PlacementPlaced}},
	}
	now := time.Unix(1_800_000_000, 0)
	anHourLater := func(state v1alpha1.ClusterState) v1alpha1.GoodRevision {
		now = now.Add(time.Hour)
		status.Clusters[0].State = state
		status.GoodRevisions = goodRevisions(&v1alpha1.BundleSpec{}, status, status.GoodRevisions, now)
		return status.GoodRevisions[0]
	}
	began := anHourLater(v1alpha1.StateReady).Since
	if good := anHourLater(v1alpha1.StateReady); began == nil || !good.Since.Equal(began) {
		t.Errorf("the clock has moved from %v to %v", began, good.Since)
	}
	if good := anHourLater(v1alpha1.StateFailed); good.Since != nil || good.Lasted.Duration != 2*time.Hour {
		t.Errorf("after a failure it is %+v", good)
	}
	if good := anHourLater(v1alpha1.StateReady); !good.Since.Time.Equal(now) {
		t.Errorf("after a recovery it is %+v", good)
	}
	MarkRestored(status)
	if good := anHourLater(v1alpha1.StateReady); !good.Since.Time.Equal(now) || good.Lasted.Duration != 2*time.Hour {
		t.Errorf("the time for which it lay in a backup counts: %+v", good)
	}
}
