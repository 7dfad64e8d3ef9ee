package plan

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Status has these. With others, an upgrade would void approvals, and hold up what gates have let in.
func TestTermsAndTheIDsOfGatesStayAsTheyAre(t *testing.T) {
	own := HostReference{Key: OwnKey("own"), Values: []HostValue{{Object: hostSecret("own"), Digest: "own"}}}
	hostWith := func(password string) []HostReference {
		return slices.Concat(named("password", password), []HostReference{own})
	}
	var got strings.Builder
	for _, c := range []struct {
		name   string
		change func(*world)
	}{
		{"a revision", func(w *world) { w.release("web:2") }},
		{"a setting", func(w *world) { w.editSpec(adopts(v1alpha1.AdoptionAlways)) }},
		{"a host value", func(w *world) { w.setHost(hostWith("two")) }},
		{"a share", func(w *world) { w.editSpec(givesM0NoReplicas) }},
		{"a withdrawal", func(w *world) { w.editSpec(placedOn("m1", "m2")) }},
		{"a deletion", (*world).deleteBundle},
	} {
		w := newHostWorld(t, hostWith("one"), dividesEvenly)
		w.Bundle.UID = "uid"
		c.change(w)
		w.settle()
		terms, err := json.Marshal(w.Bundle.Status.Terms)
		if err != nil || w.entry("m0").Gate == nil {
			t.Fatalf("%s: %v, %+v", c.name, err, w.entry("m0"))
		}
		fmt.Fprintf(&got, "%s: %s\n  %s\n", c.name, w.entry("m0").Gate.ID, terms)
	}
	fmt.Fprintln(&got, "a rollback with an account:", digestOf(approvable{Change: "Rollback", ServiceAccount: "a"}))
	golden.Expect(t, "release-3-gates.txt", got.String())
}
