package fromhost

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
)

// This file puts one member's variant together from what the host has for it.

// assemble gives own what a member takes from the host, and returns the variant that has it.
func (b *build) assemble(c *choice, own *template.Own) (*plan.Variant, error) {
	if c.problem != nil {
		return nil, c.problem
	}
	objectDigests, err := b.addObjects(c, own)
	if err != nil {
		return nil, err
	}
	valueDigests, err := b.addTexts(c, own)
	if err != nil {
		return nil, err
	}
	variant := &plan.Variant{LeftOut: own.LeftOut, Wanted: b.wantedWith(own)}
	if b.Key != nil {
		variant.Host = slices.Concat(b.SharedDigests, objectDigests, valueDigests)
	}
	b.size += itemBytes * (len(variant.Host) + len(own.Objects))
	variant.Template, err = b.templateWith(own)
	return variant, err
}

// templateWith returns the template that has what is some members' own.
func (b *build) templateWith(own *template.Own) (*template.Template, error) {
	digest := b.shared.Template.DigestWith(own)
	if known := b.templates[digest]; known != nil {
		return known, nil
	}
	layered := b.earlier.templates[digest]
	if layered == nil {
		var err error
		layered, err = b.shared.Template.For(b.meter, own)
		if err != nil {
			return nil, plan.RenderFailed(err)
		}
	}
	b.templates[digest] = layered
	if narrowed := layered.Narrowed(); narrowed != nil && !b.narrowed.Has(narrowed) {
		b.narrowed.Insert(narrowed)
		b.size += narrowed.Size()
	}
	b.size += variantBytes
	for _, text := range own.Texts {
		b.size += itemBytes + len(text.Value)
	}
	return layered, nil
}

// addObjects gives own the member's objects of fromHost, and returns what gates are to know of them.
func (b *build) addObjects(c *choice, own *template.Own) ([]plan.HostReference, error) {
	var references []plan.HostReference
	added := sets.New[manifest.ID]()
	for _, p := range c.objects {
		found, err := b.find(p.source, p.name)
		if err != nil {
			return nil, err
		}
		if err := b.meter.Charge(itemBytes*len(found) + c.selection.Omitted.Work(len(found))); err != nil {
			return nil, err
		}
		reference := referenceFor(&references, p)
		for _, object := range found {
			// Two references may well find one object. Two objects with one name are a fault, which For reports.
			keepsName := p.as == "" || p.as == object.ID.Name
			foundAlready := keepsName && (added.Has(object.ID) || b.common.Has(object.ID))
			if foundAlready || c.selection.Omitted.Has(p.id(object.ID.Name)) {
				continue
			}
			if keepsName {
				added.Insert(object.ID)
			}
			prepared, err := b.prepare(objectKey{object, p.id(object.ID.Name).Name})
			if err != nil {
				return nil, plan.RenderFailed(err)
			}
			own.Objects = append(own.Objects, prepared.compiled)
			value := plan.HostValue{Object: prepared.compiled.ID(), Digest: prepared.digest}
			reference.Values = append(reference.Values, value)
		}
	}
	return references, nil
}

// referenceFor returns the entry of a list for a named object, or for all that selectors find of a kind in a namespace.
// It adds the entry if need be.
func referenceFor(references *[]plan.HostReference, p pick) *plan.HostReference {
	// The key has the name in the host too, so that a gate remembers both objects when a revision swaps one for
	// another. An automatic rollback needs the earlier one.
	id := p.id(p.name)
	key := plan.OwnKey(keyOf(id.String() + " " + p.name))
	if id.Name == "" {
		// This is the key of a shared selector but for the mark, so that a gate knows the one by the other.
		key = plan.OwnKey(keyOf(p.source.place().String()))
	}
	i := slices.IndexFunc(*references, func(r plan.HostReference) bool { return r.Key == key })
	if i >= 0 {
		return &(*references)[i]
	}
	reference := plan.HostReference{Key: key}
	if id.Name == "" {
		reference.Selects = id
	}
	*references = append(*references, reference)
	return &(*references)[len(*references)-1]
}

// addTexts gives own the member's texts of valuesFrom, and returns what gates are to know of them.
func (b *build) addTexts(c *choice, own *template.Own) ([]plan.HostReference, error) {
	var references []plan.HostReference
	for _, value := range c.values {
		found, err := b.find(value.source, value.source.name)
		if err != nil {
			return nil, err
		}
		if err := b.meter.Charge(len(found[0].Raw)); err != nil {
			return nil, err
		}
		text, err := textOf(found[0], value.chart.ValuesFrom[value.entry].Key)
		if err != nil {
			return nil, err
		}
		own.Texts = append(own.Texts, template.Text{Chart: value.chart.Name, Entry: value.entry, Value: text})
		if b.Key != nil {
			reference := valueDigest(b.Key, value.source, value.chart, value.entry, text)
			reference.Key = plan.OwnKey(reference.Key)
			references = append(references, reference)
		}
	}
	return references, nil
}

// find returns the object of a source that has a name or, with no name, all of its objects.
func (b *build) find(s source, name string) (Objects, error) {
	listed := b.Listings[s]
	s.name = name
	switch {
	case listed.err != nil:
		return nil, s.problem(listed.err)
	case name != "" && listed.objects[name] == nil:
		return nil, s.problem(errMissing)
	case name != "":
		return Objects{listed.objects[name]}, nil
	}
	var found Objects
	for _, name := range slices.Sorted(maps.Keys(listed.objects)) {
		found = append(found, listed.objects[name])
	}
	return found, nil
}

// prepare compiles a host object, once for all members that get it.
func (b *build) prepare(key objectKey) (prepared *ownObject, err error) {
	if known := b.objects[key]; known != nil {
		return known, nil
	}
	prepared = b.earlier.objects[key]
	if prepared == nil {
		prepared, err = b.compile(key)
		if err != nil {
			return nil, err
		}
	}
	b.objects[key] = prepared
	b.size += prepared.compiled.Size()
	return prepared, nil
}

func (b *build) compile(key objectKey) (*ownObject, error) {
	object := key.object
	weight := manifest.Weigh(object.Raw)
	if weight > manifest.MaxWeight {
		return nil, fmt.Errorf("spec.fromHost: %w", template.ErrTooHeavy)
	}
	if err := b.meter.Charge(weight); err != nil {
		return nil, err
	}
	content, err := object.Content()
	if err != nil {
		return nil, err
	}
	id := object.ID
	id.Name = key.name
	manifest.Map(content, "metadata")["name"] = id.Name
	m := manifest.Manifest{ID: id, Version: object.Version, Content: content}
	compiled, err := b.shared.Template.CompileHostObject(b.meter, m)
	if err != nil || b.Key == nil {
		return &ownObject{compiled: compiled}, err
	}
	digest, err := digestOf(b.meter, b.Key, object)
	if id != object.ID {
		// What a gate has let in under one name is not let in under another.
		digest = sign(b.Key, id.String(), []byte(digest))
	}
	return &ownObject{compiled: compiled, digest: digest}, err
}

// wantedWith returns what the spec asks for in the members that have own, or nil if that is not needed.
func (b *build) wantedWith(own *template.Own) *assignment.Wanted {
	if b.shared.Wanted == nil {
		return nil
	}
	ids := make([]manifest.ID, len(own.Objects))
	for i, object := range own.Objects {
		ids[i] = object.ID()
	}
	key := fmt.Sprintf("%q %q", own.Selection.Key(), ids)
	if known := b.wanted[key]; known != nil {
		return known
	}
	wanted := b.earlier.wanted[key]
	if wanted == nil {
		without := sets.New[manifest.ID]()
		for i := range b.references.objects {
			reference := &b.references.objects[i]
			without.Insert(reference.id(reference.source.name))
		}
		goesWithout := func(id manifest.ID) bool {
			// The spec gives a namespace even to an object whose kind has none.
			unscoped := id
			unscoped.Namespace = ""
			isReference := id.Name != "" && (without.Has(id) || without.Has(unscoped))
			return isReference || own.LeftOut.Has(id) || own.LeftOut.Has(unscoped)
		}
		wanted = b.shared.Wanted.In(goesWithout, ids)
	}
	b.wanted[key] = wanted
	size := itemBytes*len(wanted.IDs) + len(key)
	b.size += size
	_ = b.meter.Charge(size) // Build asks the meter after each member.
	return wanted
}
