package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// The rest of the protocol is gob's. This part tells which template a child was at, and how it ended.
func FuzzProgressIsReadTheSameInAnyPieces(f *testing.F) {
	f.Add("app/templates/a.yaml", "a \"b\"\n", "fatal error: out of memory\n", uint16(7))
	f.Fuzz(func(t *testing.T, first, last, ending string, size uint16) {
		// The name of a file in a chart is far shorter, and the runtime's last words begin otherwise.
		if len(first) > 512 || len(last) > 512 || strings.HasPrefix(ending, progressPrefix) {
			t.Skip()
		}
		written := fmt.Appendf(nil, "%s%q\n%[1]s%[3]q\n%s", progressPrefix, first, last, ending)
		var p progress
		for piece := range slices.Chunk(written, 1+int(size)) {
			if n, err := p.Write(piece); n != len(piece) || err != nil {
				t.Fatal(n, err)
			}
		}
		if p.template != last || p.rest != ending[:min(len(ending), 4<<10)] {
			t.Fatalf("it is read as %+v", p)
		}
	})
}
