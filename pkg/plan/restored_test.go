package plan

import (
	"math"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// restoredWorld has three members. Its Bundle is back from a backup in which it ran in m0 and m1, and may leave any member.
func restoredWorld(t *testing.T) *world {
	w := newWorld(t, 3)
	w.placeOn("m0", "m1")
	w.Bundle.Spec.Placement.MaxWithdrawals = new(intstr.FromString("100%"))
	w.step(&ready)
	w.step(&ready)
	MarkRestored(&w.Bundle.Status)
	w.Deliveries = nil
	return w
}

func (w *world) placeOn(members ...string) {
	w.Bundle.Spec.Placement.MemberSelector = v1alpha1.MemberSelector{Clusters: members}
}

func (w *world) entry(member string) *v1alpha1.ClusterStatus { return Entry(&w.Bundle.Status, member) }

func TestARestoredMemberMayBeAheadUntilASyncAfterItsSearchFindsNothing(t *testing.T) {
	w := restoredWorld(t)
	expect := func(when string, want bool) {
		t.Helper()
		if got := w.entry("m0").MayBeAhead; got != want {
			t.Fatalf("%s, mayBeAhead is %t", when, got)
		}
	}
	w.step(&ready)
	if p := w.step(&ready); !p.Assignments[0].MayBeAhead {
		t.Error("the worker is not told to hold prunes")
	}
	expect("before the search", true)

	w.Searches = map[string]uint32{"m0": 1}
	w.step(&ready)
	expect("with a result from before the search", true)
	w.Searches = map[string]uint32{"m0": 2}
	w.step(&ready)
	expect("with a result from an earlier connection", true)
	w.step(&ready)
	expect("with a result from after the search", false)
	if p := w.step(&ready); p.Assignments[0].MayBeAhead || !p.Assignments[1].MayBeAhead {
		t.Error("only the member that has not been searched is to hold prunes now")
	}
}

func TestARestoredBundleLeavesNoMemberWithoutAnApproval(t *testing.T) {
	for name, c := range map[string]struct {
		member  string
		arrange func(*world)
	}{
		"a member that it does not know": {"m2", func(w *world) { w.Strays = []string{"m2"} }},
		"a member that it deselects":     {"m1", func(w *world) { w.placeOn("m0") }},
		"a member that it was leaving": {"m1", func(w *world) {
			w.placeOn("m0")
			w.entry("m1").Placement = v1alpha1.PlacementWithdrawn
			MarkRestored(&w.Bundle.Status)
		}},
		"a member that joins again much later": {"m2", func(w *world) {
			w.Searches = map[string]uint32{"m0": 1, "m1": 2, "m2": 3}
			for range 3 {
				w.step(&ready)
			}
			w.Strays = []string{"m2"}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := restoredWorld(t)
			c.arrange(w)
			for range 3 {
				w.step(&ready)
			}
			if entry := w.entry(c.member); entry == nil || entry.Placement != v1alpha1.PlacementHeld {
				t.Fatalf("its entry is %+v", entry)
			}
			w.Bundle.Status.Withdrawals = &v1alpha1.WithdrawalStatus{
				Approval: &v1alpha1.WithdrawalApproval{Clusters: []string{c.member}},
			}
			w.step(nil)
			if entry := w.entry(c.member); entry.Placement != v1alpha1.PlacementWithdrawn {
				t.Errorf("once approved, it is %s", entry.Placement)
			}
		})
	}
}

func TestANewMemberOfARestoredBundleHoldsNothingIfItIsKnownToBeEmpty(t *testing.T) {
	w := restoredWorld(t)
	w.Searches = map[string]uint32{"m2": 1}
	w.placeOn("m0", "m1", "m2")
	w.step(&ready)
	if w.entry("m2").MayBeAhead {
		t.Error("it counts as ahead")
	}
}

func TestOnlyAPersonApprovesThePrunesOfARestoredMember(t *testing.T) {
	w := restoredWorld(t)
	for objects, want := range map[int32]int32{3: 3, math.MaxInt32: 0} {
		w.Bundle.Status.PruneApproval = &v1alpha1.PruneApproval{Time: metav1.NewTime(w.Now), Revision: 1, Objects: objects}
		if got := w.step(nil).Assignments[0].PrunesApproved; got != want {
			t.Errorf("an approval of %d objects lets %d go, want %d", objects, got, want)
		}
	}
}
