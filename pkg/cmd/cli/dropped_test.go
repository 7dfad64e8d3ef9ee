package cli

import (
	"slices"
	"testing"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestALossInAnyMemberNeedsConsent(t *testing.T) {
	pruned := []v1alpha1.ObjectPreview{{Action: v1alpha1.ActionPrune}}
	preview := &v1alpha1.Preview{Clusters: []v1alpha1.ClusterPreview{
		{Name: "a", Change: v1alpha1.PlacementKeep, Unchanged: 2},
		{Name: "b", Change: v1alpha1.PlacementKeep, Unchanged: 1, Objects: pruned},
		{Name: "c", Change: v1alpha1.PlacementKeep, Unchanged: 1, Objects: pruned},
	}}
	losses := lossesIn(preview)
	if len(losses) != 1 || !losses[0].needsConsent() || !slices.Equal(losses[0].members, []string{"b", "c"}) {
		t.Errorf("got %+v", losses)
	}
	preview.Clusters = []v1alpha1.ClusterPreview{{Name: "a", Change: v1alpha1.PlacementKeep, Error: "it is down"}}
	if losses := lossesIn(preview); !slices.ContainsFunc(losses, loss.needsConsent) {
		t.Errorf("a member that could not be examined gives %+v", losses)
	}
}
