package artifact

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
		sources, had := map[int64]Source{}, map[int64]string{}
		for revision := int64(1); revision < 20; revision++ {
			source := Source{Name: "app", Digest: []string{"", "a", "b", "c"}[random.IntN(4)]}
			at := source.find(pins, revision, random.IntN(2) == 0)
			if at < 0 {
				at, pins = len(pins), append(pins, v1alpha1.ChartPin{Chart: "app", Digest: source.Digest})
			}
			pins, sources[revision], had[revision] = use(pins, at, revision), source, pins[at].Digest
			for earlier, source := range sources {
				if now := pins[source.find(pins, earlier, false)].Digest; now != had[earlier] {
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
	if pins = Retain(pins, 0, nil, []int64{0}); len(pins) != chart.MaxPins || pins[0].Version != "0" || pins[1].Version != "3" {
		t.Errorf("%d are left, beginning with %v", len(pins), pins[:2])
	}
}

func TestAPinStaysWhileARevisionNeedsIt(t *testing.T) {
	var pins []v1alpha1.ChartPin
	for i, revisions := range [][]int64{{1, 2}, {3, 5}, {6}, {7, 9}} {
		pin := Source{Version: fmt.Sprint(i)}.pin(BlobOf([]byte{byte(i % 2)}))
		for _, revision := range revisions {
			pin = use([]v1alpha1.ChartPin{pin}, 0, revision)[0]
		}
		pins = append(pins, pin)
	}
	if bytes := chart.PinnedBytes(pins); bytes != 2 {
		t.Errorf("two archives of one byte take %d", bytes)
	}
	if at := (Source{Version: "1", Digest: pins[0].Digest}).find(pins, 3, false); at >= 0 {
		t.Error("a pin with another digest is found")
	}
	if kept := Retain(pins, 8, []int64{4}, nil); len(kept) != 2 || kept[0].Version != "1" || kept[1].Version != "3" {
		t.Errorf("kept %+v", kept)
	}
}

func TestAMovedTagStaysTakenOnceItsDigestIsDropped(t *testing.T) {
	pins := []v1alpha1.ChartPin{{Digest: "old", FirstRevision: 1, LastRevision: 1}, {Digest: "new", FirstRevision: 2, LastRevision: 2}}
	if first, next, back := (Source{}).find(pins, 1, false), (Source{}).find(pins, 3, false), (Source{}).find(pins, 3, true); first != 0 || next != 1 || back != 0 {
		t.Errorf("the first revision has pin %d, the next %d, and a rollback %d", first, next, back)
	}
}

func TestARollbackNamesTheDigestOnlyIfThePinsWouldGiveAnother(t *testing.T) {
	source := Source{Repository: "https://example.com", Name: "app", Version: "1.0.0"}
	earlier := &v1alpha1.BundleRevision{Artifacts: []v1alpha1.Artifact{
		{Kind: v1alpha1.ArtifactChart, Name: "web", Digest: "first"},
	}}
	earlier.Content.Charts = []v1alpha1.Chart{
		{Name: "web", Repository: source.Repository, Chart: source.Name, Version: source.Version},
	}
	for pinned, want := range map[string]string{"first": "", "moved": "first", "": "first"} {
		status := &v1alpha1.BundleStatus{Revision: 5}
		if pinned != "" {
			status.ChartPins = use([]v1alpha1.ChartPin{source.pin(Blob{Digest: pinned})}, 0, 5)
		}
		if got := ContentOfRollback(status, earlier).Charts[0].Digest; got != want {
			t.Errorf("with the pin %q, the content has the digest %q, want %q", pinned, got, want)
		}
	}
}
