package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// world stands for the controller: it stores each plan, and has members report on their assignments.
type world struct {
	t testing.TB
	Input
	clusters  []*v1alpha1.MemberCluster
	templates map[int64]*template.Template
	problem   error
	// contents has those revisions that may be compared with each other.
	contents map[int64]*v1alpha1.Content
	// host is what every revision takes from the host.
	host []HostReference
	// variants, if set, returns those of a revision's template.
	variants func(*template.Template) map[string]*Variant
}

var ready = assignment.Result{State: v1alpha1.StateReady, Running: true, Exact: true}

func newWorld(t testing.TB, members int, dark ...string) *world {
	w := &world{t: t, templates: map[int64]*template.Template{}}
	bundle := &v1alpha1.ClusterBundle{ObjectMeta: metav1.ObjectMeta{Name: "app", Generation: 1}}
	bundle.Spec.Placement.ClusterSelector = &metav1.LabelSelector{}
	v1alpha1.SetObjectDefaults_ClusterBundle(bundle)
	for i := range members {
		cluster := &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("m", i)}}
		if !slices.Contains(dark, cluster.Name) {
			cluster.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}
		}
		w.clusters = append(w.clusters, cluster)
	}
	w.Input = Input{Bundle: (*v1alpha1.Bundle)(bundle), Fleet: placement.NewFleet(w.clusters), Now: time.Unix(1e9, 0)}
	w.PodsOf = func(t *template.Template, id manifest.ID) template.PodsIn { return t.PodsOf(nil, id) }
	w.edit(`"apiVersion":"v1","kind":"ConfigMap"`)
	return w
}

// edit makes a new revision of one object with these fields.
func (w *world) edit(fields string) {
	w.Bundle.Generation++
	w.Bundle.Status.Revision++
	w.Bundle.Spec.Resources = []runtime.RawExtension{{Raw: []byte(`{"metadata":{"name":"a"},` + fields + `}`)}}
	in := template.Input{Content: &w.Bundle.Spec.Content, Revision: fmt.Sprint(w.Bundle.Status.Revision)}
	var err error
	if w.templates[w.Bundle.Status.Revision], err = template.Compile(in); err != nil {
		w.t.Fatal(err)
	}
}

// step decides, stores the status, and has every member give a report, or none if it is nil.
func (w *world) step(report *assignment.Result) *Plan {
	w.t.Helper()
	w.Tick++
	w.Revisions = map[int64]Revision{}
	for _, number := range RevisionsOf(w.Bundle) {
		revision := Revision{Template: w.templates[number], Content: w.contents[number], Host: w.host, Err: w.problem}
		if w.variants != nil {
			revision.Variants = w.variants(revision.Template)
		}
		w.Revisions[number] = revision
	}
	w.Changed = map[string]sets.Set[manifest.ID]{}
	lastGood, latest := w.templates[w.Bundle.Status.LastGoodRevision], w.templates[w.Bundle.Status.Revision]
	for _, a := range ToCompare(&w.Input) {
		division := a.Divided()
		w.Changed[a.Member.Name] = latest.ChangedSince(lastGood, nil, a.Variables(), division.Shares, division.Scale)
	}
	p, err := Decide(w.Input)
	if err != nil {
		w.t.Fatal(err)
	}
	w.Bundle.Status, w.Deliveries = p.Status, nil
	for _, a := range p.Assignments {
		w.Deliveries = append(w.Deliveries, Delivery{a, report})
	}
	return p
}

func (w *world) expect(conditionType, reason string) {
	w.t.Helper()
	conditions := w.Bundle.Status.Conditions
	if c := meta.FindStatusCondition(conditions, conditionType); c.Status != metav1.ConditionTrue || c.Reason != reason {
		w.t.Errorf("want %s for %s, got %+v", conditionType, reason, conditions)
	}
}

func TestTheInventoryIsStoredAheadAndShrinksOnlyOnProof(t *testing.T) {
	w := newWorld(t, 3, "m2")
	if p := w.step(&ready); !p.StoreFirst || fmt.Sprint(p.Status.Inventory.Clusters) != "[m0 m1]" || !p.Assignments[2].Idle() {
		t.Fatalf("the first plan is %+v", p)
	}
	w.edit(`"apiVersion":"v1","kind":"Secret"`)
	if p := w.step(&assignment.Result{State: v1alpha1.StateRemoving}); !p.StoreFirst || len(p.Status.Inventory.Kinds) != 2 {
		t.Fatalf("after the edit, the plan is %+v", p)
	}
	if p := w.step(&ready); p.StoreFirst || len(p.Status.Inventory.Kinds) != 2 {
		t.Fatalf("while a ConfigMap is left, the plan is %+v", p)
	}
	if kinds := w.step(&ready).Status.Inventory.Kinds; len(kinds) != 1 || kinds[0].Kind != "Secret" {
		t.Errorf("in the end, the kinds are %v", kinds)
	}
}

func TestARestartChangesNoStatus(t *testing.T) {
	w := newWorld(t, 3)
	w.step(&ready)
	before := w.step(&ready).Status
	w.expect(v1alpha1.ConditionReady, v1alpha1.ReasonSucceeded)
	w.Deliveries, w.Now = nil, w.Now.Add(time.Hour)
	for range 2 {
		if p := w.step(nil); p.StoreFirst || !cmp.Equal(before, p.Status) {
			t.Errorf("ahead: %v; %s", p.StoreFirst, cmp.Diff(before, p.Status))
		}
	}
}

func TestAReportOnAnEarlierRevisionCountsForNothing(t *testing.T) {
	w := newWorld(t, 1)
	w.step(&ready)
	w.step(&ready)
	w.edit(`"apiVersion":"v1","kind":"ConfigMap","data":{}`)
	for range 2 {
		if p := w.step(nil); p.Status.Summary.Applied != 0 || p.Status.LastGoodRevision != 1 {
			t.Errorf("the status is %+v", p.Status)
		}
		w.expect(v1alpha1.ConditionReconciling, v1alpha1.ReasonProgressing)
	}
}

func TestARevisionThatCannotBeHadOrdersNothing(t *testing.T) {
	w := newWorld(t, 1)
	w.step(&ready)
	w.problem = &Problem{Reason: v1alpha1.ReasonHostObjectUnavailable}
	if p := w.step(nil); !p.Assignments[0].Idle() || len(p.Status.Inventory.Kinds) != 1 {
		t.Errorf("the plan is %+v", p)
	}
	w.expect(v1alpha1.ConditionStalled, v1alpha1.ReasonHostObjectUnavailable)

	w.Bundle.DeletionTimestamp = &metav1.Time{Time: w.Now}
	if !w.step(&ready).Assignments[0].Remove || len(w.step(&ready).Status.Inventory.Clusters) != 0 {
		t.Error("the Bundle cannot be finalized without its revision")
	}
}

func TestOrphanEndsADeletionThatTheMemberRefuses(t *testing.T) {
	w := newWorld(t, 1)
	w.step(&ready)
	refusal := &assignment.Result{State: v1alpha1.StateRemoving, Reason: v1alpha1.ReasonDeleteFailed}
	w.Bundle.DeletionTimestamp, w.Now = &metav1.Time{Time: w.Now}, w.Now.Add(time.Hour)
	w.step(refusal)
	w.step(refusal)
	w.expect(v1alpha1.ConditionStalled, v1alpha1.ReasonDeletionBlocked)

	w.Bundle.Spec.DeletionPolicy = v1alpha1.DeletionOrphan
	if p := w.step(refusal); !p.Assignments[0].Orphan || len(p.Status.Inventory.Clusters) != 1 {
		t.Fatalf("releasing is not even tried: %+v", p)
	}
	if left := w.step(refusal).Status.Inventory.Clusters; len(left) != 0 {
		t.Errorf("the deletion still waits for %v", left)
	}
}

func TestStatusStaysWithinItsBudgetWhenEveryMemberFails(t *testing.T) {
	w := newWorld(t, 5000)
	failure := assignment.Result{State: v1alpha1.StateFailed, Reason: v1alpha1.ReasonRefused, Message: "refused"}
	for _, c := range []struct{ message, want int }{{10, maxDetailed}, {400, 23}} {
		failure.Objects = slices.Repeat([]v1alpha1.ObjectStatus{{Message: strings.Repeat("x", c.message)}}, 10)
		w.step(&failure)
		detailed, bytes := 0, 0
		for _, entry := range w.step(&failure).Status.Clusters {
			if entry.Message != "" {
				detailed, bytes = detailed+1, bytes+detailSize(&entry)
			}
		}
		if detailed != c.want || bytes > maxDetailBytes {
			t.Errorf("%d members have %d bytes of detail, want %d members", detailed, bytes, c.want)
		}
	}

	w.edit(`"apiVersion":"batch/v1","kind":"Job","spec":{"ttlSecondsAfterFinished":0}`)
	for _, name := range []string{"b", "c"} {
		job := strings.Replace(string(w.Bundle.Spec.Resources[0].Raw), `"a"`, `"`+name+`"`, 1)
		w.Bundle.Spec.Resources = append(w.Bundle.Spec.Resources, runtime.RawExtension{Raw: []byte(job)})
	}
	w.templates[w.Bundle.Status.Revision], w.problem = template.Compile(template.Input{Content: &w.Bundle.Spec.Content})
	w.step(nil)
	w.expect(v1alpha1.ConditionStalled, v1alpha1.ReasonStatusTooLarge)
}

func TestWhatALabelAddsIsNoRepair(t *testing.T) {
	w := newWorld(t, 1)
	w.step(&ready)
	w.step(&ready)
	if w.Deliveries = nil; !w.step(nil).Assignments[0].Reached {
		t.Error("after a restart, the revision does not count as reached")
	}
	w.clusters[0].Labels = map[string]string{"database": "true"}
	if w.Fleet = placement.NewFleet(w.clusters); w.step(nil).Assignments[0].Reached {
		t.Error("with a new label, the revision still counts as reached")
	}
}
