package main

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheAPIReferenceIsCurrent(t *testing.T) {
	committed, err := os.ReadFile("../../../" + output)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(committed), reference()); diff != "" {
		t.Errorf("%s is stale; run \"go run ./hack/tools/apidocs\" (-committed +generated):\n%s", output, diff)
	}
}
