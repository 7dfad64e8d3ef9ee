package plan

import (
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxLacks is for how many members the Bundle's problems say what they lack. Each member's entry says it too.
const maxLacks = 5

var errNoVariant = errors.New("the revision has not been prepared for one of the Bundle's members")

// Variant is a revision as some members get it: with their own objects and values from the host, and without what is
// left out for them.
type Variant struct {
	// Template, Host and Err are as in a Revision.
	Template *template.Template
	Host     []HostReference
	Err      error
	// LeftOut are the objects of the revision's generic template that the members do not get.
	LeftOut sets.Set[manifest.ID]
	// Wanted is what the latest spec asks for in these members. It may be nil.
	Wanted *assignment.Wanted
}

// Candidates returns, sorted, all members that a decision could give a revision.
func Candidates(bundle *v1alpha1.Bundle, fleet *placement.Fleet) []*placement.Member {
	selector, _ := placement.NewSelector(bundle.Spec.Placement.MemberSelector) // An invalid one matches nobody.
	var members []*placement.Member
	for _, m := range fleet.Members() {
		if selector.Matches(m.Name, m.Labels) || Entry(&bundle.Status, m.Name) != nil {
			members = append(members, m)
		}
	}
	return members
}

// CandidatesWork estimates what Candidates takes, in the bytes of a meter.
func CandidatesWork(bundle *v1alpha1.Bundle, fleet *placement.Fleet) int {
	return placement.SelectorWork(bundle.Spec.Placement.MemberSelector, fleet.Len())
}

// revisionIn returns a revision as it is for one member.
func (d *decision) revisionIn(m *memberPlan, number int64) Revision {
	revision := d.Revisions[number]
	if revision.Variants == nil {
		return revision
	}
	variant := revision.Variants[m.Member.Name]
	if variant == nil {
		// The shared template would have the member's own objects pruned.
		variant = &Variant{Err: errNoVariant}
	}
	revision.Template = variant.Template
	revision.Host = variant.Host
	revision.Err = variant.Err
	return revision
}

// leavesOut reports whether a member does not get an object of the revision.
func (r Revision) leavesOut(m *memberPlan, id manifest.ID) bool {
	variant := r.Variants[m.Member.Name]
	return variant != nil && variant.LeftOut.Has(id)
}

// lacksOwn reports whether a member cannot have its revision for a cause that need not stop other members.
func (d *decision) lacksOwn(m *memberPlan) bool {
	variant := d.Revisions[m.entry.Revision].Variants[m.Member.Name]
	return variant != nil && variant.Err != nil
}

// reportLack makes it a problem of the Bundle that a member cannot have a revision.
func (d *decision) reportLack(m *memberPlan, number int64, lack *Problem) {
	switch {
	case d.Revisions[number].Variants == nil:
		d.problem(lack.Reason, "%s", lack.Message)
	case len(d.plan.Problems) < maxLacks:
		d.problem(lack.Reason, "%s: %s", m.Member.Name, lack.Message)
	}
}

// wouldLoseEarly reports whether a member whose withdrawal has to wait could lose what it has meanwhile. The label that
// took it out of the placement may also choose its charts, versions and Secrets, so such a member is left as it is.
func (d *decision) wouldLoseEarly(m *memberPlan) bool {
	waits := m.Placement == v1alpha1.PlacementHeld || m.Placement == v1alpha1.PlacementDraining
	if !waits || m.takesRevisions {
		return false
	}
	revision := d.Revisions[m.entry.Revision]
	variant := revision.Variants[m.Member.Name]
	byLabels := choosesValuesByLabel(revision.Content)
	last := m.last.Assignment
	switch {
	case last == nil || last.Idle():
		// Nothing tells what the member was last given.
		return variant != nil || byLabels
	case variant != nil && last.TemplateDigest != variant.Template.Digest():
		return true
	}
	return byLabels && !maps.Equal(last.Member.Labels, m.Member.Labels)
}

// choosesValuesByLabel reports whether labels decide on memberValues, which no template's digest shows.
// content may be nil.
func choosesValuesByLabel(content *v1alpha1.Content) bool {
	hasSelector := func(entry v1alpha1.MemberValues) bool { return entry.ClusterSelector != nil }
	return content != nil && slices.ContainsFunc(content.Charts, func(c v1alpha1.Chart) bool {
		return slices.ContainsFunc(c.MemberValues, hasSelector)
	})
}

// withVariant returns the common part of an assignment with what the latest revision asks for in one member.
func (d *decision) withVariant(common *assignment.Bundle, m *memberPlan) *assignment.Bundle {
	variant := d.Revisions[d.stored.Revision].Variants[m.Member.Name]
	if variant == nil {
		return common
	}
	own := *common
	if variant.Wanted != nil {
		own.Wanted = variant.Wanted
	}
	if !common.LatestDigest.IsZero() {
		own.LatestDigest = variant.Template.Digest()
	}
	if !own.LatestDigest.IsZero() && variant.Template != m.template {
		d.plan.Templates = append(d.plan.Templates, variant.Template)
	}
	return &own
}
