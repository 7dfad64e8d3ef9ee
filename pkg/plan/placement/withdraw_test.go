package placement_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestWithdrawalsAddUpOverTenMinutes(t *testing.T) {
	for pause, want := range map[time.Duration]string{9 * time.Minute: "b:Held c d", 10 * time.Minute: "b:Withdrawn c d"} {
		w := newWorld(t, "a", "b", "c", "d")
		w.place()
		w.label("in", "no", "a")
		w.expect("a:Withdrawn b c d")
		w.settle()
		w.expect("b c d")
		w.wait(pause)
		w.label("in", "no", "b")
		w.expect(want)
	}
}

func TestAHoldLastsUntilItIsApprovedOrWhollyUndone(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d")
	w.place()
	w.label("in", "no", "a", "b", "c")
	w.expect("a:Held b:Held c:Held d")
	w.wait(time.Hour)
	w.label("in", "yes", "a", "b")
	w.expect("a b c:Held d")

	w.approve("b", "c")
	w.expect("a b c:Withdrawn d")
	if approval := w.Withdrawals.Approval; approval.User != "admin" || len(approval.Clusters) != 0 {
		t.Errorf("the approval is %+v, want it recorded and used up", approval)
	}
	w.label("in", "no", "b")
	w.expect("a b:Held c:Withdrawn d")
	w.label("in", "yes", "b", "c")
	w.expect("a b c d")
}

func TestAnApprovalReleasesOnlyTheMembersThatItNames(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d")
	w.place()
	w.label("in", "no", "a", "b")
	w.place()
	w.approve("a", "b")
	w.label("in", "no", "c")
	w.expect("a:Withdrawn b:Withdrawn c:Held d")
}

func TestTheLastMemberIsHeldWhateverTheBudget(t *testing.T) {
	w := newWorld(t, "a")
	w.allowAllWithdrawals()
	w.place()
	w.label("in", "no", "a")
	w.expect("a:Held")
	w.approve("a")
	w.expect("a:Withdrawn")
}

func TestMembersThatLeaveOrHoldNothingNeedNoApproval(t *testing.T) {
	w := newWorld(t, "a", "b", "c")
	w.Placement.MaxWithdrawals = ptr.To(intstr.FromInt32(0))
	w.place()
	w.clusters["a"].DeletionTimestamp = &metav1.Time{Time: epoch}
	delete(w.clusters, "b")
	delete(w.holding, "c")
	w.label("in", "no", "c")
	if w.expect("a:Withdrawn"); w.Withdrawals != nil {
		t.Errorf("the account is %+v, want none", w.Withdrawals)
	}
}

func TestTheAccountStaysSmall(t *testing.T) {
	w := newWorld(t, numbered(200)...)
	w.allowAllWithdrawals()
	w.place()
	for _, name := range numbered(199) {
		w.wait(7 * time.Second)
		w.label("in", "no", name)
		if w.place(); len(w.Withdrawals.Recent) > 11 {
			t.Fatalf("the account has %d entries", len(w.Withdrawals.Recent))
		}
	}
}

func failoverWorld(t *testing.T, count *int32) *world {
	w := newWorld(t, "a")
	w.Placement.Count, w.Placement.FailoverAfter = count, &metav1.Duration{Duration: time.Minute}
	w.place()
	w.settle()
	w.join("b", "c")
	w.label("in", "no", "c")
	w.setReady(metav1.ConditionFalse, "a")
	return w
}

func TestTheReplacementIsReadyBeforeTheOldCopyGoes(t *testing.T) {
	w := failoverWorld(t, ptr.To[int32](1))
	if w.expect("a"); !w.last.Recheck.Equal(epoch.Add(time.Minute)) {
		t.Errorf("the recheck is at %v", w.last.Recheck)
	}
	w.wait(time.Minute)
	w.expect("a:FailedOver b")
	w.setReady(metav1.ConditionTrue, "a")
	if w.expect("a:Draining b"); w.last.Recheck.IsZero() {
		t.Error("nothing would take the drain further")
	}
	w.expect("a:Draining b")
	w.settle()
	w.expect("a:Withdrawn b")
	w.settle()
	w.expect("b")
}

func TestAFailoverOutlastsRestartsAndBlackoutsAndEndsOnReturn(t *testing.T) {
	w := failoverWorld(t, nil)
	w.wait(time.Minute)
	w.expect("a:FailedOver b")
	w.WatchingSince = w.Now
	w.setReady(metav1.ConditionFalse, "b", "c")
	w.expect("a:FailedOver b")
	w.setReady(metav1.ConditionTrue, "a", "b", "c")
	w.expect("a b")
}

func TestNothingFailsOver(t *testing.T) {
	for name, change := range map[string]func(*world){
		"without failoverAfter":       func(w *world) { w.Placement.FailoverAfter = nil },
		"when most members are dark":  func(w *world) { w.setReady(metav1.ConditionFalse, "c") },
		"with nobody to take over":    func(w *world) { w.label("in", "no", "b") },
		"to a paused member":          func(w *world) { w.clusters["b"].Spec.Paused = true },
		"from a paused member":        func(w *world) { w.clusters["a"].Spec.Paused = true },
		"just after the hub restarts": func(w *world) { w.WatchingSince = w.Now.Add(-time.Second) },
		"below the floor":             func(w *world) { w.MinFailover = 2 * time.Hour },
	} {
		t.Run(name, func(t *testing.T) {
			w := failoverWorld(t, ptr.To[int32](1))
			w.wait(time.Hour)
			change(w)
			w.expect("a")
		})
	}
}

func TestNoExecuteDrainsOnlyTowardsAReadyMember(t *testing.T) {
	w := newWorld(t, "a")
	w.place()
	w.settle()
	w.taint(v1alpha1.TaintEffectNoExecute, "a")
	w.expect("a:Draining")
	w.expect("a:Draining")
	w.clusters["a"].Spec.Taints = nil
	w.expect("a")
	w.taint(v1alpha1.TaintEffectNoExecute, "a")
	w.join("b")
	w.expect("a:Draining b")
	w.expect("a:Draining b")
	w.settle()
	w.expect("a:Withdrawn b")
}

func disturb(w *world, random *rand.Rand, name string) {
	switch random.IntN(9) {
	case 0, 1:
		w.label("in", []string{"yes", "yes", "no"}[random.IntN(3)], name)
	case 2:
		w.setReady([]metav1.ConditionStatus{"True", "True", "False"}[random.IntN(3)], name)
	case 3:
		w.taint([]v1alpha1.TaintEffect{"NoSchedule", "NoExecute"}[random.IntN(2)], name)
	case 4:
		w.clusters[name].Spec = v1alpha1.MemberClusterSpec{Paused: random.IntN(5) == 0}
	case 5:
		w.Placement.Count = []*int32{nil, ptr.To[int32](1), ptr.To[int32](3), ptr.To[int32](5)}[random.IntN(4)]
	case 6:
		w.wait(time.Duration(random.IntN(400)) * time.Second)
	case 7:
		w.settle()
	case 8:
		w.approve(w.in(v1alpha1.PlacementHeld)...)
	}
}

func TestRandomHistoriesLoseNoMemberAndComeToRest(t *testing.T) {
	for seed := range uint64(150) {
		random, names := rand.New(rand.NewPCG(seed, 0)), numbered(7)
		w := newWorld(t, names...)
		w.Placement.FailoverAfter = &metav1.Duration{Duration: time.Minute}
		for step := range 100 {
			for range 1 + random.IntN(3) {
				disturb(w, random, names[random.IntN(len(names))])
			}
			given, untouched := w.Withdrawals, w.Withdrawals.DeepCopy()
			leftBefore, heldBefore := w.in(v1alpha1.PlacementWithdrawn), w.in(v1alpha1.PlacementHeld)
			w.place()
			if !cmp.Equal(given, untouched) {
				t.Fatalf("seed %d, step %d: Place changed its input", seed, step)
			}
			if count := w.Placement.Count; count != nil && len(w.placed())+w.last.Missing != int(*count) {
				t.Fatalf("seed %d, step %d: %s and %d missing do not make %d", seed, step, w.choices(), w.last.Missing, *count)
			}
			for name, holds := range w.holding {
				if holds && !slices.ContainsFunc(w.Previous, func(c v1alpha1.ClusterStatus) bool { return c.Name == name }) {
					t.Fatalf("seed %d, step %d: %s holds objects and was forgotten", seed, step, name)
				}
			}
			for _, name := range w.in(v1alpha1.PlacementWithdrawn) {
				approved := given != nil && given.Approval != nil && slices.Contains(given.Approval.Clusters, name)
				if !approved && !slices.Contains(leftBefore, name) && (len(w.placed()) == 0 || slices.Contains(heldBefore, name)) {
					t.Fatalf("seed %d, step %d: %s went without approval: %s", seed, step, name, w.choices())
				}
			}
			// A drain takes a second decision by design.
			if len(w.in(v1alpha1.PlacementDraining)) > 0 {
				w.place()
			}
			choices, account := w.choices(), w.Withdrawals.DeepCopy()
			if w.place(); w.choices() != choices || !cmp.Equal(account, w.Withdrawals) {
				t.Fatalf("seed %d, step %d: at rest, %s became %s", seed, step, choices, w.choices())
			}
		}
	}
}
