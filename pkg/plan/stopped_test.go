package plan

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAStoppedBundleSaysWhyAndDecidesNothing(t *testing.T) {
	for _, c := range []struct {
		cause         error
		suspend       bool
		holds, reason string
	}{
		{errors.New("the cause"), false, v1alpha1.ConditionStalled, v1alpha1.ReasonHubRequestFailed},
		{&Problem{v1alpha1.ReasonStatusTooLarge, "the cause"}, false, v1alpha1.ConditionStalled, v1alpha1.ReasonStatusTooLarge},
		{&Wait{For: "the cause"}, false, v1alpha1.ConditionReconciling, v1alpha1.ReasonProgressing},
		{&Wait{For: "the cause"}, true, v1alpha1.ConditionStalled, v1alpha1.ReasonSuspended},
	} {
		w := newWorld(t, 2)
		w.settle()
		w.edit(`"apiVersion":"v1","kind":"Secret"`)
		w.Bundle.Spec.Suspend = c.suspend
		before := w.Bundle.Status
		w.Bundle.Status = Stopped(w.Bundle, c.cause, w.Now)
		w.expect(c.holds, c.reason)

		after := w.Bundle.Status
		if ready := meta.FindStatusCondition(after.Conditions, v1alpha1.ConditionReady); ready.Status != "False" || !strings.Contains(ready.Message, "the cause") {
			t.Errorf("%v: Ready is %+v", c.cause, ready)
		}
		if after.ObservedGeneration != w.Bundle.Generation || after.Summary.Applied != 0 ||
			!cmp.Equal(before.Clusters, after.Clusters) || !cmp.Equal(before.Inventory, after.Inventory) {
			t.Errorf("%v: %s", c.cause, cmp.Diff(before, after))
		}
	}
}

func TestSuspendHaltsWhatTheMembersHaveAsADecisionWould(t *testing.T) {
	w := newWorld(t, 2)
	w.settle()
	w.Tick++
	halted := Suspend(w.Deliveries, w.Tick)
	for i, a := range halted {
		if last := w.Deliveries[i].Assignment; a.Halt != v1alpha1.ReasonSuspended || a.TemplateDigest != last.TemplateDigest || a.DecidedAt == last.DecidedAt || last.Halt != "" {
			t.Errorf("%+v became %+v", last, a)
		}
		w.Deliveries[i] = Delivery{Assignment: a}
	}
	if again := Suspend(w.Deliveries, w.Tick+1); len(halted) != 2 || again != nil {
		t.Errorf("%d are halted, and then %d more", len(halted), len(again))
	}
	w.Bundle.Spec.Suspend = true
	if a := w.step(nil).Assignments[0]; a != halted[0] {
		t.Errorf("the decision gives %+v", a)
	}
}

func TestAnAssignmentThatAsksForNothingNewIsNotMadeAgain(t *testing.T) {
	w := newWorld(t, 1)
	first := w.step(&ready).Assignments[0]
	if again := w.step(&ready).Assignments[0]; again != first {
		t.Errorf("%+v became %+v", first, again)
	}
	w.Wanted = &assignment.Wanted{}
	if next := w.step(&ready).Assignments[0]; next.Wanted != w.Wanted || next.DecidedAt != first.DecidedAt {
		t.Errorf("with other objects in the latest spec, %+v became %+v", first, next)
	}
	w.Bundle.Spec.Adoption = v1alpha1.AdoptionAlways
	if next := w.step(&ready).Assignments[0]; next.DecidedAt != w.Tick {
		t.Errorf("with another policy, %+v became %+v", first, next)
	}
}

func TestWhatOnlyAMemberKnowsIsAskedForAndComesBackAsData(t *testing.T) {
	w := newWorld(t, 2)
	w.Bundle.Spec.Replicas = []v1alpha1.ReplicaRule{{Strategy: v1alpha1.ReplicasWeighted, Target: v1alpha1.Target{Kind: "Widget"}}}
	w.edit(`"apiVersion":"example.com/v1","kind":"Widget","spec":{"size":4}`)
	w.Revisions = map[int64]Revision{w.Bundle.Status.Revision: {Template: w.templates[w.Bundle.Status.Revision]}}
	w.Answers = map[assignment.Question]assignment.Answer{}
	for i, answer := range []assignment.Answer{{Failure: "forbidden"}, {ScalePath: []string{"spec", "size"}}} {
		_, err := Decide(w.Input)
		wait, ok := errors.AsType[*Wait](err)
		if !ok || len(wait.Questions) != 1 || wait.Questions[0].Member != w.clusters[i].Name {
			t.Fatalf("decision %d gives %v", i, err)
		}
		w.Answers[wait.Questions[0]] = answer
	}
	if p := w.step(&ready); len(p.Questions) != 2 {
		t.Errorf("the decision rests on %v", p.Questions)
	}
	w.expectShares("m0:Placed:2 m1:Placed:2")
}

func TestAStopIsNoProofThatAnythingRunsOrFits(t *testing.T) {
	w := newWorld(t, 1)
	w.settle()
	w.Bundle.Generation++
	w.Bundle.Spec.Adoption = v1alpha1.AdoptionAlways
	w.Bundle.Status = Stopped(w.Bundle, errors.New("no"), w.Now)
	if readyIn(w.Bundle, "m0") {
		t.Error("a dependent may go ahead")
	}
	w.step(nil)
	w.expect(v1alpha1.ConditionReconciling, v1alpha1.ReasonProgressing)

	everyone := v1alpha1.MemberSelector{ClusterSelector: &metav1.LabelSelector{}}
	w = newDividedWorld(t, 12, []v1alpha1.ReplicaWeight{{MemberSelector: everyone, Max: new(int32(4))}})
	w.change(0, drain)
	w.Bundle.Status = Stopped(w.Bundle, errors.New("no"), w.Now)
	w.settle()
	w.expectShares("m0:Draining:4 m1:Placed:4 m2:Placed:4")
}
