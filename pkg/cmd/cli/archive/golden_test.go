package archive

import (
	"bytes"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

// TestEveryKeptBackupIsReadWhole writes this file again, byte for byte. That also holds the JSON of the API's types
// still, of which gates and charts make digests.
func TestEveryFieldIsInAKeptBackup(t *testing.T) {
	file := golden.Read(t, golden.Release+".json", func() []byte {
		filled := &Backup{}
		golden.Fill(t, filled)
		filled.Charts = map[string][]byte{chart.Digest([]byte("archive")): []byte("archive")}
		var text bytes.Buffer
		if err := Encode(&text, filled); err != nil {
			t.Fatal(err)
		}
		return text.Bytes()
	})
	backup, err := Decode(bytes.NewReader(file))
	if err != nil {
		t.Fatal(err)
	}
	golden.ExpectEveryField(t, backup)
}
