package resolve

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

func TestAnArchiveGoesOnlyIfItHasNoPinTwiceInARow(t *testing.T) {
	l := &collector{stored: map[string]bool{}}
	for i, round := range []struct{ fetched, pinned, want string }{
		{fetched: "late unused again"},
		{fetched: "again", pinned: "late", want: "unused"},
		{pinned: "late", want: "again"},
		{},
		{want: "late"},
		{},
	} {
		for digest := range strings.FieldsSeq(round.fetched) {
			l.keep(digest)
		}
		if got := strings.Join(l.unneeded(sets.New(strings.Fields(round.pinned)...)), " "); got != round.want {
			t.Errorf("round %d deletes %q, want %q", i, got, round.want)
		}
	}
}
