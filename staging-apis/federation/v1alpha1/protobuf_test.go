package v1alpha1_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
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
