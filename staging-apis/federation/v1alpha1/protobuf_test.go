package v1alpha1_test

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// testdata/fields.txt has a line for each field that was ever released. Lines are added, and never changed.
func TestProtobufFieldsKeepTheirNumbersAndTypes(t *testing.T) {
	read := func(name string) string {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	messages := regexp.MustCompile(`(?ms)^message (\w+) \{$(.*?)^\}`)
	fields := regexp.MustCompile(`(?m)^  ([^/\s].*) (\w+) = (\d+);`)
	current := sets.New[string]()
	for _, message := range messages.FindAllStringSubmatch(read("generated.proto"), -1) {
		for _, field := range fields.FindAllStringSubmatch(message[2], -1) {
			current.Insert(fmt.Sprintf("%s %s %s %s", message[1], field[3], field[2], field[1]))
		}
	}
	released := sets.New(strings.Split(strings.TrimSpace(read("testdata/fields.txt")), "\n")...)
	for _, line := range sets.List(released.Difference(current)) {
		t.Errorf("stored data and clients depend on this field, which was changed or removed: %s", line)
	}
	for _, line := range sets.List(current.Difference(released)) {
		t.Errorf("add to testdata/fields.txt: %s", line)
	}
}

// Programs may compare these with == or use them as keys, so none can gain a list or a map.
func TestWhatWasComparableInAReleaseStaysSo(t *testing.T) {
	for _, value := range []any{
		v1alpha1.Dependency{}, v1alpha1.HostReference{}, v1alpha1.Target{}, v1alpha1.HealthCheck{}, v1alpha1.SecretKeyReference{},
		v1alpha1.Taint{}, v1alpha1.Tenant{}, v1alpha1.Toleration{}, v1alpha1.Summary{}, v1alpha1.ObjectReference{},
		v1alpha1.ObjectStatus{}, v1alpha1.ReplicaShare{}, v1alpha1.JobRecord{}, v1alpha1.WithdrawalCount{}, v1alpha1.FieldChange{},
	} {
		if !reflect.TypeOf(value).Comparable() {
			t.Errorf("%T can no longer be compared", value)
		}
	}
}

func TestTheEntriesOfAStatusAreDecodedIntoAListOfTheirSize(t *testing.T) {
	data, err := (&v1alpha1.BundleStatus{Clusters: make([]v1alpha1.ClusterStatus, 70), Revision: 1}).Marshal()
	var status v1alpha1.BundleStatus
	if err == nil {
		err = status.Unmarshal(data)
	}
	if err != nil || len(status.Clusters) != 70 || cap(status.Clusters) > 80 {
		t.Errorf("%d entries with room for %d: %v", len(status.Clusters), cap(status.Clusters), err)
	}
}
