package plan

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file has what the tests of closed gates add to a world.

type changes = v1alpha1.GateChanges

// newRunningWorld has a Deployment of 12 replicas that runs in m0, m1 and m2. No member has a gate yet.
func newRunningWorld(t *testing.T) *world {
	w := newWorld(t, 3)
	w.contents = map[int64]*v1alpha1.Content{}
	w.Bundle.Spec.Placement.MaxWithdrawals = new(intstr.FromString("100%"))
	w.release("web:1")
	return w
}

// newGatedWorld is newRunningWorld with some edits, after which m0 begins to ask for approval.
func newGatedWorld(t *testing.T, edits ...func(*v1alpha1.BundleSpec)) *world {
	w := newRunningWorld(t)
	for _, edit := range edits {
		w.editSpec(edit)
	}
	w.change(0, asksForApproval)
	return w
}

// release makes a revision with an image, and settles.
func (w *world) release(image string) {
	w.edit(deployment(12, image))
	w.contents[w.Bundle.Status.Revision] = w.Bundle.Spec.Content.DeepCopy()
	w.settle()
}

// editSpec counts generations and revisions as the API server does, and settles.
func (w *world) editSpec(edit func(*v1alpha1.BundleSpec)) {
	w.t.Helper()
	before := w.Bundle.Spec
	// Terms and assignments point into the earlier spec, so that must stay as it is.
	w.Bundle = w.Bundle.DeepCopy()
	edit(&w.Bundle.Spec)
	w.Bundle.Generation++
	if !cmp.Equal(before.Content, w.Bundle.Spec.Content) {
		w.addRevision()
	}
	w.settle()
}

// addRevision compiles only the resources, because a world has no host and no charts to fetch.
func (w *world) addRevision() {
	w.t.Helper()
	w.Bundle.Status.Revision++
	resources := &v1alpha1.Content{Resources: w.Bundle.Spec.Resources}
	compiled, err := template.Compile(template.Input{Content: resources, Revision: "edited"})
	if err != nil {
		w.t.Fatal(err)
	}
	w.templates[w.Bundle.Status.Revision] = compiled
	w.contents[w.Bundle.Status.Revision] = w.Bundle.Spec.Content.DeepCopy()
}

func (w *world) deleteBundle() {
	w.Bundle.DeletionTimestamp = &metav1.Time{Time: w.Now}
	w.Bundle.Generation++
}

// restart forgets all that is not in status.
func (w *world) restart() {
	w.Deliveries = nil
	w.settle()
}

// approveGate approves all that waits for some members, as the API server does. It takes no decision.
func (w *world) approveGate(members ...string) {
	w.t.Helper()
	gate := w.entry(members[0]).Gate
	if gate == nil || gate.ID == "" {
		w.t.Fatalf("%s has nothing to approve: %+v", members[0], w.entry(members[0]))
	}
	isReplaced := func(a v1alpha1.MemberApproval) bool { return a.ID != "" && slices.Equal(a.Clusters, members) }
	others := slices.DeleteFunc(slices.Clone(w.Bundle.Status.MemberApprovals), isReplaced)
	approval := v1alpha1.MemberApproval{Revision: gate.Revision, Clusters: members, ID: gate.ID}
	w.Bundle.Status.MemberApprovals = append(others, approval)
}

// declareEmergency does so for m0, as the API server does. It takes no decision.
func (w *world) declareEmergency() {
	w.Bundle.Status.Emergency = &v1alpha1.Emergency{
		Revision: w.Bundle.Status.Revision, Generation: w.Bundle.Generation, Clusters: []string{"m0"},
	}
}

// orders are the parts of an assignment that decide what is written to a member.
type orders struct {
	Revision       int64
	Template       template.Digest
	Settings       v1alpha1.Settings
	Shares         []v1alpha1.ReplicaShare
	Held           *assignment.Held
	ServiceAccount string
	Halt           string
	Remove, Orphan bool
}

// orders returns those of a member's last assignment. They are zero if it has none.
func (w *world) orders(member string) orders {
	delivery := Find(w.Deliveries, member)
	if delivery == nil {
		return orders{}
	}
	a := delivery.Assignment
	// The controller compiles templates with the rules of the present spec.
	ignore := w.Bundle.Spec.Drift.Ignore
	if a.Ignore != nil {
		ignore = a.Ignore.Rules
	}
	return orders{
		Revision: a.Revision, Template: a.TemplateDigest, Shares: a.Divided().Shares, Held: a.Held,
		ServiceAccount: a.ServiceAccount, Halt: a.Halt, Remove: a.Remove, Orphan: a.Orphan,
		Settings: v1alpha1.Settings{
			Adoption: a.Adoption, MaxPrunes: a.MaxPrunes, SkipDeleteHooks: a.SkipDeleteHooks,
			Drift: v1alpha1.DriftPolicy{Mode: a.Drift, Undeclared: a.Undeclared, Ignore: ignore},
		},
	}
}

func (w *world) expectOrders(member string, want orders) {
	w.t.Helper()
	if diff := cmp.Diff(want, w.orders(member)); diff != "" {
		w.t.Errorf("the orders of %s differ (-want +got):\n%s", member, diff)
	}
}

func (w *world) expectAdoption(member string, want v1alpha1.AdoptionPolicy) {
	w.t.Helper()
	if got := w.orders(member).Settings.Adoption; got != want {
		w.t.Errorf("%s has the adoption %q, want %q", member, got, want)
	}
}

func (w *world) expectWaiting(member string, want changes) {
	w.t.Helper()
	entry := w.entry(member)
	if entry == nil || entry.Gate == nil {
		w.t.Fatalf("nothing waits for %s, want %+v; its entry is %+v", member, want, entry)
	}
	if entry.Gate.Changes != want {
		w.t.Errorf("%+v waits for %s, want %+v", entry.Gate.Changes, member, want)
	}
}

func (w *world) expectNothingWaits() {
	w.t.Helper()
	for _, entry := range w.Bundle.Status.Clusters {
		if entry.Gate != nil {
			w.t.Errorf("%+v waits for %s", entry.Gate.Changes, entry.Name)
		}
	}
}

func (w *world) expectGone(member string) {
	w.t.Helper()
	if entry := w.entry(member); entry != nil {
		w.t.Errorf("the Bundle has not left %s: %+v", member, entry)
	}
}

// goesDark has a member stop answering now.
func (w *world) goesDark(c *v1alpha1.MemberCluster) {
	c.Status.Conditions = []metav1.Condition{
		{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, LastTransitionTime: metav1.NewTime(w.Now)},
	}
}

func (w *world) wait(d time.Duration) {
	w.Now = w.Now.Add(d)
	w.settle()
}

func adopts(policy v1alpha1.AdoptionPolicy) func(*v1alpha1.BundleSpec) {
	return func(s *v1alpha1.BundleSpec) { s.Adoption = policy }
}

func placedOn(members ...string) func(*v1alpha1.BundleSpec) {
	return func(s *v1alpha1.BundleSpec) { s.Placement.MemberSelector = v1alpha1.MemberSelector{Clusters: members} }
}

func dividesEvenly(s *v1alpha1.BundleSpec) {
	s.Replicas = []v1alpha1.ReplicaRule{{Strategy: v1alpha1.ReplicasWeighted}}
}

func givesM0NoReplicas(s *v1alpha1.BundleSpec) {
	none := v1alpha1.ReplicaWeight{MemberSelector: on("m0"), Max: new(int32(0))}
	s.Replicas = []v1alpha1.ReplicaRule{{Strategy: v1alpha1.ReplicasWeighted, Weights: []v1alpha1.ReplicaWeight{none}}}
}

func failsOver(s *v1alpha1.BundleSpec) {
	s.Placement.FailoverAfter = &metav1.Duration{Duration: time.Minute}
}

func labelled(key, value string) func(*v1alpha1.MemberCluster) {
	return func(c *v1alpha1.MemberCluster) { c.Labels = map[string]string{key: value} }
}

func avoidsLabel(key string) func(*v1alpha1.BundleSpec) {
	return func(s *v1alpha1.BundleSpec) {
		lacksIt := metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpDoesNotExist}
		s.Placement.ClusterSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{lacksIt}}
	}
}
