package plan

import (
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (w *world) assigned(member string) *assignment.Assignment {
	return Find(w.Deliveries, member).Assignment
}

// reports has every member give a result, and decides on that.
func (w *world) reports(result assignment.Result) {
	w.step(&result)
	w.step(&result)
}

func TestTheMarkOfARecordOutlastsARestartButNotARemoval(t *testing.T) {
	mark := &v1alpha1.RecordMark{Cluster: "cluster", ID: "record", Serial: 2}
	recorded := ready
	recorded.Record = mark
	for reason, want := range map[string]*v1alpha1.RecordMark{
		v1alpha1.ReasonTerminating: nil,
		v1alpha1.ReasonRecordLost:  mark,
	} {
		w := newRunningWorld(t)
		w.reports(recorded)
		w.Deliveries = nil
		w.step(nil)
		if got := w.assigned("m0").Had().Record; got != mark {
			t.Fatalf("after a restart, the worker is told of %v", got)
		}

		everywhere := w.Bundle.Spec.Placement
		placedOn("m1", "m2")(&w.Bundle.Spec)
		for range 2 {
			w.reports(assignment.Result{State: v1alpha1.StateRemoving, Reason: reason, Record: mark, Running: true})
		}
		if a := w.assigned("m0"); !a.Remove || a.Had().Record != mark {
			t.Fatalf("the removal is %+v", a)
		}
		w.Bundle.Spec.Placement = everywhere
		w.step(nil)
		if got := w.assigned("m0").Had().Record; got != want {
			t.Errorf("back from a removal that was at %s, the worker is told of %v", reason, got)
		}
	}
}

func TestPruneAdoptedDoesNotPassAGateWithARemoval(t *testing.T) {
	w := newGatedWorld(t)
	w.change(0, func(c *v1alpha1.MemberCluster) { c.Spec.Changes.Allow = append(c.Spec.Changes.Allow, "Removal") })
	w.editSpec(func(s *v1alpha1.BundleSpec) { s.PruneAdopted = true })
	for _, deleted := range []bool{false, true} {
		if deleted {
			w.deleteBundle()
			w.step(nil)
		}
		gated, open := w.assigned("m0"), w.assigned("m1")
		if gated.PruneAdopted || !open.PruneAdopted || gated.Remove != deleted {
			t.Errorf("with deleted %t, the gated member gets %+v, and the other %+v", deleted, gated, open)
		}
	}
}

func TestARemarkLeavesTheBundleReady(t *testing.T) {
	w := newRunningWorld(t)
	remarked := ready
	remarked.Reason = v1alpha1.ReasonCertificateDue
	remarked.Message = "a certificate is due"
	w.reports(remarked)
	w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)
	if entry := w.entry("m0"); entry.Reason != remarked.Reason || entry.Message != remarked.Message {
		t.Errorf("the member's entry is %+v", entry)
	}
}
