package revisions

import (
	"slices"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestHistoryKeepsWhatIsRecentRunningOrGood(t *testing.T) {
	bundle := &v1alpha1.Bundle{
		Spec:   v1alpha1.BundleSpec{RevisionHistoryLimit: new(int32(2))},
		Status: v1alpha1.BundleStatus{Revision: 8, LastGoodRevision: 3, Clusters: []v1alpha1.ClusterStatus{{Revision: 1}}},
	}
	if got, want := expired(bundle, []int64{8, 7, 6, 5, 3, 2, 1}, int(*bundle.Spec.RevisionHistoryLimit)), []int64{2, 5}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// If it woke early, the latest content would be remembered as revision 1, whatever the backup says that was.
func TestABundleThatIsBeingRestoredStaysDormantWhenItsObjectsAreFound(t *testing.T) {
	bundle := &v1alpha1.Bundle{
		Spec:   v1alpha1.BundleSpec{Suspend: true},
		Status: v1alpha1.BundleStatus{Revision: 1, Inventory: v1alpha1.Inventory{Clusters: []string{"a"}}, Clusters: []v1alpha1.ClusterStatus{{Name: "a"}}},
	}
	if !plan.BeingRestored(bundle) {
		t.Error("it is awake before its status is restored")
	}
	if bundle.Status.Clusters[0].Revision = 4; plan.BeingRestored(bundle) {
		t.Error("it is dormant after that")
	}
}
