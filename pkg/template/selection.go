package template

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file decides which objects and charts of a revision a member goes without.

// Chooser is a compiled selector of members that, if it was left out, chooses all of them.
type Chooser struct {
	all      bool
	selector placement.Selector
	// work is what it takes to match one member.
	work int
}

// IsSet reports whether a selector has either of its fields.
func IsSet(spec v1alpha1.MemberSelector) bool {
	return len(spec.Clusters) > 0 || spec.ClusterSelector != nil
}

// NewChooser compiles a selector.
func NewChooser(spec v1alpha1.MemberSelector) (Chooser, error) {
	selector, err := placement.NewSelector(spec)
	return Chooser{all: !IsSet(spec), selector: selector, work: placement.SelectorWork(spec, 1)}, err
}

// Chooses reports whether a member is among the chosen.
func (c Chooser) Chooses(meter *budget.Meter, member Member) (bool, error) {
	if err := meter.Charge(c.work); err != nil {
		return false, err
	}
	return c.all || c.selector.Matches(member.Name, member.Labels), nil
}

// Omissions are the overrides of type Omit of a revision.
type Omissions []omission

type omission struct {
	members Chooser
	target  v1alpha1.Target
}

// CompileOmissions picks those of type Omit from some overrides.
func CompileOmissions(overrides []v1alpha1.Override) (Omissions, error) {
	var omissions Omissions
	for _, spec := range overrides {
		if spec.Type != v1alpha1.PatchOmit {
			continue
		}
		members, err := NewChooser(spec.MemberSelector)
		if err != nil {
			return nil, fmt.Errorf("override %s: %w", spec.Name, err)
		}
		omissions = append(omissions, omission{members: members, target: spec.Target})
	}
	return omissions, nil
}

// For returns the targets of the omissions that choose a member.
func (all Omissions) For(meter *budget.Meter, member Member) (Omitted, error) {
	var omitted Omitted
	for _, o := range all {
		chosen, err := o.members.Chooses(meter, member)
		if err != nil {
			return nil, err
		}
		if chosen {
			omitted = append(omitted, o.target)
		}
	}
	return omitted, nil
}

// Omitted are the targets that overrides leave out of one member.
type Omitted []v1alpha1.Target

// Has reports whether an object is left out.
func (o Omitted) Has(id manifest.ID) bool { return slices.ContainsFunc(o, id.Matches) }

// Work estimates what asking about some objects takes, in the bytes of a meter.
func (o Omitted) Work(objects int) int { return matchWork * objects * len(o) }

// LeavesOut reports whether some content may keep an object or a chart from some of its members.
func LeavesOut(content *v1alpha1.Content) bool {
	omits := func(o v1alpha1.Override) bool { return o.Type == v1alpha1.PatchOmit }
	selects := func(c v1alpha1.Chart) bool { return IsSet(c.MemberSelector) }
	return slices.ContainsFunc(content.Overrides, omits) || slices.ContainsFunc(content.Charts, selects) ||
		slices.ContainsFunc(foldersOf(content), namedFolder.isForSome)
}

// Selection is what one member goes without.
type Selection struct {
	Omitted Omitted
	// Charts and Folders are those that do not choose the member.
	Charts, Folders []string
}

// IsEmpty reports whether the member goes without nothing.
func (s Selection) IsEmpty() bool { return len(s.Omitted)+len(s.Charts)+len(s.Folders) == 0 }

// Key is the same for two selections only if they are equal.
func (s Selection) Key() string {
	key := fmt.Appendf(nil, "%q", s.Charts)
	if len(s.Folders) > 0 {
		key = fmt.Appendf(key, " folders %q", s.Folders)
	}
	for i := range s.Omitted {
		key = append(key, s.Omitted[i].String()...)
	}
	return string(key)
}

// Select returns what a member goes without.
func (t *Template) Select(meter *budget.Meter, member Member) (Selection, error) {
	omitted, err := t.omissions.For(meter, member)
	if err != nil {
		return Selection{}, err
	}
	selection := Selection{Omitted: omitted}
	selection.Folders, err = t.folders.absentFrom(meter, member)
	if err != nil || t.generators == nil {
		return selection, err
	}
	for _, g := range t.generators.all {
		chosen, err := g.chooser().Chooses(meter, member)
		if err != nil {
			return Selection{}, err
		}
		if !chosen {
			selection.Charts = append(selection.Charts, g.name())
		}
	}
	return selection, nil
}

// LeftOut returns the objects of the generic template that a member with some selection does not get.
func (t *Template) LeftOut(meter *budget.Meter, selection Selection) (sets.Set[manifest.ID], error) {
	if selection.IsEmpty() {
		return nil, nil
	}
	generic := t.Generic()
	if err := meter.Charge(selection.Omitted.Work(len(generic.objects)) + len(generic.objects)); err != nil {
		return nil, err
	}
	leftOut := sets.New[manifest.ID]()
	absent := sets.New(selection.Charts...)
	for _, object := range generic.objects[:generic.regular] {
		ofAbsentChart := object.Origin != nil && absent.Has(object.Origin.Chart) &&
			absent.HasAll(generic.alsoFrom[object.ID]...)
		if ofAbsentChart || t.folders.leavesOut(object.ID, selection.Folders) || selection.Omitted.Has(object.ID) {
			leftOut.Insert(object.ID)
		}
	}
	for workload, autoscaler := range generic.autoscalers {
		if leftOut.Has(generic.objects[workload].ID) {
			leftOut.Insert(generic.objects[autoscaler].ID)
		}
	}
	return leftOut, nil
}

// omit changes a member's scalings so that they leave out the omitted objects. An autoscaler goes with its workload,
// and a workload whose autoscaler is left out keeps the replicas of its manifest.
func (t *Template) omit(scalings map[int]scaling, omitted Omitted) {
	for i, object := range t.objects {
		if omitted.Has(object.ID) {
			scalings[i] = scaling{omit: true}
		}
	}
	for workload, autoscaler := range t.autoscalers {
		s := scalings[workload]
		switch {
		case s.omit:
			scalings[autoscaler] = scaling{omit: true}
		case scalings[autoscaler].omit:
			s.autoscaled = false
			scalings[workload] = s
		}
	}
}

// DeclaresChart reports whether the revision has a chart of this name, for whichever members. t may be nil.
func (t *Template) DeclaresChart(name string) bool {
	if t == nil || t.generators == nil {
		return false
	}
	return slices.ContainsFunc(t.generators.all, func(g generator) bool { return g.name() == name })
}
