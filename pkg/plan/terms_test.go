package plan

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestSettingsWaitOnlyAtAClosedGateAndAcrossARestart(t *testing.T) {
	w := newGatedWorld(t, adopts(v1alpha1.AdoptionIfIdentical))
	w.editSpec(adopts(v1alpha1.AdoptionAlways))
	w.expectWaiting("m0", changes{Settings: true})
	w.expectAdoption("m0", v1alpha1.AdoptionIfIdentical)
	w.expectAdoption("m1", v1alpha1.AdoptionAlways)
	w.expect(v1alpha1.ConditionReconciling, v1alpha1.ReasonAwaitingMemberApproval)

	w.Deliveries = nil
	w.step(nil)
	w.expectAdoption("m0", v1alpha1.AdoptionIfIdentical)

	w.editSpec(adopts(v1alpha1.AdoptionIfIdentical))
	w.expectNothingWaits()
	w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)
}

func TestSkippingDeleteHooksIsASetting(t *testing.T) {
	w := newGatedWorld(t)
	before := w.orders("m0")
	w.Bundle.Annotations = map[string]string{v1alpha1.AnnotationSkipDeleteHooks: "true"}
	w.settle()
	w.expectWaiting("m0", changes{Settings: true})
	w.expectOrders("m0", before)
}

// If they were not, a restart in the next freeze would take the member back to its earlier terms.
func TestTermsAreStoredBeforeTheyAreActedOn(t *testing.T) {
	w := newRunningWorld(t)
	w.change(0, w.frozenFor(time.Hour))
	w.editSpec(adopts(v1alpha1.AdoptionAlways))
	w.expectAdoption("m0", v1alpha1.AdoptionNever)

	w.Now = w.Now.Add(time.Hour)
	if !w.step(&ready).StoreFirst {
		t.Error("the new terms are acted on before they are stored")
	}
	w.expectAdoption("m0", v1alpha1.AdoptionAlways)
	if w.step(&ready).StoreFirst {
		t.Error("the same terms are stored first again")
	}
}

func TestSuspendingLetsNoSettingIn(t *testing.T) {
	w := newGatedWorld(t)
	before := w.orders("m0")
	w.editSpec(func(s *spec) { s.Suspend = true })
	w.editSpec(adopts(v1alpha1.AdoptionAlways))
	w.editSpec(func(s *spec) { s.Suspend = false })
	w.expectWaiting("m0", changes{Settings: true})
	w.expectOrders("m0", before)
}

func TestMembersWithTheSameTermsShareThemInStatus(t *testing.T) {
	w := newGatedWorld(t)
	w.change(1, asksForApproval)
	if got := len(w.Bundle.Status.Terms); got != 1 {
		t.Errorf("status has %d terms, want 1", got)
	}
	if got := w.entry("m2").Terms; got != 0 {
		t.Errorf("a member with no gate has the terms %d", got)
	}
}

// upgrade leaves the status that a release without terms would have written, and no deliveries.
func (w *world) upgrade() {
	w.Bundle.Status.Terms = nil
	for i := range w.Bundle.Status.Clusters {
		w.Bundle.Status.Clusters[i].Terms = 0
	}
	w.Deliveries = nil
}

func TestAnUpgradeTakesWhatAMemberHasAsLetIn(t *testing.T) {
	w := newRunningWorld(t)
	w.host = named("password", "one")
	w.editSpec(adopts(v1alpha1.AdoptionAlways))
	w.editSpec(dividesEvenly)
	w.change(0, asksForApproval)
	before := w.orders("m0")

	w.upgrade()
	w.step(nil)
	w.expectNothingWaits()
	w.expectOrders("m0", before)

	w.editSpec(adopts(v1alpha1.AdoptionNever))
	w.expectWaiting("m0", changes{Settings: true})
	w.expectOrders("m0", before)
}

func TestAnUpgradeDoesNotLetInAnEditThatWasNeverDecided(t *testing.T) {
	w := newGatedWorld(t)
	w.upgrade()
	w.Bundle.Spec.Adoption = v1alpha1.AdoptionAlways
	w.Bundle.Generation++
	for range 3 {
		w.step(&assignment.Result{State: v1alpha1.StateDrifted})
		if got := w.orders("m0").Halt; got != v1alpha1.ReasonGateClosed {
			t.Fatalf("the member is halted for %q", got)
		}
	}
	w.expectWaiting("m0", changes{Settings: true})
}

func TestAnUpgradeDoesNotStopADrainThatHasBegun(t *testing.T) {
	w := newGatedWorld(t, dividesEvenly)
	w.change(2, answers(metav1.ConditionFalse))
	w.change(0, drain)
	w.expectShares("m0:Draining:4 m1:Placed:6 m2:Placed:6")
	w.upgrade()
	w.change(2, answers(metav1.ConditionTrue))
	w.expectGone("m0")
}

func TestARestoredBundleWaitsOnlyWhereItWouldChangeSomething(t *testing.T) {
	restored := func(report *assignment.Result) *world {
		w := newGatedWorld(t)
		MarkRestored(&w.Bundle.Status)
		w.Deliveries = nil
		w.Searches = map[string]uint32{"m0": 1, "m1": 2, "m2": 3}
		for range 4 {
			w.step(report)
		}
		return w
	}
	w := restored(&assignment.Result{State: v1alpha1.StateDrifted})
	w.expectWaiting("m0", changes{Restore: true})
	if got := w.orders("m0").Halt; got != v1alpha1.ReasonGateClosed {
		t.Errorf("a member that differs is halted for %q", got)
	}

	w = restored(&ready)
	w.expectNothingWaits()
	if got := w.orders("m0").Halt; got != "" {
		t.Errorf("a member that is alike is halted for %q", got)
	}
}

func TestAGateDoesNotApplyToWhatItExcepts(t *testing.T) {
	type except = v1alpha1.GateExceptions
	for name, c := range map[string]struct {
		namespace string
		except    except
		passes    bool
	}{
		"the ClusterBundle":               {"", except{ClusterBundles: []string{"app"}}, true},
		"all ClusterBundles":              {"", except{ClusterBundles: []string{"*"}}, true},
		"another ClusterBundle":           {"", except{ClusterBundles: []string{"other"}}, false},
		"all namespaces, and it has none": {"", except{Namespaces: []string{"*"}}, false},
		"its namespace":                   {"dev", except{Namespaces: []string{"dev"}}, true},
		"all namespaces":                  {"dev", except{Namespaces: []string{"*"}}, true},
		"a namespace with the same name":  {"dev", except{Namespaces: []string{"app"}}, false},
		"ClusterBundles, and it is none":  {"dev", except{ClusterBundles: []string{"*"}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1)
			w.Bundle.Namespace = c.namespace
			w.change(0, func(m *v1alpha1.MemberCluster) {
				m.Spec.Tenants = []v1alpha1.Tenant{{NamespaceSelector: &metav1.LabelSelector{}}}
				m.Spec.Changes = &v1alpha1.ChangePolicy{Approval: true, Except: &c.except}
			})
			if c.passes {
				w.expectMembers("m0:1")
			} else {
				w.expectMembers("m0:0:AwaitingMemberApproval")
			}
		})
	}
}

func TestEachValueOfAllowLetsOnlyItsOwnKindOfChangePass(t *testing.T) {
	kinds := map[v1alpha1.AllowedChange]struct {
		cause    func(*world)
		reported changes
	}{
		v1alpha1.AllowHostValues: {func(w *world) { w.setHost(named("password", "two")) }, changes{HostValues: true}},
		v1alpha1.AllowScaling:    {func(w *world) { w.editSpec(givesM0NoReplicas) }, changes{Scaling: true}},
		v1alpha1.AllowRemoval:    {func(w *world) { w.editSpec(placedOn("m1", "m2")) }, changes{Removal: true}},
		"Settings":               {func(w *world) { w.editSpec(adopts(v1alpha1.AdoptionAlways)) }, changes{Settings: true}},
		"Revision":               {func(w *world) { w.release("web:2") }, changes{Revision: true}},
	}
	for _, allowed := range []v1alpha1.AllowedChange{v1alpha1.AllowHostValues, v1alpha1.AllowScaling, v1alpha1.AllowRemoval} {
		for kind, c := range kinds {
			t.Run(string(allowed+" and a change of "+kind), func(t *testing.T) {
				w := newHostWorld(t, named("password", "one"), dividesEvenly)
				w.change(0, func(m *v1alpha1.MemberCluster) { m.Spec.Changes.Allow = []v1alpha1.AllowedChange{allowed} })
				c.cause(w)
				if kind != allowed {
					w.expectWaiting("m0", c.reported)
					return
				}
				w.expectNothingWaits()
				switch kind {
				case v1alpha1.AllowHostValues:
					w.expectHeld(nil)
				case v1alpha1.AllowScaling:
					w.expectShares("m0:Placed:0 m1:Placed:6 m2:Placed:6")
				case v1alpha1.AllowRemoval:
					w.expectGone("m0")
				}
			})
		}
	}
}

func TestAnAutomaticRollbackPassesAndTakesNoSettingWithIt(t *testing.T) {
	w := newGatedWorld(t, dividesEvenly, func(s *spec) {
		canary := v1alpha1.Stage{Name: "canary", MemberSelector: on("m0"), Soak: &metav1.Duration{Duration: time.Hour}}
		s.Rollout = &v1alpha1.Rollout{OnFailure: v1alpha1.FailureRollback, Stages: []v1alpha1.Stage{canary}}
	})
	before := w.orders("m0")
	w.edit(deployment(24, "web:2"))
	w.settle()
	w.approveGate("m0")
	w.settle()
	w.expectShares("m0:Placed:8 m1:Placed:4 m2:Placed:4")

	w.editSpec(adopts(v1alpha1.AdoptionAlways))
	w.step(&assignment.Result{State: v1alpha1.StateFailed, Reason: v1alpha1.ReasonUnhealthy})
	w.settle()
	w.expectOrders("m0", before)
	w.expectWaiting("m0", changes{Settings: true})
}

func TestAWaitingMemberIsJudgedFirstOnWhatItRuns(t *testing.T) {
	for condition, report := range map[string]assignment.Result{
		v1alpha1.ConditionStalled:     {State: v1alpha1.StateFailed, Reason: v1alpha1.ReasonUnhealthy, Message: "it crashes"},
		v1alpha1.ConditionReconciling: {State: v1alpha1.StateProgressing, Reason: v1alpha1.ReasonUnhealthy, Message: "it crashes"},
	} {
		for _, rollout := range []*v1alpha1.Rollout{nil, {Stages: []v1alpha1.Stage{{Name: "canary", MemberSelector: on("m0")}}}} {
			w := newGatedWorld(t, func(s *spec) { s.Rollout = rollout })
			w.release("web:2")
			// Only m0 reports the trouble.
			w.Deliveries[0].Result = &report
			w.step(nil)
			w.expect(condition, v1alpha1.ReasonUnhealthy)
			w.expectWaiting("m0", changes{Revision: true})
			got := meta.FindStatusCondition(w.Bundle.Status.Conditions, condition).Message
			if !strings.HasPrefix(got, "m0: it crashes; revision 3 waits") {
				t.Errorf("%s says %q", condition, got)
			}
		}
	}
}
