package plan

import (
	"fmt"
	"testing"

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

func TestAMemberWhoseWithdrawalIsHeldLosesNothingToASelector(t *testing.T) {
	w := newRunningWorld(t)
	w.editSpec(avoidsLabel("wiped"))
	w.editSpec(func(s *v1alpha1.BundleSpec) { s.Placement.MaxWithdrawals = new(intstr.FromInt32(0)) })
	w.ownSecrets(map[string]string{"m0": "less"}, func(member string, v *Variant) { v.Narrowed = member == "m0" })
	w.change(0, labelled("wiped", "true"))
	a := Find(w.Deliveries, "m0").Assignment
	if entry := w.entry("m0"); entry.Placement != v1alpha1.PlacementHeld || !a.Idle() {
		t.Errorf("m0 has the entry %+v, and is idle: %t", entry, a.Idle())
	}
}
