package placement_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestNamedMembersArePlacedAndUnknownOnesReported(t *testing.T) {
	w := newWorld(t, "a", "b", "c")
	w.Placement.MemberSelector = v1alpha1.MemberSelector{Clusters: []string{"c", "typo", "a", "c"}}
	w.expect("a c")
	w.expectExcluded(v1alpha1.ReasonMemberNotFound, "placement.clusters", "typo")
}

func TestAnEmptySelectorIsEverybodyAndNoSelectorNobody(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.Placement.MemberSelector = v1alpha1.MemberSelector{Clusters: []string{}}
	w.expect("")
	w.Placement.ClusterSelector = &metav1.LabelSelector{}
	w.expect("a b")
}

func TestABadSelectorIsAnErrorAndNotAnEmptyPlacement(t *testing.T) {
	w := newWorld(t, "a")
	w.Placement.MemberSelector = selecting("not a key", "x")
	if d, err := placement.Place(w.fleet(), w.Request); err == nil {
		t.Errorf("got %+v", d)
	}
}

func TestTenantsAdmitByFirstMatchAndTheAccountOutlastsAdmission(t *testing.T) {
	w := newWorld(t, "a", "b", "c")
	w.Owner.Namespace, w.NamespaceLabels = "shop", map[string]string{"team": "web"}
	for _, name := range []string{"a", "b"} {
		w.clusters[name].Spec.Tenants = []v1alpha1.Tenant{
			{NamespaceSelector: selecting("team", "db").ClusterSelector, ServiceAccountName: "db"},
			{NamespaceSelector: selecting("team", "web").ClusterSelector, ServiceAccountName: "web"},
			{NamespaceSelector: &metav1.LabelSelector{}},
		}
	}
	w.expect("a b")
	w.expectExcluded(v1alpha1.ReasonTenantNotAdmitted, `{matchLabels: {kubernetes.io/metadata.name: "shop"}}`, "c")
	w.clusters["b"].Spec.Tenants = nil
	w.expect("a b:Withdrawn")
	if a, b := w.last.Choices[0], w.last.Choices[1]; !a.Admitted || b.Admitted || a.ServiceAccountName != "web" || b.ServiceAccountName != "web" {
		t.Errorf("the choices are %+v", w.last.Choices)
	}
}

func TestTolerations(t *testing.T) {
	for toleration, want := range map[v1alpha1.Toleration]string{
		{Key: "repair", Value: "disk"}:                                               "a",
		{Key: "repair", Value: "fan"}:                                                "",
		{Key: "repair", Operator: v1alpha1.TolerationExists}:                         "a",
		{Key: "other", Operator: v1alpha1.TolerationExists}:                          "",
		{Operator: v1alpha1.TolerationExists}:                                        "a",
		{Operator: v1alpha1.TolerationExists, Effect: v1alpha1.TaintEffectNoExecute}: "",
	} {
		t.Run(fmt.Sprint(toleration), func(t *testing.T) {
			w := newWorld(t, "a")
			w.taint(v1alpha1.TaintEffectNoSchedule, "a")
			w.Placement.Tolerations = []v1alpha1.Toleration{toleration}
			w.expect(want)
		})
	}
}

func TestNoScheduleKeepsWhatIsPlaced(t *testing.T) {
	w := newWorld(t, "a")
	w.expect("a")
	w.join("b")
	w.taint(v1alpha1.TaintEffectNoSchedule, "a")
	w.taint(v1alpha1.TaintEffectNoSchedule, "b")
	w.expect("a")
	w.expectExcluded(v1alpha1.ReasonTainted, "repair=disk:NoSchedule on b", "b")
}

func TestCountIsStickyAndSaysWhoWasLeftOut(t *testing.T) {
	w := newWorld(t, "x", "y")
	w.Placement.Count = ptr.To[int32](3)
	if w.expect("x y"); w.last.Missing != 1 {
		t.Errorf("%d are missing, want 1", w.last.Missing)
	}
	w.join("z")
	w.expect("x y z")
	w.join(numbered(50)...)
	w.setReady(metav1.ConditionFalse, "x")
	w.expect("x y z")
	w.expectExcluded(v1alpha1.ReasonNotPicked, "count", numbered(5)...)
	if w.last.Excluded[0].Count != 50 || w.last.Missing != 0 {
		t.Errorf("got %+v", w.last)
	}
}

func TestAMemberThatHoldsTheObjectsIsPickedWhenStatusIsLost(t *testing.T) {
	w := newWorld(t, numbered(50)...)
	w.Placement.Count, w.holding["m0031"] = ptr.To[int32](1), true
	w.expect("m0031")
}

func TestNewPicksPreferMembersThatCanBeWrittenTo(t *testing.T) {
	w := newWorld(t, numbered(20)...)
	w.setReady(metav1.ConditionFalse, numbered(18)...)
	w.clusters["m0018"].Spec.Paused = true
	w.Placement.Count = ptr.To[int32](1)
	w.expect("m0019")
}

func TestPicksAreBalancedOverTheFleet(t *testing.T) {
	w := newWorld(t, numbered(10)...)
	w.Placement.Count = ptr.To[int32](2)
	load := map[string]int{}
	for i := range 2000 {
		w.Owner.Name, w.Previous = fmt.Sprint("app-", i), nil
		clear(w.holding)
		for _, choice := range w.place().Choices {
			load[choice.Member.Name]++
		}
	}
	for _, name := range numbered(10) {
		if load[name] < 340 || load[name] > 460 {
			t.Errorf("the load is %v, want about 400 each", load)
		}
	}
}

func TestSpreadIsEvenAsCountGrowsAndShrinks(t *testing.T) {
	w := newWorld(t, numbered(24)...)
	for i, name := range numbered(24) {
		// The first region is twice the size of the others.
		w.label("region", fmt.Sprint(i%4%3), name)
		w.label("zone", fmt.Sprint(i/4%2), name)
	}
	w.Placement.SpreadBy = []string{"region", "zone"}
	w.allowAllWithdrawals()
	for _, count := range []int32{1, 2, 3, 6, 7, 12, 18, 6, 3} {
		before := w.placed()
		w.Placement.Count = &count
		w.place()
		regions, zones := map[string]int{"0": 0, "1": 0, "2": 0}, map[string]int{}
		kept := 0
		for _, name := range w.placed() {
			labels := w.clusters[name].Labels
			regions[labels["region"]]++
			zones[labels["region"]] += map[string]int{"0": 1, "1": -1}[labels["zone"]]
			if slices.Contains(before, name) {
				kept++
			}
		}
		sizes, tilts := slices.Collect(maps.Values(regions)), slices.Collect(maps.Values(zones))
		if len(w.placed()) != int(count) || slices.Max(sizes)-slices.Min(sizes) > 1 || slices.Max(tilts) > 1 || slices.Min(tilts) < -1 {
			t.Errorf("count %d: regions have %v, and their zones differ by %v", count, regions, zones)
		}
		if kept != min(len(before), int(count)) {
			t.Errorf("count %d: only %d of %v stayed", count, kept, before)
		}
	}
}

func TestOnlyUpdatesThatCanMatterCountAsChanges(t *testing.T) {
	type cluster = v1alpha1.MemberCluster
	before := newWorld(t, "a").clusters["a"]
	for name, c := range map[string]struct {
		edit func(*cluster)
		want bool
	}{
		"nodes":       {func(c *cluster) { c.Status.Nodes, c.ResourceVersion = 7, "9" }, false},
		"message":     {func(c *cluster) { c.Status.Conditions[0].Message = "fine" }, false},
		"readiness":   {func(c *cluster) { c.Status.Conditions[0].Status = metav1.ConditionFalse }, true},
		"labels":      {func(c *cluster) { c.Labels["region"] = "eu" }, true},
		"annotations": {func(c *cluster) { c.Annotations = map[string]string{"a": "b"} }, true},
		"pause":       {func(c *cluster) { c.Spec.Paused = true }, true},
		"deletion":    {func(c *cluster) { c.DeletionTimestamp = &metav1.Time{Time: epoch} }, true},
	} {
		after := before.DeepCopy()
		if c.edit(after); placement.Changed(before, after) != c.want {
			t.Errorf("%s: want %v", name, c.want)
		}
	}
}

func BenchmarkPlace5000Members(b *testing.B) {
	for _, c := range []struct {
		name     string
		count    *int32
		spreadBy []string
	}{
		{"all", nil, nil},
		{"count=3", ptr.To[int32](3), nil},
		{"count=2500,spread", ptr.To[int32](2500), []string{"region", "zone"}},
	} {
		w := newWorld(b, numbered(5000)...)
		w.Owner.Namespace, w.Placement.Count, w.Placement.SpreadBy = "shop", c.count, c.spreadBy
		for i, name := range numbered(5000) {
			w.label("region", fmt.Sprint(i%20), name)
			w.label("zone", fmt.Sprint(i%3), name)
			w.clusters[name].Spec.Tenants = []v1alpha1.Tenant{{NamespaceSelector: &metav1.LabelSelector{}}}
		}
		fleet := w.fleet()
		for _, when := range []string{"first", "again"} {
			b.Run(c.name+"/"+when, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if _, err := placement.Place(fleet, w.Request); err != nil {
						b.Fatal(err)
					}
				}
			})
			w.place()
		}
	}
}
