package plan

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type spec = v1alpha1.BundleSpec

// fieldCase is a change of one field of the spec.
type fieldCase struct {
	// arrange, if set, prepares the world before the gates close.
	arrange func(*world)
	edit    func(*spec)
	// reported is what the gate says of a field that waits.
	reported changes
}

func contentCase(edit func(*spec)) fieldCase {
	return fieldCase{edit: edit, reported: changes{Revision: true}}
}

func settingCase(edit func(*spec)) fieldCase {
	return fieldCase{edit: edit, reported: changes{Settings: true}}
}

func removalCase(arrange func(*world), edit func(*spec)) fieldCase {
	return fieldCase{arrange: arrange, edit: edit, reported: changes{Removal: true}}
}

// fieldsThatWait change nothing in a member while its gate is closed.
var fieldsThatWait = map[string]fieldCase{
	"resources": contentCase(func(s *spec) {
		s.Resources = []runtime.RawExtension{{Raw: []byte(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"b"}}`)}}
	}),
	"fromHost":         contentCase(func(s *spec) { s.FromHost = []v1alpha1.HostReference{{Kind: "Secret", Name: "b"}} }),
	"overrides":        contentCase(func(s *spec) { s.Overrides = []v1alpha1.Override{{Name: "larger"}} }),
	"substitute":       contentCase(func(s *spec) { s.Substitute = true }),
	"defaultNamespace": contentCase(func(s *spec) { s.DefaultNamespace = "other" }),
	"health":           contentCase(func(s *spec) { s.Health = []v1alpha1.HealthCheck{{Kind: "Widget", Healthy: "true"}} }),
	"charts":           contentCase(func(s *spec) { s.Charts = []v1alpha1.Chart{{Name: "web"}} }),
	"sources":          contentCase(func(s *spec) { s.Sources = []v1alpha1.BundleSource{{Name: "app"}} }),
	"images":           contentCase(func(s *spec) { s.Images = []v1alpha1.Image{{Name: "registry.example.com/web"}} }),
	"pruneAdopted":     contentCase(func(s *spec) { s.PruneAdopted = true }),
	"restartOnChange":  contentCase(func(s *spec) { s.RestartOnChange = true }),

	"adoption":     settingCase(adopts(v1alpha1.AdoptionAlways)),
	"maxPrunes":    settingCase(func(s *spec) { s.MaxPrunes = new(intstr.FromInt32(1)) }),
	"drift.mode":   settingCase(func(s *spec) { s.Drift.Mode = v1alpha1.DriftReport }),
	"drift.ignore": settingCase(func(s *spec) { s.Drift.Ignore = []v1alpha1.IgnoreRule{{Paths: []string{"/spec"}}} }),
	"drift.undeclared": settingCase(func(s *spec) {
		s.Drift.Undeclared = &v1alpha1.UndeclaredPolicy{Mode: v1alpha1.UndeclaredRemove}
	}),

	"replicas": {edit: givesM0NoReplicas, reported: changes{Scaling: true}},

	"placement.preferences": {
		arrange: func(w *world) { w.editSpec(dividesEvenly) },
		edit: func(s *spec) {
			s.Placement.Preferences = []v1alpha1.Preference{{Name: "own", MemberSelector: on("m1")}}
		},
		reported: changes{Scaling: true},
	},

	"placement.clusters":        removalCase(nil, placedOn("m1", "m2")),
	"placement.count":           removalCase(nil, func(s *spec) { s.Placement.Count = new(int32(2)) }),
	"placement.clusterSelector": removalCase(func(w *world) { w.change(0, labelled("old", "true")) }, avoidsLabel("old")),
	"placement.tolerations":     removalCase(tolerateADrainOfM0, func(s *spec) { s.Placement.Tolerations = nil }),
}

// fieldsThatPass only say when and whether the hub acts, so a gate has nothing to hold back.
var fieldsThatPass = map[string]fieldCase{
	"suspend":                  {edit: func(s *spec) { s.Suspend = true }},
	"deletionPolicy":           {edit: func(s *spec) { s.DeletionPolicy = v1alpha1.DeletionOrphan }},
	"revisionHistoryLimit":     {edit: func(s *spec) { s.RevisionHistoryLimit = new(int32(1)) }},
	"dependsOn":                {edit: func(s *spec) { s.DependsOn = []v1alpha1.Dependency{{Name: "database"}} }},
	"rollout":                  {edit: func(s *spec) { s.Rollout = &v1alpha1.Rollout{OnFailure: v1alpha1.FailureRollback} }},
	"placement.failoverAfter":  {edit: failsOver},
	"placement.maxWithdrawals": {edit: func(s *spec) { s.Placement.MaxWithdrawals = new(intstr.FromInt32(1)) }},
	// These say which revisions are made, and each of those waits.
	"follow":      {edit: func(s *spec) { s.Follow = &v1alpha1.FollowPolicy{Paused: true} }},
	"promoteFrom": {edit: func(s *spec) { s.PromoteFrom = &v1alpha1.PromoteFrom{Name: "staging"} }},
	// It says only when a failback is offered to the gates.
	"placement.failbackAfter": {edit: func(s *spec) { s.Placement.FailbackAfter = &metav1.Duration{Duration: 1} }},
	// It bears only on the next pick, and displaces no member that has the Bundle.
	"placement.spreadBy": {arrange: crowdIntoOneZone, edit: func(s *spec) { s.Placement.SpreadBy = []string{"zone"} }},
}

func tolerateADrainOfM0(w *world) {
	w.editSpec(func(s *spec) {
		s.Placement.Tolerations = []v1alpha1.Toleration{{Key: "drain", Operator: v1alpha1.TolerationExists}}
	})
	w.change(0, drain)
}

// crowdIntoOneZone places the Bundle on two members of one zone, while the third is in another.
func crowdIntoOneZone(w *world) {
	w.editSpec(func(s *spec) { s.Placement.Count = new(int32(2)) })
	for i, cluster := range w.clusters {
		if w.entry(cluster.Name) != nil {
			w.change(i, labelled("zone", "a"))
		} else {
			w.change(i, labelled("zone", "b"))
		}
	}
}

// fieldsOf returns the paths of a struct's fields, and of those of the structs in it. A pointer or a list is one field.
func fieldsOf(structure reflect.Type, prefix string) (paths []string) {
	for field := range structure.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Type.Kind() != reflect.Struct:
			paths = append(paths, prefix+name)
		case name == "":
			paths = append(paths, fieldsOf(field.Type, prefix)...)
		default:
			paths = append(paths, fieldsOf(field.Type, prefix+name+".")...)
		}
	}
	return paths
}

func TestEveryFieldOfTheSpecEitherWaitsOrPasses(t *testing.T) {
	fields := fieldsOf(reflect.TypeFor[spec](), "")
	for _, field := range fields {
		_, waits := fieldsThatWait[field]
		_, passes := fieldsThatPass[field]
		if waits == passes {
			t.Errorf("decide what a closed gate does to spec.%s, and put it in either fieldsThatWait or fieldsThatPass", field)
		}
	}
	for _, table := range []map[string]fieldCase{fieldsThatWait, fieldsThatPass} {
		for field := range table {
			if !slices.Contains(fields, field) {
				t.Errorf("spec.%s is no field", field)
			}
		}
	}
}

// editBehindGates closes the gates of all members, and then makes the edit. It returns the orders from before that.
func (c fieldCase) editBehindGates(t *testing.T) (*world, map[string]orders) {
	w := newRunningWorld(t)
	if c.arrange != nil {
		c.arrange(w)
	}
	for i := range w.clusters {
		w.change(i, asksForApproval)
	}
	w.expectNothingWaits()
	before := map[string]orders{}
	for _, entry := range w.Bundle.Status.Clusters {
		before[entry.Name] = w.orders(entry.Name)
	}
	unedited := w.Bundle.Spec
	w.editSpec(c.edit)
	if cmp.Equal(unedited, w.Bundle.Spec) {
		t.Fatal("the edit changes nothing")
	}
	return w, before
}

func TestAFieldThatWaitsActsOnlyOnceItIsApproved(t *testing.T) {
	for field, c := range fieldsThatWait {
		t.Run(field, func(t *testing.T) {
			w, before := c.editBehindGates(t)
			for member, want := range before {
				w.expectOrders(member, want)
			}
			w.restart()
			for member, want := range before {
				w.expectOrders(member, want)
			}

			members := slices.Sorted(maps.Keys(before))
			waiting := slices.DeleteFunc(members, func(member string) bool { return w.entry(member).Gate == nil })
			if len(waiting) == 0 {
				t.Fatal("no gate reports the change")
			}
			for _, member := range waiting {
				w.expectWaiting(member, c.reported)
				w.approveGate(member)
			}
			w.settle()
			for _, member := range waiting {
				if cmp.Equal(before[member], w.orders(member)) {
					t.Errorf("the approval has changed nothing in %s", member)
				}
			}
		})
	}
}

func TestAFieldThatPassesRaisesNoGateAndOrdersNoWrite(t *testing.T) {
	for field, c := range fieldsThatPass {
		t.Run(field, func(t *testing.T) {
			w, before := c.editBehindGates(t)
			w.expectNothingWaits()
			for member, want := range before {
				if w.Bundle.Spec.Suspend {
					want.Halt = v1alpha1.ReasonSuspended
				}
				w.expectOrders(member, want)
			}
		})
	}
}
