package record

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func TestEveryFieldIsInAKeptRecordAndIsReadWhole(t *testing.T) {
	golden.Read(t, golden.Release+".json.gz", func() []byte {
		filled := &Record{}
		golden.Fill(t, filled)
		filled.Format = format
		packed, err := Pack(filled.JSON())
		if err != nil {
			t.Fatal(err)
		}
		return packed
	})
	files, _ := filepath.Glob("testdata/release-*.json.gz") // The pattern is valid.
	var records []any
	for _, file := range files {
		packed := readFile(t, filepath.Base(file))
		r, err := Unpack(packed)
		if err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		if stored := gunzip(t, packed); !bytes.Equal(r.JSON(), stored) {
			t.Errorf("%s has\n%s\nand would be written as\n%s", file, stored, r.JSON())
		}
		records = append(records, r)
	}
	golden.ExpectEveryField(t, records...)
}

func gunzip(t testing.TB, packed []byte) []byte {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	text, err := io.ReadAll(reader)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// With other marks and keys, an upgrade would take records for lost, and run Jobs and hooks again.
func TestTheMarksAndKeysOfARecordStayAsTheyAre(t *testing.T) {
	state := Chart{Event: Upgrade, Stage: Before, Begun: 5}
	r := &Record{Salt: []byte("salt"), Serial: 7, Charts: map[string]Chart{"app": state}}
	expiring := Run{Key: ExpiringKeyOf("shop", "hash"), State: Failed}
	mark := r.Mark("cluster-1")
	job := expiring.Status("cluster-1")

	var got strings.Builder
	fmt.Fprintln(&got, "name:", Name(manifest.Marks{Hub: "hub", Owner: manifest.Owner{Name: "web"}}), Key)
	fmt.Fprintln(&got, "mark in status:", mark.Cluster, mark.ID, mark.Serial)
	fmt.Fprintln(&got, "mark of a hook:", r.HookMark("app"))
	fmt.Fprintln(&got, "Job in status:", job.Hash, job.Cluster)
	fmt.Fprintln(&got, "keys of Jobs:", expiring.Key, OnceKey("shop", "hash"), ReleasedKey("uid"))
	fmt.Fprintln(&got, "keys of hooks:", FailedHookKey("app", state), interruptedKey("app", state))
	fmt.Fprintln(&got, "retired reseed:", state.Retire("one").Retired)
	fmt.Fprintln(&got, "words:", Started, Succeeded, Failed, Install, Upgrade, Rollback, Delete, Before, After, Done)
	golden.Expect(t, "release-3-marks.txt", got.String())
}
