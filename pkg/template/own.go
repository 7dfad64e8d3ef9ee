package template

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A revision is compiled once, with what all members take from the host. What only some members take is laid over
// that, in a template of their own. It has its own digest, so a change to it concerns no other member.

var (
	errTakenTwice = errors.New("it comes from the host, and the member gets another object of that name too")
	errOwnScaled  = errors.New("the Bundle has an autoscaler for it, so its entry of fromHost may not differ by member")
)

// Own is what sets some members' template apart from that of their revision.
type Own struct {
	Selection Selection
	// LeftOut is what Template.LeftOut returns for the selection.
	LeftOut sets.Set[manifest.ID]
	// Objects are those of the host that only some members get.
	Objects []*HostObject
	// Texts are those of valuesFrom that only some members get, in the order of the spec.
	Texts []Text
}

// Text is the value of one entry of a chart's valuesFrom.
type Text struct {
	Chart string
	// Entry is an index into valuesFrom.
	Entry int
	Value string
}

// ReferenceVaries reports whether members may differ in what they get of a reference to the host, or get it under
// another name.
func ReferenceVaries(reference v1alpha1.HostReference, omissions Omissions) bool {
	if reference.As != "" || reference.ClusterSelector != nil || HasVariable(reference.Name) {
		return true
	}
	kind := kindOf(reference)
	if kind == autoscalerKind || slices.Contains(scalableKinds, kind) {
		// Only the shared template ties an autoscaler to its workload, and Render omits objects from that too.
		return false
	}
	mayEqual := func(a, b string) bool { return a == "" || b == "" || a == b }
	return slices.ContainsFunc(omissions, func(o omission) bool {
		sameGroup := o.target.Group == nil || *o.target.Group == kind.Group
		sameKind := sameGroup && mayEqual(o.target.Kind, kind.Kind)
		return sameKind && mayEqual(o.target.Namespace, reference.Namespace) && mayEqual(o.target.Name, reference.Name)
	})
}

// IsVaryingAutoscaler reports whether a reference is to an autoscaler, and varies. No workload can be tied to it.
func IsVaryingAutoscaler(reference v1alpha1.HostReference) bool {
	return kindOf(reference) == autoscalerKind && ReferenceVaries(reference, nil)
}

func kindOf(reference v1alpha1.HostReference) schema.GroupKind {
	return schema.GroupKind{Group: groupOf(reference.APIVersion), Kind: reference.Kind}
}

// ValueVaries reports whether an entry of a chart's valuesFrom may hold for some members and not for others.
func ValueVaries(spec *v1alpha1.Chart, entry int) bool {
	value := spec.ValuesFrom[entry]
	samePath := func(later v1alpha1.ValueSource) bool { return later.Path == value.Path }
	mayBeReplaced := slices.ContainsFunc(spec.ValuesFrom[entry+1:], samePath)
	return IsSet(spec.MemberSelector) || IsSet(value.MemberSelector) || mayBeReplaced
}

// HostObject is one object of the host, compiled for a revision. All members that get it share it.
type HostObject struct {
	// alone is a template with nothing but the object. Its digest is that of the object.
	alone *Template
}

// ID returns the identity that the object has in members.
func (h *HostObject) ID() manifest.ID { return h.alone.objects[0].ID }

// Size estimates how many bytes of memory the object takes.
func (h *HostObject) Size() int { return objectBytes + h.alone.objectsSize() }

// CompileHostObject prepares an object for the members that are to have it. It consumes m.Content.
func (t *Template) CompileHostObject(meter *budget.Meter, m manifest.Manifest) (*HostObject, error) {
	if err := meter.Charge(matchWork * (len(t.ignoreRules) + len(t.overrides))); err != nil {
		return nil, err
	}
	raw, err := json.Marshal(m.Content)
	if err != nil {
		return nil, &Error{ID: m.ID, Err: err}
	}
	sum := sha256.Sum256(raw)
	alone := &Template{
		digest: Digest(sum[:]), marks: t.marks, overrides: t.overrides, images: t.images,
		objects: make([]*manifest.Object, 1), variants: &variants{},
	}
	alone.ignores, err = compileIgnores(t.ignoreRules, []manifest.Manifest{m})
	if err == nil && len(alone.ignores[0]) > maxIgnored {
		err = fmt.Errorf("at most %d paths of spec.drift.ignore may apply to it", maxIgnored)
	}
	if err == nil {
		err = alone.add(0, m, false, &expressionSet{meter: meter})
	}
	if err != nil {
		return nil, &Error{ID: m.ID, Err: err}
	}
	return &HostObject{alone: alone}, nil
}

// DigestWith returns the digest of the template that For would return.
func (t *Template) DigestWith(own *Own) Digest {
	hash := sha256.New()
	hash.Write(t.digest[:])
	fmt.Fprintf(hash, "%q %d ", own.Selection.Key(), len(own.Objects))
	for _, object := range own.Objects {
		hash.Write(object.alone.digest[:])
	}
	for _, text := range own.Texts {
		fmt.Fprintf(hash, "%q %d %q ", text.Chart, text.Entry, text.Value)
	}
	return Digest(hash.Sum(nil))
}

// For returns the template of some members. It shares all but what is their own with t.
func (t *Template) For(meter *budget.Meter, own *Own) (*Template, error) {
	base := t
	if t.folders != nil {
		var err error
		base, err = t.folders.without(meter, own.Selection.Folders)
		if err != nil {
			return nil, err
		}
	}
	layered, err := base.layer(meter, own)
	if err != nil {
		return nil, err
	}
	if base != t {
		layered.revision = t
	}
	layered.digest = t.DigestWith(own)
	return layered, nil
}

func (t *Template) layer(meter *budget.Meter, own *Own) (*Template, error) {
	if len(t.objects)+len(own.Objects) > manifest.MaxObjects {
		return nil, errTooManyWithHost
	}
	if err := t.checkDistinct(meter, own.Objects); err != nil {
		return nil, err
	}
	layered := *t
	layered.shared = t
	layered.own = own
	for _, object := range own.Objects {
		autoscaler, scaled := t.scaledBy[object.ID()]
		if scaled && !own.Selection.Omitted.Has(t.objects[autoscaler].ID) {
			// Its replicas would be set back whenever the autoscaler changed them.
			return nil, &Error{ID: object.ID(), Err: errOwnScaled}
		}
		layered.matches += object.alone.matches
		layered.expiring += object.alone.expiring
		layered.delivered += object.alone.delivered
		layered.needsRecord = layered.needsRecord || object.alone.needsRecord
	}
	return &layered, nil
}

// checkDistinct fails if one of some host objects has the identity of another, or of an object of the template.
func (t *Template) checkDistinct(meter *budget.Meter, objects []*HostObject) error {
	if len(objects) == 0 {
		return nil
	}
	const lookupWork = 16
	if err := meter.Charge(lookupWork * (len(objects) + t.regular)); err != nil {
		return err
	}
	taken := make(sets.Set[manifest.ID], len(objects))
	for _, object := range objects {
		if taken.Has(object.ID()) {
			return &Error{ID: object.ID(), Err: errTakenTwice}
		}
		taken.Insert(object.ID())
	}
	for _, object := range t.objects[:t.regular] {
		if taken.Has(object.ID) {
			return &Error{ID: object.ID, Err: errTakenTwice}
		}
	}
	return nil
}

// Shared returns the template that For was called on, or else this one. t may be nil.
func (t *Template) Shared() *Template {
	if t != nil && t.shared != nil {
		return cmp.Or(t.revision, t.shared)
	}
	return t
}

// hostObjects returns the members' own. o may be nil.
func (o *Own) hostObjects() []*HostObject {
	if o == nil {
		return nil
	}
	return o.Objects
}

// unrendered returns all objects as they are if nothing touches them, in the order in which Render returns them.
func (t *Template) unrendered() []*manifest.Object {
	var own []*manifest.Object
	for _, object := range t.own.hostObjects() {
		own = append(own, object.alone.objects[0])
	}
	if len(own) == 0 {
		return t.objects
	}
	return slices.Concat(t.objects[:t.regular], own, t.objects[t.regular:])
}
