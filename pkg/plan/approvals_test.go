package plan

import (
	"testing"
	"time"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAnApprovalWithAnIDCoversAllThatWaitedAndNoLaterChange(t *testing.T) {
	w := newHostWorld(t, named("password", "one"), dividesEvenly)
	w.release("web:2")
	w.editSpec(adopts(v1alpha1.AdoptionIfIdentical))
	w.editSpec(givesM0NoReplicas)
	w.setHost(named("password", "two"))
	w.expectWaiting("m0", changes{Revision: true, Settings: true, HostValues: true, Scaling: true})

	w.approveGate("m0")
	w.expectMembers("m0:3 m1:3 m2:3")
	w.expectAdoption("m0", v1alpha1.AdoptionIfIdentical)
	w.expectShares("m0:Placed:0 m1:Placed:6 m2:Placed:6")
	w.expectHeld(nil)

	w.editSpec(adopts(v1alpha1.AdoptionAlways))
	w.expectWaiting("m0", changes{Settings: true})
	w.expectAdoption("m0", v1alpha1.AdoptionIfIdentical)
}

func TestAChangeAfterTheReviewMakesAnApprovalUseless(t *testing.T) {
	for name, change := range map[string]func(*world){
		"a revision":   func(w *world) { w.edit(deployment(12, "web:3")) },
		"a setting":    func(w *world) { w.Bundle.Spec.Adoption = v1alpha1.AdoptionAlways },
		"a host value": func(w *world) { w.host = named("password", "two") },
		"a rule":       func(w *world) { givesM0NoReplicas(&w.Bundle.Spec) },
		"a withdrawal": func(w *world) { w.placeOn("m1", "m2") },
		"a deletion":   (*world).deleteBundle,
	} {
		t.Run(name, func(t *testing.T) {
			w := newHostWorld(t, named("password", "one"), dividesEvenly)
			w.release("web:2")
			reviewed := w.entry("m0").Gate.ID
			w.approveGate("m0")
			change(w)
			w.settle()
			if entry := w.entry("m0"); entry.Revision != 2 || entry.Gate == nil || entry.Gate.ID == reviewed {
				t.Errorf("the entry is %+v", entry)
			}
		})
	}
}

func TestMembersThatWaitForTheSameHaveOneIDButEachNeedsItsApproval(t *testing.T) {
	w := newGatedWorld(t)
	w.change(1, asksForApproval)
	w.editSpec(adopts(v1alpha1.AdoptionAlways))
	if first, second := w.entry("m0").Gate.ID, w.entry("m1").Gate.ID; first != second {
		t.Errorf("the IDs are %s and %s", first, second)
	}
	w.approveGate("m0")
	w.settle()
	w.expectAdoption("m0", v1alpha1.AdoptionAlways)
	w.expectAdoption("m1", v1alpha1.AdoptionNever)
}

func TestAnApprovalWithNoIDCoversTheRevisionAlone(t *testing.T) {
	w := newHostWorld(t, named("password", "one"), dividesEvenly)
	w.release("web:2")
	w.editSpec(adopts(v1alpha1.AdoptionAlways))
	w.editSpec(givesM0NoReplicas)
	w.setHost(named("password", "two"))

	w.approve("m0", 3)
	w.expectMembers("m0:3:AwaitingMemberApproval m1:3 m2:3")
	w.expectWaiting("m0", changes{Settings: true, HostValues: true, Scaling: true})
	w.expectAdoption("m0", v1alpha1.AdoptionNever)
	w.expectShares("m0:Placed:4 m1:Placed:4 m2:Placed:4")
	w.expectHeld(heldObjects("password"))
}

func TestAFirstRevisionThatIsApprovedAloneHasTheDefaultSettings(t *testing.T) {
	w := newWorld(t, 1)
	w.Bundle.Spec.Adoption = v1alpha1.AdoptionAlways
	w.change(0, asksForApproval)
	w.expectWaiting("m0", changes{Revision: true, Settings: true})
	w.approve("m0", 1)
	w.expectMembers("m0:1:AwaitingMemberApproval")
	w.expectAdoption("m0", v1alpha1.AdoptionNever)
}

// frozenAndAsking closes a gate in both ways for an hour.
func (w *world) frozenAndAsking(c *v1alpha1.MemberCluster) {
	w.frozenFor(time.Hour)(c)
	c.Spec.Changes.Approval = true
}

func TestAnApprovedChangeStillWaitsForTheEndOfAFreeze(t *testing.T) {
	w := newRunningWorld(t)
	w.change(0, w.frozenAndAsking)
	w.editSpec(adopts(v1alpha1.AdoptionAlways))
	w.approveGate("m0")
	w.expectMembers("m0:2:Frozen m1:2 m2:2")
	w.expectAdoption("m0", v1alpha1.AdoptionNever)
	w.wait(time.Hour)
	w.expectAdoption("m0", v1alpha1.AdoptionAlways)
}

func TestAnEmergencyCoversWhatWaitedThenAndNoLaterChange(t *testing.T) {
	w := newHostWorld(t, named("password", "one"), dividesEvenly)
	w.change(0, w.frozenAndAsking)
	w.release("web:2")
	w.editSpec(adopts(v1alpha1.AdoptionAlways))
	w.editSpec(givesM0NoReplicas)
	w.setHost(named("password", "two"))

	w.declareEmergency()
	w.expectMembers("m0:3 m1:3 m2:3")
	w.expectAdoption("m0", v1alpha1.AdoptionAlways)
	w.expectShares("m0:Placed:0 m1:Placed:6 m2:Placed:6")
	w.expectHeld(nil)

	w.setHost(named("password", "three"))
	w.expectWaiting("m0", changes{HostValues: true})
	w.editSpec(adopts(v1alpha1.AdoptionNever))
	w.expectWaiting("m0", changes{HostValues: true, Settings: true})
	w.deleteBundle()
	w.settle()
	w.expectWaiting("m0", changes{Removal: true})
}

func TestAnEmergencyThatIsOvertakenCoversItsRevisionAlone(t *testing.T) {
	for reported, overtake := range map[changes]func(*world){
		{Settings: true}:   func(w *world) { w.editSpec(adopts(v1alpha1.AdoptionAlways)) },
		{HostValues: true}: func(w *world) { w.setHost(named("password", "two")) },
	} {
		w := newHostWorld(t, named("password", "one"))
		// Maintenance keeps the revision out, so the emergency has not been used yet.
		w.change(0, inMaintenance(true))
		w.release("web:2")
		w.declareEmergency()
		w.settle()
		overtake(w)
		w.change(0, inMaintenance(false))
		w.expectMembers("m0:3:AwaitingMemberApproval m1:3 m2:3")
		w.expectWaiting("m0", reported)
	}
}

func TestAnEmergencyLetsADeletionThrough(t *testing.T) {
	w := newGatedWorld(t)
	w.deleteBundle()
	w.settle()
	w.expectWaiting("m0", changes{Removal: true})
	w.declareEmergency()
	w.settle()
	w.expectGone("m0")
}
