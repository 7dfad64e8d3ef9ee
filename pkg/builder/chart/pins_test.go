package chart_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Otherwise an edit could change what an approved revision delivers.
func TestNoLaterRevisionChangesTheArchiveOfAnEarlierOne(t *testing.T) {
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		var pins []v1alpha1.ChartPin
		sources, had := map[int64]chart.Source{}, map[int64]string{}
		for revision := int64(1); revision < 20; revision++ {
			source := chart.Source{Chart: "app", Digest: []string{"", "a", "b", "c"}[random.IntN(4)]}
			at := source.Find(pins, revision, random.IntN(2) == 0)
			if at < 0 {
				at, pins = len(pins), append(pins, v1alpha1.ChartPin{Chart: "app", Digest: source.Digest})
			}
			pins, sources[revision], had[revision] = chart.Use(pins, at, revision), source, pins[at].Digest
			for earlier, source := range sources {
				if now := pins[source.Find(pins, earlier, false)].Digest; now != had[earlier] {
					t.Fatalf("seed %d: revision %d had %q, and has %q in %v", seed, earlier, had[earlier], now, pins)
				}
			}
		}
	}
}

func TestThePinOfARunningRevisionIsNeverCrowdedOut(t *testing.T) {
	var pins []v1alpha1.ChartPin
	for n := range int64(chart.MaxPins + 2) {
		pins = append(pins, v1alpha1.ChartPin{Version: fmt.Sprint(n), FirstRevision: n, LastRevision: n})
	}
	if pins = chart.Retain(pins, 0, nil, []int64{0}); len(pins) != chart.MaxPins || pins[0].Version != "0" || pins[1].Version != "3" {
		t.Errorf("%d are left, beginning with %v", len(pins), pins[:2])
	}
}
