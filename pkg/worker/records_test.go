package worker

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// recorded returns the assignment of a ClusterBundle that has a record, with the mark that status has.
func (w *world) recorded(mark *v1alpha1.RecordMark) *assignment.Assignment {
	a := w.assignment(0, "app", "settings")
	compiled, err := template.Compile(template.Input{
		Marks: manifest.Marks{Hub: "hub", Owner: a.Owner},
		Content: &v1alpha1.Content{DefaultNamespace: "default", RestartOnChange: true, Resources: []runtime.RawExtension{
			{Raw: []byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"settings"}}`)},
		}},
	})
	must(w.t, err)
	w.Templates.Add(a.Owner, compiled)
	a.TemplateDigest = compiled.Digest()
	a.Recorded = true
	a.Past = &assignment.Past{Record: mark}
	return a
}

// resultOf assigns, and returns the first result.
func (w *world) resultOf(a *assignment.Assignment) *assignment.Result {
	w.t.Helper()
	w.Assign(a)
	return w.awaitResult(a, func(*assignment.Result) bool { return true })
}

// deleteRecord acts as somebody other than the hub, and returns how a write of the record is spelt.
func (w *world) deleteRecord() string {
	w.t.Helper()
	cluster, err := member.Connect(w.t.Context(), w.settings[0].Route, member.Options{Hub: "hub", Inflight: 1})
	must(w.t, err)
	id := prepare.RecordID(cluster, manifest.Owner{Name: "app"})
	handle := member.Handle{Client: cluster.Client, Resource: member.Secrets, ID: id}
	secret, err := handle.Get(w.t.Context())
	must(w.t, err)
	w.requests[0].Take()
	_, err = handle.Delete(w.t.Context(), secret)
	must(w.t, err)
	return "apply " + id.Name
}

func (w *world) awaitEvent(reason string) {
	w.t.Helper()
	await(w, func(r assignment.Synced) bool {
		return slices.ContainsFunc(r.Events, func(e assignment.Event) bool { return e.Reason == reason })
	})
}

func TestADeletedRecordIsPutBackOnceTheMemberMayBeWritten(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	a := w.recorded(nil)
	mark := w.resultOf(a).Record
	w.deleteRecord()
	w.awaitEvent("RecordRestored")

	w.Pause(w.name(0), true)
	w.awaitDone(a)
	writeRecord := w.deleteRecord()
	w.awaitResult(a, func(r *assignment.Result) bool { return r.State == v1alpha1.StateDrifted && r.Running })
	w.expectWrites(0, "delete"+writeRecord[len("apply"):])
	w.Pause(w.name(0), false)
	if after := w.awaitResult(a, func(r *assignment.Result) bool { return r.Reason == "" }).Record; *after != *mark {
		t.Errorf("the mark went from %v to %v", mark, after)
	}
	w.expectWrites(0, writeRecord)
}

func TestARecordThatIsLostAcrossARestartNeedsAnApproval(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	mark := w.resultOf(w.recorded(nil)).Record
	w.restart()
	writeRecord := w.deleteRecord()
	w.requests[0].Take()
	w.join(0)

	removal := w.recorded(mark)
	removal.Remove = true
	for _, a := range []*assignment.Assignment{removal, w.recorded(mark)} {
		if got := w.resultOf(a); got.Reason != v1alpha1.ReasonRecordLost || got.Record != nil {
			t.Fatalf("with Remove %t, the result is %+v", a.Remove, got)
		}
	}
	w.expectWrites(0)

	approved := w.recorded(mark)
	approved.LostRecordApproved = true
	w.resultOf(approved)
	w.expectWrites(0, writeRecord)

	// The hub restarts before status has the new mark.
	w.restart()
	w.join(0)
	approved = w.recorded(mark)
	approved.LostRecordApproved = true
	w.resultOf(approved)
	w.expectWrites(0)
}

func TestAMarkSaysNothingOfAClusterThatReplacedTheMember(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	got := w.resultOf(w.recorded(&v1alpha1.RecordMark{Cluster: "other", ID: "record", Serial: 7}))
	if got.State != v1alpha1.StateReady || got.Record.Serial != 1 {
		t.Errorf("the result is %+v", got)
	}
}

func TestARemovalThatHasNothingLeftNeedsNoRecord(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	mark := w.resultOf(w.recorded(nil)).Record
	for restarted := range 2 {
		removal := w.recorded(mark)
		removal.Remove = true
		w.Assign(removal)
		if restarted == 0 {
			w.publish(removal)
		}
		w.awaitDone(removal)
		w.restart()
		w.join(0)
	}
}

func TestAMemberWithNoRecordHasNoWatchOfRecords(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	w.awaitDone(w.assign(0, "app", "settings"))
	await(w, func(r assignment.Searched) bool { return r.Complete })
	if watches := w.requests[0].Take("watch"); slices.Contains(watches, "watch secrets") {
		t.Errorf("the member has the watches %s", watches)
	}
}

func TestARestoredBundleStartsAfreshOnlyWhereItHasNothingLeft(t *testing.T) {
	w := newWorld(t, 1)
	w.join(0)
	mark := w.resultOf(w.recorded(nil)).Record
	restore := func() *assignment.Result {
		w.join(0)
		restored := w.recorded(mark)
		restored.MayBeAhead = true
		return w.resultOf(restored)
	}

	removal := w.recorded(mark)
	removal.Remove = true
	w.Assign(removal)
	w.publish(removal)
	w.awaitDone(removal)
	w.restart()
	if got := restore(); got.State != v1alpha1.StateReady || got.Record.ID != mark.ID {
		t.Fatalf("after a deletion, the result is %+v", got)
	}

	w.restart()
	w.deleteRecord()
	if got := restore(); got.Reason != v1alpha1.ReasonRecordLost {
		t.Errorf("with its objects in the member, the result is %+v", got)
	}
}
