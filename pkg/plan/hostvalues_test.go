package plan

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// hostSecret returns the ID of a Secret, or with no name the place in which a selector looks.
func hostSecret(name string) manifest.ID {
	return manifest.ID{Kind: "Secret", Namespace: "shop", Name: name}
}

// named is a reference to one Secret that has some value.
func named(name, value string) []HostReference {
	return []HostReference{{Key: name, Values: []HostValue{{Object: hostSecret(name), Digest: name + "=" + value}}}}
}

// selected is a selector that finds some Secrets.
func selected(names ...string) []HostReference {
	reference := HostReference{Key: "selector", Selects: hostSecret("")}
	for _, name := range names {
		reference.Values = append(reference.Values, HostValue{Object: hostSecret(name), Digest: name})
	}
	return []HostReference{reference}
}

// valuesFrom is a value of the chart web.
func valuesFrom(value string) []HostReference {
	return []HostReference{{Key: "values", Chart: "web", Values: []HostValue{{Digest: value}}}}
}

func heldObjects(name string) *assignment.Held {
	return &assignment.Held{Objects: []manifest.ID{hostSecret(name)}}
}

// newHostWorld is newGatedWorld with host values that m0 has been let have.
func newHostWorld(t *testing.T, host []HostReference, edits ...func(*spec)) *world {
	w := newRunningWorld(t)
	w.host = host
	for _, edit := range edits {
		w.editSpec(edit)
	}
	w.change(0, asksForApproval)
	return w
}

func (w *world) setHost(host []HostReference) {
	w.host = host
	w.settle()
}

// expectHeld compares what is held in m0.
func (w *world) expectHeld(want *assignment.Held) {
	w.t.Helper()
	if got := w.orders("m0").Held; !cmp.Equal(got, want) {
		w.t.Errorf("%+v is held, want %+v", got, want)
	}
}

func TestAChangeInTheHostIsHeldUntilItIsApprovedOrUndone(t *testing.T) {
	place := []manifest.ID{hostSecret("")}
	for name, c := range map[string]struct {
		before, after []HostReference
		held          *assignment.Held
	}{
		"an object changes":          {named("a", "one"), named("a", "two"), heldObjects("a")},
		"a value of a chart changes": {valuesFrom("one"), valuesFrom("two"), &assignment.Held{Charts: []string{"web"}}},
		"a selector finds its first": {selected(), selected("a"), heldObjects("a")},
		"a selector finds another":   {selected("a"), selected("a", "b"), heldObjects("b")},
		"a selector loses one":       {selected("a", "b"), selected("a"), &assignment.Held{Selected: place}},
		"a selector loses its last":  {selected("a"), selected(), &assignment.Held{Selected: place}},
		"a selector swaps one": {
			selected("a"), selected("b"), &assignment.Held{Objects: []manifest.ID{hostSecret("b")}, Selected: place},
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newHostWorld(t, c.before)
			w.expectHeld(nil)
			w.setHost(c.after)
			w.expectHeld(c.held)
			w.expectWaiting("m0", changes{HostValues: true})
			if held := w.orders("m1").Held; held != nil {
				t.Errorf("%+v is held in a member with no gate", held)
			}

			w.setHost(c.before)
			w.expectHeld(nil)
			w.expectNothingWaits()

			w.host = c.after
			w.restart()
			w.expectHeld(c.held)

			w.approveGate("m0")
			w.settle()
			w.expectHeld(nil)
			w.expectNothingWaits()
		})
	}
}

func TestAHostObjectThatIsAwayForAWhileIsStillComparedAfterwards(t *testing.T) {
	for value, want := range map[string]*assignment.Held{"one": nil, "two": heldObjects("a")} {
		w := newHostWorld(t, named("a", "one"))
		compiled := w.templates[2]
		w.templates[2] = nil
		w.problem = &Problem{Reason: "HostObjectUnavailable"}
		w.setHost(nil)

		w.templates[2] = compiled
		w.problem = nil
		w.setHost(named("a", value))
		w.expectHeld(want)
	}
}
