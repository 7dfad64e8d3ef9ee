package record

import (
	"bytes"
	"os"
	"testing"
)

func FuzzARecordThatIsReadCanBeWrittenAndReadAgain(f *testing.F) {
	for _, name := range []string{"format-1.json.gz", "format-2.json.gz"} {
		packed, err := os.ReadFile("testdata/" + name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(gunzip(f, packed))
	}
	read := func(text []byte) (*Record, error) {
		packed, err := Pack(text)
		if err != nil {
			return nil, err
		}
		return Unpack(packed)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		first, err := read(text)
		if err != nil {
			return
		}
		second, err := read(first.JSON())
		if err != nil || second.Format != format {
			t.Fatalf("%s gives %+v, %v", first.JSON(), second, err)
		}
		if !bytes.Equal(first.Salt, second.Salt) || len(first.Ledger) != len(second.Ledger) {
			t.Fatalf("%s becomes %s", first.JSON(), second.JSON())
		}
	})
}
