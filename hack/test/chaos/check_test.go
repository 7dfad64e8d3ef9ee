package chaos

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var (
	web      = key{configMap, "web"}
	settings = key{configMap, "settings"}
	workload = key{deployment, "workload"}
	byHand   = place{"two", key{configMap, "by-hand"}}
)

// atRest returns a model, and members that match it.
func atRest() (*model, holdings) {
	foreign := sighting{uid: "f", resourceVersion: "7", value: "hand"}
	m := &model{
		colours: map[string]string{"one": "blue", "two": "green"},
		bundles: map[string]*bundle{
			"blue":    {name: "blue", namespace: "ns", colour: "blue", objects: map[key]string{web: "v1"}},
			"guarded": {name: "guarded", colour: "green", guarded: true, objects: map[key]string{settings: "v2"}},
			"staged":  {name: "staged", namespace: "ns", canary: "one", objects: map[key]string{workload: "v3"}, good: map[key]string{workload: "v3"}},
		},
		foreign: holdings{byHand: foreign},
	}
	return m, holdings{
		{"one", web}:      {uid: "a", value: "v1", owner: "Bundle/ns/blue", labelled: true},
		{"two", settings}: {uid: "b", value: "v2", owner: "ClusterBundle/guarded", labelled: true},
		{"one", workload}: {uid: "c", value: "v3", owner: "Bundle/ns/staged", labelled: true},
		{"two", workload}: {uid: "d", value: "v3", owner: "Bundle/ns/staged", labelled: true},
		byHand:            foreign,
	}
}

// expect fails unless there is exactly one finding and it holds want, or none and want is empty.
func expect(t *testing.T, found []string, want string) {
	t.Helper()
	if want == "" && len(found) > 0 || want != "" && (len(found) != 1 || !strings.Contains(found[0], want)) {
		t.Errorf("found %q, want %q", found, want)
	}
}

func TestPlantedDifferencesInMembersAreFound(t *testing.T) {
	alter := func(p place, change func(*sighting)) func(*model, holdings) {
		return func(_ *model, have holdings) {
			seen := have[p]
			change(&seen)
			have[p] = seen
		}
	}
	for name, test := range map[string]struct {
		plant func(*model, holdings)
		want  string
	}{
		"nothing":             {func(*model, holdings) {}, ""},
		"lost":                {func(_ *model, have holdings) { delete(have, place{"one", web}) }, "ConfigMap/web in one: missing"},
		"stale":               {alter(place{"one", web}, func(s *sighting) { s.value = "v0" }), `has value "v0"`},
		"not handed over":     {alter(place{"one", web}, func(s *sighting) { s.owner = "Bundle/ns/old" }), `has owner "Bundle/ns/old"`},
		"unlabelled":          {alter(place{"one", web}, func(s *sighting) { s.labelled = false }), "labelled=false"},
		"foreign written":     {alter(byHand, func(s *sighting) { s.resourceVersion = "8" }), "the foreign object"},
		"foreign deleted":     {func(_ *model, have holdings) { delete(have, byHand) }, "the foreign object"},
		"not withdrawn":       {func(m *model, _ holdings) { m.colours["one"] = "" }, "ConfigMap/web in one: left behind"},
		"outlived its Bundle": {func(m *model, _ holdings) { delete(m.bundles, "guarded") }, "ConfigMap/settings in two: left behind"},
		"rolled back":         {func(m *model, _ holdings) { m.bundles["staged"].objects[workload] = "bad4" }, ""},
		"not rolled back": {func(m *model, have holdings) {
			m.bundles["staged"].objects[workload] = "bad4"
			alter(place{"one", workload}, func(s *sighting) { s.value = "bad4" })(m, have)
		}, `has value "bad4"`},
		"kept by a conflict": {func(m *model, _ holdings) { m.bundles["guarded"].objects = map[key]string{byHand.key: "v4"} }, ""},
		"kept beside another's conflict": {func(m *model, _ holdings) {
			m.bundles["other"] = &bundle{name: "other", colour: "green", objects: map[key]string{byHand.key: "v4"}}
			delete(m.bundles, "guarded")
		}, "left behind"},
	} {
		t.Run(name, func(t *testing.T) {
			m, have := atRest()
			test.plant(m, have)
			expect(t, m.differences(have), test.want)
		})
	}
}

func TestOnlyWhatLapsedMayBeDeleted(t *testing.T) {
	const deleted = "was deleted, although it was to stay"
	paint := func(m *model, l *ledger, member, colour string) {
		m.colours[member] = colour
		l.follow(m)
	}
	for name, test := range map[string]struct {
		play func(*model, *ledger)
		want string
	}{
		"changed":   {func(_ *model, l *ledger) { l.see(place{"one", web}, sighting{uid: "a", value: "v9"}) }, ""},
		"deleted":   {func(_ *model, l *ledger) { l.see(place{"one", web}, sighting{}) }, deleted},
		"recreated": {func(_ *model, l *ledger) { l.see(place{"one", web}, sighting{uid: "new"}) }, deleted},
		"deleted by the run, and then by the hub": {func(_ *model, l *ledger) {
			l.remove("a")
			l.see(place{"one", web}, sighting{uid: "new"})
			l.see(place{"one", web}, sighting{})
		}, "UID new " + deleted},
		"unwanted for a moment": {func(m *model, l *ledger) {
			paint(m, l, "one", "")
			paint(m, l, "one", "blue")
			l.see(place{"one", web}, sighting{uid: "new"})
		}, ""},
		"deleted before it lapsed": {func(m *model, l *ledger) {
			l.see(place{"one", web}, sighting{})
			paint(m, l, "one", "")
		}, deleted},
		"recreated in a move": {func(m *model, l *ledger) {
			m.bundles["heir"] = &bundle{name: "heir", objects: map[key]string{web: "v4"}}
			l.follow(m)
			delete(m.bundles, "blue")
			l.follow(m)
			l.see(place{"one", web}, sighting{uid: "new"})
		}, deleted},
		"withdrawn with no approval": {func(m *model, l *ledger) {
			paint(m, l, "two", "")
			l.approve(m, "guarded", []string{"one"})
			l.see(place{"two", settings}, sighting{})
		}, deleted},
		"withdrawn with approval": {func(m *model, l *ledger) {
			paint(m, l, "two", "")
			l.approve(m, "guarded", []string{"two"})
			l.see(place{"two", settings}, sighting{})
		}, ""},
		"bad in the canary":   {func(_ *model, l *ledger) { l.see(place{"one", workload}, sighting{uid: "c", value: "bad4"}) }, ""},
		"bad past the canary": {func(_ *model, l *ledger) { l.see(place{"two", workload}, sighting{uid: "d", value: "bad4"}) }, "got past the canary"},
	} {
		t.Run(name, func(t *testing.T) {
			m, have := atRest()
			l := newLedger(m, have)
			test.play(m, l)
			expect(t, l.verdict(), test.want)
		})
	}
}

func TestPlantedDifferencesInTheHubAreFound(t *testing.T) {
	for name, test := range map[string]struct {
		plant func(*model, hubState)
		want  string
	}{
		"nothing":       {func(*model, hubState) {}, ""},
		"lost create":   {func(_ *model, s hubState) { delete(s.bundles, "blue") }, "missing from the hub"},
		"lost edit":     {func(m *model, _ hubState) { m.bundles["blue"].objects[web] = "v2" }, "in the hub, want"},
		"lost delete":   {func(m *model, _ hubState) { delete(m.bundles, "blue") }, "still there"},
		"lost label":    {func(_ *model, s hubState) { s.colours["one"] = "" }, "has colour"},
		"old status":    {func(_ *model, s hubState) { s.bundles["blue"].Generation++ }, "current:false"},
		"falsely Ready": {func(m *model, _ hubState) { m.foreign[place{"one", web}] = sighting{uid: "f"} }, "Conflict"},
	} {
		t.Run(name, func(t *testing.T) {
			b := &bundle{name: "blue", namespace: "ns", colour: "blue", objects: map[key]string{web: "v1"}}
			m := &model{colours: map[string]string{"one": "blue"}, bundles: map[string]*bundle{"blue": b}, foreign: holdings{}}
			stored, err := (&run{namespace: "ns"}).declare(b)
			if err != nil {
				t.Fatal(err)
			}
			if stored.Spec.Resources[0].Raw, err = stored.Spec.Resources[0].MarshalJSON(); err != nil {
				t.Fatal(err)
			}
			stored.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
			stored.Status.Clusters = []v1alpha1.ClusterStatus{{Name: "one", Placement: v1alpha1.PlacementPlaced, State: v1alpha1.StateReady}}
			state := hubState{bundles: map[string]*v1alpha1.Bundle{"blue": stored}, colours: map[string]string{"one": "blue"}}
			test.plant(m, state)
			expect(t, m.hubDifferences("ns", state), test.want)
		})
	}
}
