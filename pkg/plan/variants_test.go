package plan

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ownSecrets gives each member a Secret of its own. It has the value in the map, if any, and "missing" stands for none.
// edit may change each variant.
func (w *world) ownSecrets(values map[string]string, edit func(member string, v *Variant)) {
	w.variants = func(shared *template.Template) map[string]*Variant {
		variants := map[string]*Variant{}
		for _, cluster := range w.clusters {
			value := cluster.Name + values[cluster.Name]
			own, err := shared.For(nil, &template.Own{Texts: []template.Text{{Value: value}}})
			if err != nil {
				w.t.Fatal(err)
			}
			digest := HostValue{Object: hostSecret("db"), Digest: digestOf(value)[:16]}
			reference := HostReference{Key: OwnKey(digestOf("db")[:16]), Values: []HostValue{digest}}
			variant := &Variant{Template: own, Host: append([]HostReference{reference}, w.host...)}
			if values[cluster.Name] == "missing" {
				variant = &Variant{Err: &Problem{v1alpha1.ReasonHostObjectUnavailable, "it does not exist"}}
			}
			if edit != nil {
				edit(cluster.Name, variant)
			}
			variants[cluster.Name] = variant
		}
		return variants
	}
}

func TestAMissingSecretStallsOnlyItsMember(t *testing.T) {
	w := newRunningWorld(t)
	w.ownSecrets(map[string]string{"m1": "missing"}, nil)
	w.release("web:2")
	w.expect(v1alpha1.ConditionStalled, v1alpha1.ReasonHostObjectUnavailable)
	if a := Find(w.Deliveries, "m1").Assignment; !a.Idle() || w.entry("m1").Reason != v1alpha1.ReasonHostObjectUnavailable {
		t.Errorf("m1 has the entry %+v", w.entry("m1"))
	}
	if ready := w.Bundle.Status.Summary.Ready; ready != 2 {
		t.Errorf("%d members are Ready", ready)
	}
}

func TestAmongAThousandGatesASecretConcernsOnlyItsMember(t *testing.T) {
	w := newWorld(t, 1000)
	for i := range 20 {
		w.host = append(w.host, named(fmt.Sprint("shared-", i), "one")...)
	}
	values := map[string]string{}
	w.ownSecrets(values, nil)
	w.settle()
	for _, cluster := range w.clusters {
		asksForApproval(cluster)
	}
	w.Fleet = placement.NewFleet(w.clusters)
	w.settle()
	bytes := 0
	for _, terms := range w.Bundle.Status.Terms {
		bytes += terms.Size()
	}
	if terms := len(w.Bundle.Status.Terms); terms != 1001 || bytes > 48<<10 {
		t.Errorf("%d terms take %d bytes", terms, bytes)
	}

	before := w.Deliveries
	values["m0"] = "rotated"
	if w.step(&ready); w.orders("m0").Held == nil {
		t.Error("m0 is let have its new Secret")
	}
	for i, delivery := range w.Deliveries[1:] {
		name := delivery.Assignment.Member.Name
		if delivery.Assignment != before[i+1].Assignment || w.entry(name).Gate != nil {
			t.Fatalf("%s has another assignment, or waits for %+v", name, w.entry(name).Gate)
		}
	}

	w.restart()
	w.expectHeld(heldObjects("db"))
	w.approveGate("m0")
	w.settle()
	w.expectHeld(nil)
	w.expectNothingWaits()
}

func TestAMemberWithoutTheWorkloadTakesNoReplicas(t *testing.T) {
	for without, want := range map[string]string{"m0": "[0 6 6]", "all": "[0 0 0]"} {
		w := newRunningWorld(t)
		w.editSpec(dividesEvenly)
		workload := manifest.ID(w.entry("m0").Replicas[0].ObjectReference)
		w.ownSecrets(nil, func(member string, v *Variant) {
			if without == member || without == "all" {
				v.LeftOut = sets.New(workload)
			}
		})
		w.settle()
		var shares []int32
		for _, entry := range w.Bundle.Status.Clusters {
			shares = append(shares, entry.Replicas[0].Replicas)
		}
		if fmt.Sprint(shares) != want {
			t.Errorf("without it in %s, the shares are %v", without, shares)
		}
		w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)
	}
}

func TestAMemberWhoseWithdrawalIsHeldKeepsWhatItHas(t *testing.T) {
	for name, c := range map[string]struct{ ownSecret, otherSecret, byLabel, idle bool }{
		"all members are alike":        {},
		"its Secret stays":             {ownSecret: true},
		"it would get another Secret":  {ownSecret: true, otherSecret: true, idle: true},
		"it could get another version": {byLabel: true, idle: true},
	} {
		w := newRunningWorld(t)
		values := map[string]string{}
		if c.ownSecret {
			w.ownSecrets(values, nil)
		}
		if c.byLabel {
			entry := v1alpha1.MemberValues{Version: "1.0.0"}
			entry.ClusterSelector = &metav1.LabelSelector{}
			w.contents[w.Bundle.Status.Revision].Charts = []v1alpha1.Chart{{MemberValues: []v1alpha1.MemberValues{entry}}}
		}
		w.editSpec(avoidsLabel("wiped"))
		w.editSpec(func(s *v1alpha1.BundleSpec) { s.Placement.MaxWithdrawals = new(intstr.FromInt32(0)) })
		if c.otherSecret {
			values["m0"] = "other"
		}
		w.change(0, labelled("wiped", "true"))
		a := Find(w.Deliveries, "m0").Assignment
		if entry := w.entry("m0"); entry.Placement != v1alpha1.PlacementHeld || a.Idle() != c.idle {
			t.Errorf("%s: m0 has the entry %+v, and is idle: %t", name, entry, a.Idle())
		}
	}
}

func TestAnEmergencyDoesNotCoverALaterChangeToAMembersOwnSecret(t *testing.T) {
	w := newRunningWorld(t)
	values := map[string]string{}
	w.ownSecrets(values, nil)
	w.settle()
	w.change(0, asksForApproval)
	// Maintenance keeps the revision out, so the emergency has not been used yet.
	w.change(0, inMaintenance(true))
	w.release("web:2")
	w.declareEmergency()
	w.settle()
	values["m1"] = "rotated"
	w.settle()
	if w.Bundle.Status.Emergency.Generation == 0 {
		t.Error("the Secret of a member that it does not cover has narrowed the emergency")
	}
	values["m0"] = "rotated"
	w.change(0, inMaintenance(false))
	w.expectWaiting("m0", changes{HostValues: true})
	w.expectHeld(heldObjects("db"))
}

func TestWhatASelectorLosesIsHeldWhetherItIsSharedOrOwn(t *testing.T) {
	for _, keys := range [][2]string{{"selector", OwnKey("selector")}, {OwnKey("selector"), "selector"}} {
		before, after := selected("a", "b"), selected("a")
		before[0].Key = keys[0]
		after[0].Key = keys[1]
		if held := heldOf(after, digestsOf(before)); held == nil || len(held.Selected) != 1 {
			t.Errorf("from %s to %s, %+v is held", keys[0], keys[1], held)
		}
	}
}
