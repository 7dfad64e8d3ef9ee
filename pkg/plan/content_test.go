package plan

import (
	"testing"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The same content passes a gate, so a tag that was moved must not count as the same.
func TestTheSameContentHasTheSameArtifacts(t *testing.T) {
	revision := func(digest string) Revision {
		return Revision{
			Content:   &v1alpha1.Content{Charts: []v1alpha1.Chart{{Name: "web", Version: "1.0.0"}}},
			Artifacts: []v1alpha1.Artifact{{Kind: v1alpha1.ArtifactChart, Name: "web", Digest: digest}},
		}
	}
	d := &decision{Input: Input{Revisions: map[int64]Revision{1: revision("a"), 2: revision("a"), 3: revision("b")}}}
	for other, want := range map[int64]bool{2: true, 3: false, 4: false} {
		if got := d.sameContent(1, other); got != want {
			t.Errorf("revisions 1 and %d are the same: %t", other, got)
		}
	}
}
