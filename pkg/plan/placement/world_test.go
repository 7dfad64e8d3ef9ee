package placement_test

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// world plays the controller for one Bundle: it feeds each decision into the next.
type world struct {
	placement.Request
	t        testing.TB
	clusters map[string]*v1alpha1.MemberCluster
	holding  map[string]bool
	last     placement.Decision
}

// newWorld has Ready members with the label in=yes, which the Bundle selects.
func newWorld(t testing.TB, names ...string) *world {
	w := &world{t: t, clusters: map[string]*v1alpha1.MemberCluster{}, holding: map[string]bool{}}
	w.Request = placement.Request{
		Owner:     manifest.Owner{Name: "app"},
		Placement: &v1alpha1.Placement{MemberSelector: selecting("in", "yes")},
		Holding:   func(name string) bool { return w.holding[name] },
		Now:       epoch,
	}
	w.join(names...)
	return w
}

func selecting(key, value string) v1alpha1.MemberSelector {
	return v1alpha1.MemberSelector{ClusterSelector: &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}}
}

func numbered(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("m%04d", i)
	}
	return names
}

func (w *world) join(names ...string) {
	for _, name := range names {
		w.clusters[name] = &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"in": "yes"}}}
	}
	w.setReady(metav1.ConditionTrue, names...)
}

func (w *world) setReady(status metav1.ConditionStatus, names ...string) {
	for _, name := range names {
		w.clusters[name].Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: status, LastTransitionTime: metav1.NewTime(w.Now)}}
	}
}

func (w *world) label(key, value string, names ...string) {
	for _, name := range names {
		w.clusters[name].Labels[key] = value
	}
}

func (w *world) taint(effect v1alpha1.TaintEffect, name string) {
	w.clusters[name].Spec.Taints = []v1alpha1.Taint{{Key: "repair", Value: "disk", Effect: effect}}
}

func (w *world) allowAllWithdrawals() { w.Placement.MaxWithdrawals = ptr.To(intstr.FromString("100%")) }

func (w *world) wait(d time.Duration) { w.Now = w.Now.Add(d) }

func (w *world) fleet() *placement.Fleet {
	return placement.NewFleet(slices.Collect(maps.Values(w.clusters)))
}

// place decides once. A member that was just placed is not Ready until settle is called.
func (w *world) place() placement.Decision {
	w.t.Helper()
	fleet := w.fleet()
	d, err := placement.Place(fleet, w.Request)
	if err != nil {
		w.t.Fatal(err)
	}
	// Every test, the random ones too, also shows that the shortlist changes no decision.
	if among, err := placement.PlaceAmongAll(fleet, w.Request); err != nil || !reflect.DeepEqual(d, among) {
		w.t.Fatalf("the shortlist gives %+v, and all candidates give %+v, %v", d, among, err)
	}
	states := map[string]v1alpha1.ClusterState{}
	for _, entry := range w.Previous {
		states[entry.Name] = entry.State
	}
	w.last, w.Withdrawals, w.Previous = d, d.Withdrawals, nil
	w.Failbacks = d.Failbacks
	for _, choice := range d.Choices {
		name := choice.Member.Name
		w.Previous = append(w.Previous, v1alpha1.ClusterStatus{Name: name, Placement: choice.Placement, State: states[name], GivesWay: choice.GivesWay, ServiceAccountName: choice.ServiceAccountName})
		w.holding[name] = w.holding[name] || choice.Placement == v1alpha1.PlacementPlaced
	}
	return d
}

// settle lets the members finish what the last decision asked of them.
func (w *world) settle() {
	for i := range w.Previous {
		entry := &w.Previous[i]
		if entry.State = v1alpha1.StateReady; entry.Placement == v1alpha1.PlacementWithdrawn {
			delete(w.holding, entry.Name)
		}
	}
}

func (w *world) in(state v1alpha1.PlacementState) []string {
	var names []string
	for _, entry := range w.Previous {
		if entry.Placement == state {
			names = append(names, entry.Name)
		}
	}
	return names
}

func (w *world) placed() []string { return w.in(v1alpha1.PlacementPlaced) }

// choices spells out the last decision, as in "a b:Held", where a is Placed.
func (w *world) choices() string {
	var words []string
	for _, entry := range w.Previous {
		words = append(words, strings.TrimSuffix(entry.Name+":"+string(entry.Placement), ":Placed"))
	}
	return strings.Join(words, " ")
}

// expect decides once, and compares the choices.
func (w *world) expect(want string) {
	w.t.Helper()
	if w.place(); w.choices() != want {
		w.t.Fatalf("the choices are %q, want %q", w.choices(), want)
	}
}

func (w *world) expectExcluded(reason, message string, names ...string) {
	w.t.Helper()
	for _, e := range w.last.Excluded {
		if e.Reason == reason && strings.Contains(e.Message, message) && slices.Equal(e.Clusters, names) {
			return
		}
	}
	w.t.Fatalf("excluded are %+v, want %v for %s with %q", w.last.Excluded, names, reason, message)
}

func (w *world) approve(names ...string) {
	if w.Withdrawals == nil {
		w.Withdrawals = &v1alpha1.WithdrawalStatus{}
	}
	w.Withdrawals.Approval = &v1alpha1.WithdrawalApproval{User: "admin", Clusters: names}
}
