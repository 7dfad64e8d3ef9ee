package plan

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestPuttingAMemberBackEndsTheWaitOfItsWithdrawal(t *testing.T) {
	w := newGatedWorld(t, dividesEvenly)
	before := w.orders("m0")
	w.editSpec(placedOn("m1", "m2"))
	w.expectWaiting("m0", changes{Removal: true})
	w.expectOrders("m0", before)

	w.editSpec(placedOn("m0", "m1", "m2"))
	w.expectNothingWaits()
	w.expectOrders("m0", before)
	w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)
}

func TestAMemberThatWaitsToBeLeftGetsNothingNew(t *testing.T) {
	w := newGatedWorld(t, placedOn("m0", "m1"))
	before := w.orders("m0")
	w.editSpec(placedOn("m1"))
	w.release("web:2")
	w.editSpec(adopts(v1alpha1.AdoptionAlways))
	w.expectWaiting("m0", changes{Removal: true})
	w.expectOrders("m0", before)
}

func TestADeletionWaitsForItsOwnApproval(t *testing.T) {
	w := newGatedWorld(t)
	before := w.orders("m0")
	w.editSpec(placedOn("m1", "m2"))
	// Only a deletion runs delete hooks, so the approval of a withdrawal does not do for it.
	w.approveGate("m0")
	w.deleteBundle()
	w.restart()
	w.expectGone("m1")
	w.expectWaiting("m0", changes{Removal: true})
	w.expectOrders("m0", before)
	w.expect(v1alpha1.ConditionReconciling, v1alpha1.ReasonAwaitingMemberApproval)

	w.approveGate("m0")
	w.settle()
	w.expectGone("m0")
}

func TestADeletionThatHasBegunIsStoredFirstAndFinishesInAFreeze(t *testing.T) {
	removing := &assignment.Result{State: v1alpha1.StateRemoving}
	w := newRunningWorld(t)
	w.change(0, w.frozenFor(time.Hour))
	w.deleteBundle()
	w.settle()
	w.Now = w.Now.Add(time.Hour)
	if !w.step(removing).StoreFirst {
		t.Error("the removal begins before status says so")
	}
	w.Deliveries = nil
	w.change(0, w.frozenFor(time.Hour))
	w.expectGone("m0")
}

func TestTheApprovalOfAWithdrawalCoversNoLaterOne(t *testing.T) {
	t.Run("it was taken back before it began", func(t *testing.T) {
		w := newRunningWorld(t)
		w.change(0, w.frozenAndAsking)
		w.editSpec(placedOn("m1", "m2"))
		w.approveGate("m0")
		w.editSpec(placedOn("m0", "m1", "m2"))
		w.wait(24 * time.Hour)
		w.editSpec(placedOn("m1", "m2"))
		w.expectWaiting("m0", changes{Removal: true})
	})
	t.Run("it was shared with a member that is still leaving", func(t *testing.T) {
		w := newGatedWorld(t)
		w.change(1, w.frozenAndAsking)
		w.editSpec(placedOn("m2"))
		w.approveGate("m0", "m1")
		w.settle()
		w.expectGone("m0")

		w.editSpec(placedOn("m0", "m2"))
		w.approve("m0", 2)
		w.settle()
		w.editSpec(placedOn("m2"))
		w.expectWaiting("m0", changes{Removal: true})
		w.wait(time.Hour)
		w.expectGone("m1")
	})
}

func TestOrphanPassesButAChangeOfMindHalfwayDoesNot(t *testing.T) {
	w := newGatedWorld(t)
	w.deleteBundle()
	w.settle()
	w.Bundle.Spec.DeletionPolicy = v1alpha1.DeletionOrphan
	w.step(nil)
	w.expectNothingWaits()
	if got := w.orders("m0"); !got.Remove || !got.Orphan {
		t.Fatalf("the objects are not released: %+v", got)
	}

	w.Bundle.Spec.DeletionPolicy = v1alpha1.DeletionDelete
	for range 3 {
		w.step(nil)
		if w.orders("m0").Remove {
			t.Fatal("the objects are deleted")
		}
	}
	w.expectWaiting("m0", changes{Removal: true})
}

func TestSuspendingLetsNoWithdrawalThrough(t *testing.T) {
	w := newGatedWorld(t)
	before := w.orders("m0")
	w.editSpec(func(s *spec) { s.Suspend = true })
	w.editSpec(placedOn("m1", "m2"))
	w.editSpec(func(s *spec) { s.Suspend = false })
	w.expectWaiting("m0", changes{Removal: true})
	w.expectOrders("m0", before)
}

func TestTheOwnerOfAMemberTakesABundleOutWithoutWaiting(t *testing.T) {
	for name, act := range map[string]func(*v1alpha1.MemberCluster){
		"a label": labelled("retired", "true"),
		"a taint": drain,
		"unjoining": func(c *v1alpha1.MemberCluster) {
			c.DeletionTimestamp = &metav1.Time{Time: time.Unix(1, 0)}
			c.Spec.DeletionPolicy = v1alpha1.DeletionDelete
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newGatedWorld(t)
			// That an author has edited the placement since the gate closed makes no difference.
			w.editSpec(avoidsLabel("retired"))
			w.release("web:2")
			w.change(0, act)
			w.expectGone("m0")
		})
	}
}

// newTenantWorld has a Bundle in a namespace of the team a. m0 admits the teams a and b, each with its own account.
func newTenantWorld(t *testing.T) *world {
	tenant := func(team string) v1alpha1.Tenant {
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"team": team}}
		return v1alpha1.Tenant{NamespaceSelector: selector, ServiceAccountName: team}
	}
	w := newWorld(t, 2)
	w.Bundle.Namespace = "shop"
	w.NamespaceLabels = map[string]string{"team": "a"}
	w.clusters[1].Spec.Tenants = []v1alpha1.Tenant{{NamespaceSelector: &metav1.LabelSelector{}}}
	w.change(0, func(c *v1alpha1.MemberCluster) { c.Spec.Tenants = []v1alpha1.Tenant{tenant("a"), tenant("b")} })
	w.change(0, asksForApproval)
	return w
}

func TestAChangeOfTenantsPasses(t *testing.T) {
	w := newTenantWorld(t)
	w.change(0, func(c *v1alpha1.MemberCluster) { c.Spec.Tenants[0].ServiceAccountName = "other" })
	w.expectNothingWaits()
	if got := w.orders("m0").ServiceAccount; got != "other" {
		t.Errorf("the account is %q", got)
	}
	w.change(0, func(c *v1alpha1.MemberCluster) { c.Spec.Tenants = nil })
	w.expectGone("m0")
}

func TestAChangeOfTheNamespacesLabelsWaits(t *testing.T) {
	w := newTenantWorld(t)
	before := w.orders("m0")
	w.NamespaceLabels = map[string]string{"team": "b"}
	w.settle()
	w.expectWaiting("m0", changes{Settings: true})
	w.expectOrders("m0", before)

	w.edit(deployment(1, "web:2"))
	w.settle()
	w.expectWaiting("m0", changes{Revision: true, Settings: true})

	w.NamespaceLabels = nil
	w.settle()
	w.expectWaiting("m0", changes{Removal: true})
}

func TestADeletionDoesNotPassWithAWithdrawalThatHasBegun(t *testing.T) {
	w := newGatedWorld(t)
	w.editSpec(placedOn("m1", "m2"))
	w.approveGate("m0")
	removing := &assignment.Result{State: v1alpha1.StateRemoving}
	w.step(removing)
	w.step(removing)
	if !w.orders("m0").Remove {
		t.Fatal("the withdrawal has not begun")
	}
	w.deleteBundle()
	w.step(removing)
	w.step(removing)
	w.expectWaiting("m0", changes{Removal: true})
	if w.orders("m0").Remove {
		t.Error("the deletion has passed")
	}
}

func TestApprovedPrunesWaitForAFreeze(t *testing.T) {
	w := newRunningWorld(t)
	w.change(0, w.frozenFor(time.Hour))
	held := &assignment.Result{State: v1alpha1.StateRemoving, Reason: v1alpha1.ReasonPrunesHeld}
	w.Deliveries = nil
	w.Bundle.Status.PruneApproval = &v1alpha1.PruneApproval{Revision: w.Bundle.Status.Revision, Objects: 5}
	approved := func() int32 {
		w.step(held)
		return Find(w.Deliveries, "m0").Assignment.PrunesApproved
	}
	if got := approved(); got != 0 {
		t.Errorf("%d prunes pass the freeze", got)
	}
	w.Now = w.Now.Add(time.Hour)
	if got := approved(); got != 5 {
		t.Errorf("%d prunes are approved after the freeze, want 5", got)
	}
}
