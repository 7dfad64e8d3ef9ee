package artifact

import (
	"testing"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAMembersVersionIsPinnedAndRolledBackLikeTheCharts(t *testing.T) {
	content := v1alpha1.Content{Charts: []v1alpha1.Chart{{
		Name: "web", Repository: "oci://r.example", Chart: "web", Version: "2.0.0",
		MemberValues: []v1alpha1.MemberValues{{Name: "values"}, {Name: "old", Version: "1.0.0"}},
	}}}
	resolution := NewResolution(nil, 0, func(s Source) (Blob, error) { return BlobOf([]byte(s.Version)), nil })
	artifacts, err := resolution.Resolve(1, &content, nil)
	if err != nil {
		t.Fatal(err)
	}
	old := BlobOf([]byte("1.0.0")).Digest
	if len(artifacts) != 2 || artifacts[1].Name != "web/old" || artifacts[1].Digest != old || len(resolution.Pins) != 2 {
		t.Fatalf("the artifacts are %+v, and the pins %+v", artifacts, resolution.Pins)
	}

	// The version has come to stand for another archive since.
	resolution.Pins[1].Digest = BlobOf([]byte("moved")).Digest
	status := &v1alpha1.BundleStatus{Revision: 2, ChartPins: resolution.Pins}
	again := ContentOfRollback(status, &v1alpha1.BundleRevision{Content: content, Artifacts: artifacts}).Charts[0]
	if again.Digest != "" || again.MemberValues[1].Digest != old {
		t.Errorf("a rollback gives %+v", again)
	}
}
