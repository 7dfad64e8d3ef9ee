package fromhost

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// maxVariantBytes bounds the memory that the variants of one revision take.
	maxVariantBytes = 128 << 20
	// variantBytes is about what a variant or a member's choice takes, and itemBytes each item of their lists.
	variantBytes = 512
	itemBytes    = 96
)

var errTooManyVariants = &plan.Problem{Reason: v1alpha1.ReasonLimitExceeded, Message: fmt.Sprintf(
	"what differs between the Bundle's members takes more than %d MiB of memory; split the Bundle", maxVariantBytes>>20)}

// Shared is what all members have in common of a revision.
type Shared struct {
	Owner    manifest.Owner
	Content  *v1alpha1.Content
	Template *template.Template
	// Objects are those that the template was compiled with.
	Objects Objects
	// Wanted is what the spec asks for, if the revision is the latest and hand-overs are to be decided.
	Wanted *assignment.Wanted
}

// Request is all else that the variants of a revision depend on.
type Request struct {
	Members  []*placement.Member
	Listings Listings
	// Key is nil unless gates need digests. SharedDigests are then those of Shared.Objects.
	Key           []byte
	SharedDigests []plan.HostReference
}

func (r *Request) equal(other *Request) bool {
	sameHost := maps.Equal(r.Listings, other.Listings) && bytes.Equal(r.Key, other.Key)
	return sameHost && slices.Equal(r.Members, other.Members)
}

// Variants makes each member's variant of a revision. It remembers the last, so that a change to one member or to one
// host object costs little, and leaves the other members' variants as they are. It is not safe for concurrent use.
type Variants struct {
	shared     Shared
	references *ownReferences
	last       *build
}

// NewVariants returns those of a revision. It computes nothing yet.
func NewVariants(shared Shared) *Variants { return &Variants{shared: shared, last: &build{}} }

// Size estimates how many bytes of memory the last variants take.
func (v *Variants) Size() int { return v.last.size }

// Delivered returns the identities that members have for their own host objects.
func (v *Variants) Delivered() []manifest.ID {
	var ids []manifest.ID
	for _, object := range v.last.objects {
		ids = append(ids, object.compiled.ID())
	}
	return ids
}

// Build returns the variant of each member. An error is a *plan.Problem, or that of the meter.
func (v *Variants) Build(meter *budget.Meter, request Request) (map[string]*plan.Variant, error) {
	if v.last.byMember != nil && request.equal(&v.last.Request) {
		return v.last.byMember, nil
	}
	if v.references == nil {
		references, err := compileReferences(v.shared.Owner, v.shared.Content)
		if err != nil {
			return nil, err
		}
		v.references = references
	}
	b := &build{
		Request: request, Variants: v, meter: meter, earlier: v.last, common: sets.New(v.shared.delivered()...),
		byMember: map[string]*plan.Variant{}, choices: map[string]*choice{}, objects: map[objectKey]*ownObject{},
		leftOut: map[string]sets.Set[manifest.ID]{}, wanted: map[string]*assignment.Wanted{},
		templates: map[template.Digest]*template.Template{}, narrowed: sets.New[*template.Template](),
	}
	if !bytes.Equal(request.Key, v.last.Key) {
		b.earlier = &build{}
	}
	for _, m := range request.Members {
		variant := b.variantOf(m)
		if err := meter.Err(); err != nil {
			return nil, err
		}
		if b.size > maxVariantBytes {
			return nil, errTooManyVariants
		}
		b.byMember[m.Name] = variant
	}
	b.earlier = nil
	b.meter = nil
	v.last = b
	return b.byMember, nil
}

// delivered returns the identities of the host objects that all members get.
func (s *Shared) delivered() []manifest.ID {
	delivered, _, _ := s.Objects.takeValues(s.Content) // That has succeeded for the template.
	var ids []manifest.ID
	for _, object := range delivered {
		ids = append(ids, object.ID)
	}
	return ids
}

// build is one call of Build. Each of its maps has what this call has used, which it takes from the earlier if it can.
type build struct {
	Request
	*Variants
	meter   *budget.Meter
	earlier *build
	size    int
	// common are the host objects that all members get.
	common sets.Set[manifest.ID]

	byMember map[string]*plan.Variant
	choices  map[string]*choice
	objects  map[objectKey]*ownObject
	// leftOut is by the key of a selection.
	leftOut   map[string]sets.Set[manifest.ID]
	wanted    map[string]*assignment.Wanted
	templates map[template.Digest]*template.Template
	// narrowed has the template of each choice of folders, which its members share.
	narrowed sets.Set[*template.Template]
}

// objectKey is one state of a host object, with the name that it has in members.
type objectKey struct {
	object *member.Object
	name   string
}

type ownObject struct {
	compiled *template.HostObject
	// digest is for gates, if there is a key.
	digest string
}

// variantOf returns a member's variant. It means nothing if the meter has an error afterwards.
func (b *build) variantOf(m *placement.Member) *plan.Variant {
	c, err := b.choiceOf(m)
	if err != nil {
		return nil
	}
	leftOut, err := b.leftOutBy(c.selection)
	if err != nil {
		return nil
	}
	variant, err := b.assemble(c, &template.Own{Selection: c.selection, LeftOut: leftOut})
	if err != nil {
		return &plan.Variant{Err: err, LeftOut: leftOut}
	}
	return variant
}

func (b *build) choiceOf(m *placement.Member) (c *choice, err error) {
	c = b.earlier.choices[m.Name]
	if c == nil || !assignment.LookAlike(c.of, &m.Profile) {
		c, err = b.references.choose(b.meter, b.shared.Template, &m.Profile)
		if err != nil {
			return nil, err
		}
	}
	b.choices[m.Name] = c
	size := variantBytes + itemBytes*(len(c.objects)+len(c.values)+len(c.selection.Omitted))
	b.size += size
	return c, b.meter.Charge(size)
}

func (b *build) leftOutBy(selection template.Selection) (_ sets.Set[manifest.ID], err error) {
	key := selection.Key()
	if leftOut, known := b.leftOut[key]; known {
		return leftOut, nil
	}
	leftOut, known := b.earlier.leftOut[key]
	if !known {
		leftOut, err = b.shared.Template.LeftOut(b.meter, selection)
	}
	b.leftOut[key] = leftOut
	b.size += itemBytes * len(leftOut)
	return leftOut, err
}
