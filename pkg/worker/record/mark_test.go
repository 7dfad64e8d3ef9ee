package record

import (
	"testing"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAMarkTellsALostRecord(t *testing.T) {
	first := New()
	second := first.Changed(func(r *Record) { r.Serial++ })
	had := second.Mark("cluster")
	for name, c := range map[string]struct {
		found    *Record
		had      *v1alpha1.RecordMark
		restored bool
		want     Loss
	}{
		"there never was one":           {nil, nil, false, ""},
		"status of an earlier release":  {first, nil, false, ""},
		"it is as it was":               {second, had, false, ""},
		"status is behind":              {second, first.Mark("cluster"), false, ""},
		"it is gone":                    {nil, had, false, Deleted},
		"it is older":                   {first, had, false, Reverted},
		"it is another":                 {New(), had, false, Replaced},
		"it was begun since the backup": {New(), had, true, ""},
		"it is older than the backup":   {first, had, true, Reverted},
		"it stands in for the lost one": {Recover(nil, had), had, false, ""},
		"its Bundle has started afresh": {second.Afresh(), had, false, ""},
	} {
		if got := LossOf(c.found, c.had, c.restored); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if !MarkIsOf(had, "cluster") || MarkIsOf(had, "its replacement") {
		t.Error("a mark does not hold for exactly the cluster that had the record")
	}
}

func TestARecoveredRecordKeepsOnlyWhatStaysTrueOfAnOlderCopy(t *testing.T) {
	older := New().Changed(func(r *Record) {
		r.Charts["app"] = Chart{}.Begin(Install)
		r.Ledger.NoteHooksPassed("app", r.Charts["app"], 1)
		r.Ledger.Note(Run{Key: OnceKey("shop", "hash"), State: Succeeded})
	})
	had := older.Mark("cluster")
	had.Serial = 5
	r := Recover(older, had)
	if len(r.Charts) > 0 || len(r.Ledger) != 1 || r.Sign(nil) != older.Sign(nil) {
		t.Errorf("it is %s", r.JSON())
	}
}
