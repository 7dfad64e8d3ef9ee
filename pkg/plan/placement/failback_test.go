package placement_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const failbackAfter = 10 * time.Minute

// prefer has the Bundle go to some members: those with the label site=own first, and then those with site=cloud.
func (w *world) prefer(count int32) {
	w.Placement.Count = &count
	w.Placement.FailbackAfter = &metav1.Duration{Duration: failbackAfter}
	w.Placement.Preferences = []v1alpha1.Preference{
		{Name: "own", MemberSelector: selecting("site", "own")},
		{Name: "cloud", MemberSelector: selecting("site", "cloud")},
	}
}

func TestCountPicksFromAnEarlierGroupFirstAndLeavesTheLastFirst(t *testing.T) {
	w := newWorld(t, "a", "b", "c", "d")
	w.label("site", "own", "d")
	w.label("site", "cloud", "b", "c")
	w.allowAllWithdrawals()
	w.prefer(1)
	w.expect("d")
	w.prefer(3)
	w.expect("b c d")
	w.prefer(4)
	w.expect("a b c d")
	w.prefer(1)
	w.expect("a:Withdrawn b:Withdrawn c:Withdrawn d")
}

func TestAPlaceStaysWithoutFailbackAfterUntilARebalance(t *testing.T) {
	w := newWorld(t, "cloud")
	w.prefer(1)
	w.Placement.FailbackAfter = nil
	w.expect("cloud")
	w.settle()
	w.join("own")
	w.label("site", "own", "own")
	w.wait(time.Hour)
	w.expect("cloud")
	w.Rebalance = true
	w.expect("cloud:Draining own")
	w.Rebalance = false
	w.expect("cloud:Draining own")
	w.settle()
	w.expect("cloud:Withdrawn own")
}

func TestAnOutageBetweenTwoDecisionsMakesTheWaitBeginAnew(t *testing.T) {
	w := newWorld(t, "cloud")
	w.prefer(1)
	w.expect("cloud")
	w.join("own")
	w.label("site", "own", "own")
	if w.expect("cloud"); !w.last.Recheck.Equal(w.Now.Add(failbackAfter)) {
		t.Errorf("the next decision is at %s", w.last.Recheck)
	}
	w.wait(failbackAfter)
	w.setReady(metav1.ConditionTrue, "own")
	w.expect("cloud")
	w.wait(failbackAfter)
	w.expect("cloud:Draining own")
}

func TestAMemberThatCannotBeReachedDoesNotGiveWay(t *testing.T) {
	w := newWorld(t, "cloud")
	w.prefer(1)
	w.expect("cloud")
	w.join("own")
	w.label("site", "own", "own")
	w.setReady(metav1.ConditionFalse, "cloud")
	w.Rebalance = true
	w.expect("cloud")
}

func TestRandomOutagesKeepTheCountAndEndInTheEarliestGroups(t *testing.T) {
	sites := []string{"own", "cloud", "other"}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		names := numbered(4 + random.IntN(8))
		w := newWorld(t, names...)
		groups := map[string]int{}
		for _, name := range names {
			groups[name] = random.IntN(len(sites))
			w.label("site", sites[groups[name]], name)
			w.label("zone", sites[random.IntN(2)], name)
		}
		count := 1 + random.IntN(3)
		w.prefer(int32(count))
		w.allowAllWithdrawals()
		w.Placement.SpreadBy = []string{"zone"}[:random.IntN(2)]
		w.Placement.FailoverAfter = &metav1.Duration{Duration: time.Minute}
		step := func() {
			before := slices.Clone(w.Previous)
			w.place()
			isUnready := func(e v1alpha1.ClusterStatus) bool {
				return e.Placement == v1alpha1.PlacementPlaced && e.State != v1alpha1.StateReady
			}
			for _, was := range before {
				goes := was.Placement == v1alpha1.PlacementDraining && slices.Contains(w.in(v1alpha1.PlacementWithdrawn), was.Name)
				if goes && slices.ContainsFunc(w.Previous, isUnready) {
					t.Fatalf("seed %d: %s goes before the others are Ready: %+v", seed, was.Name, w.Previous)
				}
			}
			if len(w.placed())+w.last.Missing != count {
				t.Fatalf("seed %d: %s for a count of %d", seed, w.choices(), count)
			}
		}
		for range 40 {
			statuses := []metav1.ConditionStatus{metav1.ConditionTrue, metav1.ConditionTrue, metav1.ConditionFalse}
			w.setReady(statuses[random.IntN(3)], names[random.IntN(len(names))])
			w.wait(time.Duration(random.IntN(6)) * time.Minute)
			step()
			if random.IntN(2) == 0 {
				w.settle()
			}
		}
		w.setReady(metav1.ConditionTrue, names...)
		for range 6 {
			step()
			w.settle()
			w.wait(failbackAfter)
		}
		for _, chosen := range w.placed() {
			for _, name := range names {
				if groups[name] < groups[chosen] && !slices.Contains(w.placed(), name) {
					t.Fatalf("seed %d: %s is left out for %s, of %v", seed, name, chosen, groups)
				}
			}
		}
	}
}
