package chaos

import (
	"fmt"
	"maps"
	"slices"
)

// model is what the hub has been told, and what others have put into the members.
// It shares no code with the product.
type model struct {
	// colours has each member's label, which may be empty.
	colours map[string]string
	bundles map[string]*bundle
	// foreign are the objects that were made by hand, as they were when made.
	foreign holdings
}

// bundle is a Bundle or ClusterBundle. Two that list one object select different colours, except in
// the middle of a move.
type bundle struct {
	name string
	// namespace is empty for a ClusterBundle.
	namespace string
	// colour is that of the members it selects. Empty selects all.
	colour string
	// guarded makes every withdrawal wait for approval.
	guarded bool
	objects map[key]string

	// canary, if set, is the member that a change reaches first.
	canary string
	// good is the content to which a staged Bundle returns. It is nil until a change is known to have passed.
	good map[key]string
	// shippedIn is the round of a staged Bundle's latest change.
	shippedIn int
}

// owner is the value of the annotation that the Bundle's objects have.
func (b *bundle) owner() string {
	if b.namespace == "" {
		return "ClusterBundle/" + b.name
	}
	return "Bundle/" + b.namespace + "/" + b.name
}

func (b *bundle) keys() []key { return slices.SortedFunc(maps.Keys(b.objects), key.compare) }

func (b *bundle) lists(k key) bool { return b.objects[k] != "" }

func (b *bundle) failing() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(b.objects)), isBad)
}

// delivers returns what the Bundle's members have once it has come to rest.
func (b *bundle) delivers() map[key]string {
	if b.failing() {
		return b.good
	}
	return b.objects
}

func (m *model) selects(b *bundle, member string) bool {
	return b.colour == "" || b.colour == m.colours[member]
}

// sorted returns the Bundles that pass a test, by name.
func (m *model) sorted(test func(*bundle) bool) (bundles []*bundle) {
	for _, name := range slices.Sorted(maps.Keys(m.bundles)) {
		if test(m.bundles[name]) {
			bundles = append(bundles, m.bundles[name])
		}
	}
	return bundles
}

// wanted returns the Bundle that wants each object in each member.
func (m *model) wanted() map[place]*bundle {
	wanted := map[place]*bundle{}
	for _, b := range m.bundles {
		for member := range m.colours {
			if m.selects(b, member) {
				for k := range b.delivers() {
					wanted[place{member, k}] = b
				}
			}
		}
	}
	return wanted
}

// collisions returns the foreign objects that have a name which a Bundle wants.
func (m *model) collisions() map[place]*bundle {
	wanted := m.wanted()
	maps.DeleteFunc(wanted, func(p place, _ *bundle) bool { return m.foreign[p] == sighting{} })
	return wanted
}

// differences says how the members depart from the model, sorted.
func (m *model) differences(have holdings) (found []string) {
	wanted := m.wanted()
	// A Bundle prunes nothing in a member where one of its objects cannot be applied.
	blocked := map[[2]string]bool{}
	for p, b := range m.collisions() {
		blocked[[2]string{p.member, b.owner()}] = true
	}
	report := func(p place, format string, arguments ...any) {
		found = append(found, p.String()+": "+fmt.Sprintf(format, arguments...))
	}
	for p, made := range m.foreign {
		if have[p] != made {
			report(p, "the foreign object was %+v and is %+v", made, have[p])
		}
	}
	for p, b := range wanted {
		_, foreign := m.foreign[p]
		switch seen, exists := have[p]; {
		case foreign:
		case !exists:
			report(p, "missing; %s wants it", b.name)
		case seen.value != b.delivers()[p.key]:
			report(p, "has value %q; %s wants %q", seen.value, b.name, b.delivers()[p.key])
		case seen.owner != b.owner() || !seen.labelled:
			report(p, "has owner %q and labelled=%t; %s wants it", seen.owner, seen.labelled, b.name)
		}
	}
	for p, seen := range have {
		if _, foreign := m.foreign[p]; !foreign && wanted[p] == nil && !blocked[[2]string{p.member, seen.owner}] {
			report(p, "left behind by %q", seen.owner)
		}
	}
	slices.Sort(found)
	return found
}
