package apply

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ownership says what a Bundle may do with an existing object that it lists.
type ownership int

const (
	ownershipConflict ownership = iota
	ownershipOurs
	// ownershipHandedOver is for an object that this hub made and nobody else wants.
	ownershipHandedOver
	ownershipAdoptable
	ownershipAdoptableIfIdentical
)

// claimant is a Bundle that asks whether an object is its own.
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

// ownership decides what the claimant may do with an object that it lists.
// With ownershipConflict, the outcome says why.
func (c claimant) ownership(live *member.Object, verdict func(manifest.Owner, manifest.ID) handover.Verdict) (ownership, outcome) {
	this, other := c.markedByHub(live)
	switch {
	case c.owns(live):
		return ownershipOurs, outcome{}
	case other && live.Hub != "":
		return ownershipConflict, ownedBy("another hub, %s, as part of %s", live.Hub, live.Owner)
	case other:
		return ownershipConflict, ownedBy("another hub, as part of %s", live.Owner)
	case this && live.Owner != manifest.Owner{}:
		return c.against(live.Owner, verdict(live.Owner, live.ID))
	case live.Controller != "":
		return ownershipConflict, ownedBy("the controller of %s", live.Controller)
	case live.ReleasedBy != "" && live.ReleasedBy == releaseMark(c.hub, c.owner, live.UID):
		return ownershipAdoptable, outcome{}
	case live.ID.GroupKind() == manifest.Namespace && live.CreatedBy != "":
		return ownershipHandedOver, outcome{}
	case c.adoption == v1alpha1.AdoptionAlways:
		return ownershipAdoptable, outcome{}
	case c.adoption == v1alpha1.AdoptionIfIdentical:
		return ownershipAdoptableIfIdentical, outcome{}
	}
	return ownershipConflict, conflict(v1alpha1.ReasonAlreadyExists, "exists and belongs to no Bundle; to take it over, set spec.adoption to IfIdentical or Always")
}

// against decides on an object that is marked with another Bundle of this hub.
func (c claimant) against(other manifest.Owner, verdict handover.Verdict) (ownership, outcome) {
	overrules := !c.owner.Namespaced() && other.Namespaced() && c.adoption == v1alpha1.AdoptionAlways
	switch {
	case verdict.Outcome == handover.Wait:
		return ownershipConflict, pending(v1alpha1.ReasonRequestFailed, "it is not known whether "+other.String()+" still wants it: "+whyWait(verdict))
	case verdict.Outcome == handover.UnknownOwner:
		return ownershipConflict, ownedBy("%s, which this hub does not have; restore that Bundle, or remove the object's flotilla.dev marks", other)
	case verdict.Outcome == handover.Free || overrules:
		return ownershipHandedOver, outcome{}
	}
	return ownershipConflict, ownedBy("%s", other)
}

func whyWait(verdict handover.Verdict) string {
	return cmp.Or(verdict.Failure, "the controller has yet to catch up")
}

func ownedBy(format string, arguments ...any) outcome {
	return conflict(v1alpha1.ReasonOwnedByOther, "owned by "+fmt.Sprintf(format, arguments...))
}

// protected reports whether an object that is no longer wanted is released rather than deleted.
func protected(id manifest.ID, prune string, adopted bool) bool {
	return forbidsDeletion(prune) || prune == "" && (adopted || manifest.Precious(id.GroupKind()))
}

// forbidsDeletion reads the prune annotation. A value that is mistyped errs on the side of keeping.
func forbidsDeletion(prune string) bool {
	return prune != "" && prune != "true"
}
