package delivery

import (
	"fmt"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// title is the right that a Bundle has to an existing object.
type title int

const (
	// titleNone is a conflict.
	titleNone title = iota
	titleOwned
	// titleInherited is for what this hub made and nobody else wants.
	titleInherited
	titleAdoptable
	titleAdoptableIfIdentical
)

// claimant is a Bundle's side of the question of who owns an object.
type claimant struct {
	hub      string
	owner    manifest.Owner
	adoption v1alpha1.AdoptionPolicy
	// hash is that of the manifest, if the Bundle lists the object.
	hash string
	// uid is that of the object that the Bundle is known to have had under this name.
	uid string
}

// markedByHub reports whether the object is marked by this hub, or by another.
func (c claimant) markedByHub(live *member.Object) (this, other bool) {
	if !live.Applied || live.Hub == "" && live.Hash == "" {
		return false, false
	}
	this = live.Hub == c.hub || live.Hub == "" && strings.HasPrefix(live.Hash, manifest.HashPrefix(c.hub))
	return this, !this
}

// owns reports whether there is proof that the object is the claimant's.
func (c claimant) owns(live *member.Object) bool {
	this, other := c.markedByHub(live)
	// The hash covers the owner, so it still tells whose the object is once that annotation is changed.
	if this && (live.Owner == c.owner || live.Hash != "" && live.Hash == c.hash) {
		return true
	}
	takenByAnother := other || this && live.Owner != manifest.Owner{}
	return live.UID == c.uid && !takenByAnother
}

// title decides what the claimant may do with an object that it lists.
// With titleNone, the outcome is the conflict.
func (c claimant) title(live *member.Object, claim func(manifest.Owner, manifest.ID) Claim) (title, outcome) {
	this, other := c.markedByHub(live)
	switch {
	case c.owns(live):
		return titleOwned, outcome{}
	case other && live.Hub != "":
		return titleNone, ownedBy("another hub, %s, as part of %s", live.Hub, live.Owner)
	case other:
		return titleNone, ownedBy("another hub, as part of %s", live.Owner)
	case this && live.Owner != manifest.Owner{}:
		return c.titleAgainst(live.Owner, claim(live.Owner, live.ID))
	case live.Controller != "":
		return titleNone, ownedBy("the controller of %s", live.Controller)
	case live.ID.GroupKind() == manifest.Namespace && live.CreatedBy != "":
		return titleInherited, outcome{}
	case c.adoption == v1alpha1.AdoptionAlways:
		return titleAdoptable, outcome{}
	case c.adoption == v1alpha1.AdoptionIfIdentical:
		return titleAdoptableIfIdentical, outcome{}
	}
	return titleNone, conflict(v1alpha1.ReasonAlreadyExists,
		"exists and belongs to no Bundle; delete it, or set spec.adoption to IfIdentical or Always")
}

func (c claimant) titleAgainst(holder manifest.Owner, claim Claim) (title, outcome) {
	overrules := !c.owner.Namespaced() && holder.Namespaced() && c.adoption == v1alpha1.AdoptionAlways
	switch {
	case claim == ClaimUnknown:
		return titleNone, ownedBy("%s, which this hub does not have; restore that Bundle, or remove the object's flotilla.dev marks", holder)
	case overrules, claim == ClaimDropped && MayInherit(c.owner, holder):
		return titleInherited, outcome{}
	}
	return titleNone, ownedBy("%s", holder)
}

func ownedBy(format string, arguments ...any) outcome {
	return conflict(v1alpha1.ReasonOwnedByOther, "owned by "+fmt.Sprintf(format, arguments...))
}

// protected reports whether an object that is no longer wanted is released rather than deleted.
func protected(id manifest.ID, prune string, adopted bool) bool {
	switch prune {
	case "true":
		return false
	case "":
		return adopted || manifest.Precious(id.GroupKind())
	}
	// A value that is mistyped errs on the side of keeping.
	return true
}
