package plan

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestARemovalOfBundlesTakesAnApprovalOfItsOwn(t *testing.T) {
	w := newWorld(t, 1)
	w.edit(`"apiVersion":"federation.flotilla.dev/v1alpha1","kind":"Bundle"`)
	held := &assignment.Result{
		State: v1alpha1.StateRemoving, Reason: v1alpha1.ReasonPrunesHeld, PruneHold: &v1alpha1.PruneHold{Objects: 5},
	}
	w.step(held)
	approval := &v1alpha1.PruneApproval{Revision: w.Bundle.Status.Revision, Objects: 5}
	w.Bundle.Status.PruneApproval = approval
	if approved := w.step(held).Assignments[0].PrunesApproved; approved != 5 {
		t.Fatalf("%d prunes are approved", approved)
	}

	w.Bundle.DeletionTimestamp = &metav1.Time{Time: w.Now}
	if a := w.step(held).Assignments[0]; !a.Remove || a.PrunesApproved != 0 {
		t.Fatalf("an earlier approval covers the deletion: %+v", a)
	}
	w.Bundle.Status.PruneApproval = approval
	for range 3 {
		if approved := w.step(held).Assignments[0].PrunesApproved; approved != 5 {
			t.Fatalf("%d prunes are approved while the removal goes on", approved)
		}
	}
}
