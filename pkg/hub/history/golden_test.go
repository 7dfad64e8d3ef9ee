package history_test

import (
	"encoding/json"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/pkg/hub/history"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A revision's annotation has the digest of the last event that was copied to its story.
func TestTheDigestOfAnEventStaysAsItIs(t *testing.T) {
	stored := golden.Read(t, "release-3-event.json", func() []byte {
		var filled v1alpha1.RevisionEvent
		golden.Fill(t, &filled)
		text, _ := json.Marshal(filled) // It holds only texts, numbers and a time.
		return text
	})
	var event v1alpha1.RevisionEvent
	if err := json.Unmarshal(stored, &event); err != nil {
		t.Fatal(err)
	}
	golden.Expect(t, "release-3-event.txt", history.EventDigest(event)+"\n")
}
