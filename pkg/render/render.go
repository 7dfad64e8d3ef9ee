package render

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"
	"weak"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// One patch applies to many objects, so a Bundle within its own limits could
// still fill the server's memory or keep a worker busy for minutes.
const (
	// maxGrowth bounds what variables and overrides may add to one member's objects.
	maxGrowth = 8 << 20
	// maxWork bounds the bytes of objects and patches that one member's overrides go through.
	maxWork = 64 << 20
)

var (
	errTooLarge    = fmt.Errorf("variables and overrides add more than %d MiB to the Bundle", maxGrowth>>20)
	errTooMuchWork = fmt.Errorf("overrides go through more than %d MiB of objects and patches; narrow their targets", maxWork>>20)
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
// An error is an *Error.
func (t *Template) Render(member Member, shares []Share, scale map[schema.GroupKind]manifest.Pointer) ([]*manifest.Object, error) {
	if len(t.recipes) == 0 && len(shares) == 0 && (len(t.autoscalers) == 0 || len(scale) == 0) {
		return t.objects, nil
	}
	r := rendering{Template: t, variables: variables{member: member}, chosen: make([]bool, len(t.overrides))}
	for n, o := range t.overrides {
		r.chosen[n] = o.members.Matches(member.Name, member.Labels)
	}
	scalings := t.scalings(shares, scale)
	objects, growth := make([]*manifest.Object, 0, len(t.objects)), 0
	for i, base := range t.objects {
		s, scaled := scalings[i]
		if s.omit {
			continue
		}
		object, err := r.object(i, s, scaled)
		if err == nil {
			if growth += len(object.Body) - len(base.Body); growth > maxGrowth {
				err = errTooLarge
			}
		}
		if err != nil {
			return nil, &Error{ID: base.ID, Err: err}
		}
		objects = append(objects, object)
	}
	if slices.Equal(objects, t.objects) {
		return t.objects, nil
	}
	return objects, nil
}

// rendering is one call of Render.
type rendering struct {
	*Template
	variables variables
	// chosen says for each override whether it is for this member.
	chosen []bool
	// work includes what was found in the cache, so that the outcome does not depend on it.
	work int
}

// object returns the member's variant of an object, and makes it only if no other member has it.
func (r *rendering) object(i int, s scaling, scaled bool) (*manifest.Object, error) {
	var steps recipe
	if all := r.recipes[i]; all != nil {
		steps = *all
		steps.overrides = slices.DeleteFunc(slices.Clone(all.overrides), func(n int) bool { return !r.chosen[n] })
	}
	if !steps.substitute && len(steps.overrides) == 0 && !scaled {
		return r.objects[i], nil
	}
	if !scaled {
		s = r.scalingOf(i, r.objects[i].ID, nil, nil)
	}
	secret := r.objects[i].ID.GroupKind() == manifest.Secret
	inputs, err := r.variables.appendValues(fmt.Appendf(nil, "%d %v %s", i, steps.overrides, s), steps.expressions, secret)
	if err != nil {
		return nil, err
	}
	for _, n := range steps.overrides {
		if r.work += r.overrides[n].work(len(r.objects[i].Body)); r.work > maxWork {
			return nil, errTooMuchWork
		}
		if inputs, err = r.variables.appendValues(inputs, r.overrides[n].expressions, secret); err != nil {
			return nil, fmt.Errorf("override %s: %w", r.overrides[n].name, err)
		}
	}
	key := sha256.Sum256(inputs)
	if object := r.variants.get(key); object != nil {
		return object, nil
	}
	object, err := r.build(i, steps, s)
	if err != nil {
		return nil, err
	}
	return r.variants.put(key, object), nil
}

func (r *rendering) build(i int, steps recipe, s scaling) (*manifest.Object, error) {
	content, err := r.source(i)
	if err != nil {
		return nil, err
	}
	m := manifest.Manifest{ID: r.objects[i].ID, Version: r.objects[i].Version, Content: content}
	if steps.substitute {
		if err := r.variables.substitute(m.Content); err != nil {
			return nil, err
		}
	}
	for _, n := range steps.overrides {
		if m, err = r.overrides[n].apply(m, &r.variables); err != nil {
			return nil, fmt.Errorf("override %s: %w", r.overrides[n].name, err)
		}
	}
	if err := s.apply(m.Content); err != nil {
		return nil, err
	}
	return manifest.Seal(m, r.marks, r.ignored(m.ID, s))
}

// variants remembers rendered objects by the digest of their inputs, for as
// long as somebody else holds them. So it needs no size limit, however often
// labels and shares change.
type variants struct {
	mu      sync.Mutex
	objects map[[sha256.Size]byte]weak.Pointer[manifest.Object]
	sweepAt int
}

func (v *variants) get(key [sha256.Size]byte) *manifest.Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.objects[key].Value()
}

// put returns the object to use, which is another if somebody was faster.
func (v *variants) put(key [sha256.Size]byte, object *manifest.Object) *manifest.Object {
	v.mu.Lock()
	defer v.mu.Unlock()
	if first := v.objects[key].Value(); first != nil {
		return first
	}
	if v.objects == nil {
		v.objects = map[[sha256.Size]byte]weak.Pointer[manifest.Object]{}
	}
	if len(v.objects) >= v.sweepAt {
		maps.DeleteFunc(v.objects, func(_ [sha256.Size]byte, p weak.Pointer[manifest.Object]) bool { return p.Value() == nil })
		v.sweepAt = 2*len(v.objects) + 8
	}
	v.objects[key] = weak.Make(object)
	return object
}
