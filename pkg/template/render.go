package template

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Member is what variables and overrides can see of a member.
type Member struct {
	Name        string
	Labels      map[string]string
	Annotations map[string]string
}

// Share is a member's part of a divided workload.
type Share = v1alpha1.ReplicaShare

// Render returns the objects for one member. scale gives the path to the
// replicas for the kinds that Targets returned. Members with equal inputs get
// the same objects, and the caller must change neither them nor the slice.
// An error is an *Error, or that of the meter.
func (t *Template) Render(
	meter *budget.Meter, member Member, shares []Share, scale map[schema.GroupKind]manifest.Pointer,
) ([]*manifest.Object, error) {
	if t.generators != nil {
		// Going on without the objects of the charts would have them pruned from the member.
		return nil, errors.New("its charts have not been rendered")
	}
	omitted, err := t.omissions.For(meter, member)
	if err != nil {
		return nil, err
	}
	mayScale := len(shares) > 0 || (len(t.autoscalers) > 0 && len(scale) > 0)
	if len(t.recipes)+len(omitted)+len(t.own.hostObjects()) == 0 && !mayScale {
		return t.objects, nil
	}
	r, err := t.newRendering(meter, member)
	if err != nil {
		return nil, err
	}
	if err := meter.Charge(omitted.Work(len(t.objects))); err != nil {
		return nil, err
	}
	scalings := t.scalings(shares, scale)
	t.omit(scalings, omitted)
	objects := make([]*manifest.Object, 0, len(t.objects))
	for i, base := range t.objects {
		s, scaled := scalings[i]
		if s.omit {
			continue
		}
		object, err := r.object(i, s, scaled)
		if err != nil {
			return nil, &Error{ID: base.ID, Err: cmp.Or(meter.Err(), err)}
		}
		objects = append(objects, object)
	}
	if slices.Equal(objects, t.objects) {
		objects = t.objects
	}
	return r.addOwn(objects, t.own.hostObjects())
}

// addOwn returns some rendered objects with the member's own from the host, which go before the hooks.
// It ends the rendering.
func (r *rendering) addOwn(objects []*manifest.Object, own []*HostObject) ([]*manifest.Object, error) {
	if len(own) == 0 {
		return objects, nil
	}
	rendered := make([]*manifest.Object, len(own))
	for i, host := range own {
		// It has the same overrides, so what the rendering has found out about the member still holds.
		r.Template = host.alone
		object, err := r.object(0, scaling{}, false)
		if err != nil {
			return nil, &Error{ID: host.ID(), Err: cmp.Or(r.work.meter.Err(), err)}
		}
		rendered[i] = object
	}
	firstHook := slices.IndexFunc(objects, func(o *manifest.Object) bool { return o.Hook() != nil })
	if firstHook < 0 {
		firstHook = len(objects)
	}
	return slices.Concat(objects[:firstHook], rendered, objects[firstHook:]), nil
}

// VariantBytes returns how much memory the objects that Render returned take, beyond those of the template.
func (t *Template) VariantBytes(objects []*manifest.Object) (bytes int) {
	bases := t.unrendered()
	if len(objects) == 0 || &objects[0] == &bases[0] {
		return 0
	}
	for _, object := range objects {
		for bases[0].ID != object.ID {
			bases = bases[1:]
		}
		if object != bases[0] {
			bytes += sizeOf(object)
		}
	}
	return bytes
}

// rendering is one call of Render.
type rendering struct {
	*Template
	work      work
	variables variables
	// chosen says for each override whether it is for this member.
	chosen []bool
	// growth is how many bytes have been added to the objects so far.
	growth int
}

func (t *Template) newRendering(meter *budget.Meter, member Member) (*rendering, error) {
	r := &rendering{Template: t, work: work{meter: meter}, chosen: make([]bool, len(t.overrides))}
	r.variables = variables{member: member, work: &r.work}
	for n := range t.overrides {
		if err := meter.Charge(t.overrides[n].selectorWork); err != nil {
			return nil, err
		}
		r.chosen[n] = t.overrides[n].members.Matches(member.Name, member.Labels)
	}
	return r, meter.Charge(matchWork * t.matches)
}

// object returns the member's variant of an object.
func (r *rendering) object(i int, s scaling, scaled bool) (*manifest.Object, error) {
	var steps recipe
	if all := r.recipes[i]; all != nil {
		steps = *all
		steps.overrides = slices.DeleteFunc(slices.Clone(all.overrides), func(n int) bool { return !r.chosen[n] })
	}
	base := r.objects[i]
	if !steps.substitute && len(steps.overrides) == 0 && !scaled {
		return base, nil
	}
	if !scaled {
		s = r.scalingOf(i, base.ID, nil, nil)
	}
	// The digest of everything that goes into the object is its key in the cache of variants.
	secret := base.ID.GroupKind() == manifest.Secret
	inputs := sha256.New()
	inputs.Write(fmt.Appendf(nil, "%d %v %s", i, steps.overrides, s))
	if err := r.variables.writeValues(inputs, steps.expressions, secret); err != nil {
		return nil, err
	}
	for _, n := range steps.overrides {
		if err := r.variables.writeValues(inputs, r.overrides[n].expressions, secret); err != nil {
			return nil, fmt.Errorf("override %s: %w", r.overrides[n].name, err)
		}
	}
	object, err := r.variant([sha256.Size]byte(inputs.Sum(nil)), i, steps, s)
	if err != nil {
		return nil, err
	}
	r.growth += len(object.Body) - len(base.Body)
	if r.growth > maxGrowth {
		return nil, errTooLarge
	}
	return object, nil
}

// variant returns the object for a key. It builds one only if no other member has it, and the build is not known
// to fail.
func (r *rendering) variant(key [sha256.Size]byte, i int, steps recipe, s scaling) (*manifest.Object, error) {
	known := r.variants.get(key)
	if known.err == nil && known.object.Value() == nil {
		if err := r.work.meter.Charge(manifest.Weigh(r.objects[i].Body)); err != nil {
			return nil, err
		}
		// Another member may have built the object while Charge was waiting.
		known = r.variants.get(key)
	}
	object := known.object.Value()
	exceedsWork := r.work.done+known.work > maxWork
	if object != nil || known.err != nil || exceedsWork {
		return object, cmp.Or(known.err, r.work.count(known.work))
	}
	before := r.work.done
	r.variables.written = 0
	object, err := r.build(i, steps, s)
	// Only the object's own failure is remembered. Running out of work or time may be due to the objects before it.
	ownFault := err
	sharesBlame := errors.Is(err, errTooMuchWork) && before > 0
	if r.work.meter.Err() != nil || sharesBlame {
		ownFault = nil
	} else if err != nil && !budget.IsLimit(err) {
		// The patch libraries can quote a whole object.
		err = errors.New(message.Shorten(err.Error()))
		ownFault = err
	}
	return r.variants.put(key, object, r.work.done-before, ownFault), err
}

func (r *rendering) build(i int, steps recipe, s scaling) (*manifest.Object, error) {
	content, err := r.source(i)
	if err != nil {
		return nil, err
	}
	base := r.objects[i]
	m := manifest.Manifest{ID: base.ID, Version: base.Version, Content: content, Origin: base.Origin}
	if steps.substitute {
		if err := r.variables.substitute(m.Content); err != nil {
			return nil, err
		}
	}
	for _, n := range steps.overrides {
		m, err = r.overrides[n].apply(m, &r.variables, len(base.Body)+maxGrowth)
		if err != nil {
			return nil, fmt.Errorf("override %s: %w", r.overrides[n].name, err)
		}
	}
	// Images come after the overrides, which may add a container.
	if err := r.images.set(r.work.meter, m); err != nil {
		return nil, err
	}
	if err := s.apply(m.Content); err != nil {
		return nil, err
	}
	return manifest.Seal(m, r.marks, r.ignored(i, base.Origin, s))
}
