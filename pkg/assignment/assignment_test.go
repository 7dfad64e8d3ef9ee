package assignment

import (
	"encoding/json"
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// expectFilled fails for a field that the example leaves out, so that a new one cannot escape the round trip.
func expectFilled(t *testing.T, value reflect.Value) {
	t.Helper()
	for i := range value.NumField() {
		if value.Field(i).IsZero() {
			t.Errorf("the example lacks %s.%s", value.Type(), value.Type().Field(i).Name)
		}
	}
}

func TestAnAssignmentSurvivesSerialisation(t *testing.T) {
	labels := map[string]string{"region": "eu"}
	widget := schema.GroupKind{Group: "example.com", Kind: "Widget"}
	sent := &Assignment{
		Bundle: &Bundle{
			Owner:    manifest.Owner{Namespace: "shop", Name: "web"},
			Wanted:   &Wanted{IDs: []manifest.ID{{Kind: "Secret", Namespace: "shop", Name: "db"}}, Generated: true, Namespaces: []string{"shop"}},
			WantedAt: 8, LatestDigest: template.Digest{2}, Recorded: true, Deleting: true, SkipDeleteHooks: true,
			Kinds: []schema.GroupKind{widget}, Adoption: v1alpha1.AdoptionAlways, Drift: "Report",
			Undeclared: &v1alpha1.UndeclaredPolicy{}, MaxPrunes: new(intstr.FromString("50%")),
			Ignore: &Ignore{Rules: []v1alpha1.IgnoreRule{{Paths: []string{"/data"}}}}, Held: &Held{Charts: []string{"app"}},
		},
		Member:    &placement.Profile{Name: "eu-1", UID: "uid", Labels: labels, Annotations: labels, Ready: true},
		DecidedAt: 7, TemplateDigest: template.Digest{1}, Revision: 3,
		Division: &Division{
			Shares: []v1alpha1.ReplicaShare{{Replicas: 2, MaxReplicas: new(int32)}},
			Scale:  ScalePaths{widget: {"spec", "size"}},
		},
		Past:           &Past{Jobs: []v1alpha1.JobRecord{{}}, Record: &v1alpha1.RecordMark{ID: "record"}},
		PruneHold:      &v1alpha1.PruneHold{Objects: 4},
		ServiceAccount: "deployer", Halt: v1alpha1.ReasonSuspended, PrunesApproved: 5, Search: 6,
		PruneAdopted: true,
		KeepDraws:    true, NewDraws: true, LostRecordApproved: true,
		MayBeAhead: true, Rollback: true, Outdated: true, AwaitsLatest: true, Placed: true, Remove: true, Orphan: true,
		Routine: true, Reached: true, WasRunning: true,
	}
	expectFilled(t, reflect.ValueOf(*sent))
	expectFilled(t, reflect.ValueOf(*sent.Bundle))
	expectFilled(t, reflect.ValueOf(*sent.Member))
	expectFilled(t, reflect.ValueOf(*sent.Wanted))

	data, err := json.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	received := &Assignment{}
	if err := json.Unmarshal(data, received); err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(sent, received) || !received.Covers(sent) {
		t.Errorf("%s was read as %+v", data, received)
	}
}

// The server may hold a million, and the allocator's next size is 160 bytes.
func TestAnAssignmentIsSmall(t *testing.T) {
	if size := reflect.TypeFor[Assignment]().Size(); size > 144 {
		t.Errorf("an assignment takes %d bytes", size)
	}
}
