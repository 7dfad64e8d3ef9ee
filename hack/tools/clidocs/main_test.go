package main

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestReferenceIsCurrent(t *testing.T) {
	committed, err := os.ReadFile("../../../" + page)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(committed), reference()); diff != "" {
		t.Errorf("%s is stale; run `go run ./hack/tools/clidocs`:\n%s", page, diff)
	}
}
