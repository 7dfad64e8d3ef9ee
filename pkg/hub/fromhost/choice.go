package fromhost

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file works out which host objects a member needs. That depends on its name, labels and annotations alone.

// ownReferences are the entries of a revision's fromHost and valuesFrom that only some members may need.
type ownReferences struct {
	objects []objectReference
	values  []valueReference
}

type objectReference struct {
	source  source
	members template.Chooser
	// as is the name in members, or "" if that is the name in the host.
	as string
}

// id returns the identity in members of the reference's object of some name. That name is "" for a selector.
func (r *objectReference) id(name string) manifest.ID {
	if r.as != "" {
		name = r.as
	}
	id := manifest.ID{Group: r.source.kind.Group, Kind: r.source.kind.Kind, Name: name}
	if !manifest.ClusterScoped(id.GroupKind()) {
		id.Namespace = r.source.namespace
	}
	return id
}

type valueReference struct {
	source  source
	members template.Chooser
	chart   *v1alpha1.Chart
	// entry is an index into the chart's valuesFrom.
	entry int
}

func compileReferences(owner manifest.Owner, content *v1alpha1.Content) (*ownReferences, error) {
	omissions, err := omissionsOf(content)
	if err != nil {
		return nil, err
	}
	own := &ownReferences{}
	for _, reference := range content.FromHost {
		if !template.ReferenceVaries(reference, omissions) {
			continue
		}
		s, err := sourceOf(owner, content, reference)
		if err != nil {
			return nil, err
		}
		members, err := template.NewChooser(v1alpha1.MemberSelector{ClusterSelector: reference.ClusterSelector})
		if err != nil {
			return nil, s.problem(err)
		}
		own.objects = append(own.objects, objectReference{source: s, members: members, as: reference.As})
	}
	for i := range content.Charts {
		spec := &content.Charts[i]
		for entry, value := range spec.ValuesFrom {
			if !template.ValueVaries(spec, entry) {
				continue
			}
			s := sourceOfValue(owner, content, spec, entry)
			members, err := template.NewChooser(value.MemberSelector)
			if err != nil {
				return nil, s.problem(err)
			}
			own.values = append(own.values, valueReference{source: s, members: members, chart: spec, entry: entry})
		}
	}
	return own, nil
}

// choice is what one member needs, and what it goes without.
type choice struct {
	// of is the state of the member that the choice holds for.
	of        *placement.Profile
	selection template.Selection
	objects   []pick
	values    []*valueReference
	// problem is why the member's names cannot be worked out, if they cannot.
	problem error
}

// pick is a reference as it is for one member.
type pick struct {
	*objectReference
	// name is that of the object in the host, or "" for a selector.
	name string
}

// choose returns a member's choice. An error is that of the meter.
func (r *ownReferences) choose(meter *budget.Meter, shared *template.Template, m *placement.Profile) (*choice, error) {
	member := template.Member{Name: m.Name, Labels: m.Labels, Annotations: m.Annotations}
	selection, err := shared.Select(meter, member)
	if err != nil {
		return nil, err
	}
	c := &choice{of: m, selection: selection}
	for i := range r.objects {
		if err := c.addObject(meter, &r.objects[i], member); err != nil {
			return nil, err
		}
	}
	// The last entry for a path wins, and the member does not need the Secrets of the others.
	taken := sets.New[[2]string]()
	for i := len(r.values) - 1; i >= 0; i-- {
		value := &r.values[i]
		chosen, err := value.members.Chooses(meter, member)
		if err != nil {
			return nil, err
		}
		path := [2]string{value.chart.Name, value.chart.ValuesFrom[value.entry].Path}
		if chosen && !taken.Has(path) && !slices.Contains(selection.Charts, value.chart.Name) {
			c.values = append(c.values, value)
			taken.Insert(path)
		}
	}
	slices.Reverse(c.values)
	return c, nil
}

// addObject adds an entry of fromHost to the choice, if the member needs it. An error is that of the meter.
func (c *choice) addObject(meter *budget.Meter, reference *objectReference, member template.Member) error {
	chosen, err := reference.members.Chooses(meter, member)
	if err != nil {
		return err
	}
	if err := meter.Charge(c.selection.Omitted.Work(2)); err != nil {
		return err
	}
	// This is asked ahead of the name, which may need a label that a member without the object does not have.
	if !chosen || c.selection.Omitted.Has(reference.id(reference.source.name)) {
		return nil
	}
	name := reference.source.name
	if reference.source.pattern != "" {
		name, err = template.NameFor(meter, reference.source.pattern, member)
		if err != nil {
			c.problem = plan.RenderFailed(fmt.Errorf("%s: %w", reference.source, err))
			return meter.Err()
		}
	}
	if !c.selection.Omitted.Has(reference.id(name)) {
		c.objects = append(c.objects, pick{reference, name})
	}
	return nil
}
