package record

import (
	"slices"
	"strconv"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Status and records keep these digests. If they changed, an upgrade would run every finished Job again.
func TestTheJobsOfAStatusCarryOver(t *testing.T) {
	key := ExpiringKey(&manifest.Object{ID: manifest.ID{Namespace: "shop"}, Hash: "0123456789abcdef"})
	second := v1alpha1.JobRecord{Hash: "3a335ed88eae", Cluster: "ba7816", Failed: true}
	run, _ := FromStatus([]v1alpha1.JobRecord{second}, "abc").Find(key)
	if run.State != Failed || run.Status("abc") != second {
		t.Errorf("an entry of the second release became %+v", run)
	}
	if elsewhere := FromStatus([]v1alpha1.JobRecord{second}, "other"); len(elsewhere) > 0 {
		t.Errorf("another cluster has %+v", elsewhere)
	}
	run, _ = FromStatus([]v1alpha1.JobRecord{{Hash: "3a335ed88eae"}}, "other").Find(key)
	if run.State != Started {
		t.Errorf("an entry of the first release became %+v", run)
	}
}

func TestALedgerKeepsOnlyWhatCanMatter(t *testing.T) {
	installing := Chart{}.Begin(Install)
	job := &manifest.Object{Hash: "job", Expires: true}
	r := New().Changed(func(r *Record) {
		r.Charts["app"] = installing
		r.Ledger.NoteHooksPassed("app", installing, 2)
		r.Ledger.Note(Run{Key: ExpiringKey(job), State: Started})
		for i := range maxOnce + 1 {
			r.Ledger = append(r.Ledger, Run{Key: OnceKey("shop", strconv.Itoa(i)), State: Succeeded})
		}
	})
	_, hasOldest := r.Ledger.Find(OnceKey("shop", "0"))
	if hasOldest || len(r.Ledger) != maxOnce+3 || r.Ledger.HooksPassed("app", installing) != 2 {
		t.Errorf("it has %d entries; the oldest is among them: %t", len(r.Ledger), hasOldest)
	}
	removed := r.Changed(func(r *Record) {
		r.Charts["app"] = installing.Next()
		r.Removed = true
	})
	if len(removed.Ledger) != maxOnce+1 || len(r.Ledger) != maxOnce+3 {
		t.Errorf("the copy has %d entries, and the original %d", len(removed.Ledger), len(r.Ledger))
	}
}

func TestAJobWithATTLIsKeptForARollbackUnlessItFailed(t *testing.T) {
	listed := &manifest.Object{Hash: "listed", Expires: true}
	ledger := Ledger{{Key: ExpiringKey(listed), State: Failed}, {Key: ExpiringKeyOf("", "failed"), State: Failed}}
	for i := range maxExpired + 1 {
		ledger = append(ledger, Run{Key: ExpiringKeyOf("", strconv.Itoa(i)), State: Started})
	}
	got := ledger.Outdated([]*manifest.Object{listed})
	if want := []RunKey{ExpiringKeyOf("", "failed"), ExpiringKeyOf("", "0")}; !slices.Equal(got, want) {
		t.Errorf("it forgets %v, want %v", got, want)
	}
}

func TestAHookThatPassedCountsThroughSeveralEdits(t *testing.T) {
	r := New().Changed(func(r *Record) { r.Charts["app"] = Chart{}.Begin(Upgrade) })
	var want []string
	for passed := range 2 {
		earlier := r
		want = append(want, earlier.HookMark("app"))
		r = earlier.Changed(func(r *Record) {
			r.Charts["app"] = r.Charts["app"].Begin(Upgrade)
			r.NoteInterrupted(earlier, "app")
			r.Ledger.NoteHooksPassed("app", r.Charts["app"], passed+1)
		})
	}
	if got := r.InterruptedMarks("app"); !slices.Equal(got, want) {
		t.Errorf("the hooks with the marks %q count, want %q", got, want)
	}
	if got := r.Ledger.HooksPassed("app", r.Charts["app"]); got != 2 {
		t.Errorf("%d hooks have passed, want 2", got)
	}
}
