package verdict

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/worker/handover"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// createdSuffix ends the release mark of an object that its Bundle had created.
const createdSuffix = ",created"

// ReleaseMark returns the value of the annotation by which a Bundle knows an object that it released.
// The UID keeps a copy from passing for that object.
func ReleaseMark(hub string, owner manifest.Owner, uid string, created bool) string {
	mark := hub + "," + owner.String() + "," + uid
	if created {
		return mark + createdSuffix
	}
	return mark
}

// ReadReleaseMark reports whether a mark says that a Bundle released an object, and whether it had created it.
func ReadReleaseMark(mark, hub string, owner manifest.Owner, uid string) (released, created bool) {
	mark, created = strings.CutSuffix(mark, createdSuffix)
	released = mark == ReleaseMark(hub, owner, uid, false)
	return released, released && created
}

func (c Case) releasedByOwner() (released, created bool) {
	return ReadReleaseMark(c.Live.ReleasedBy, c.Policy.Hub, c.Policy.Owner, c.Live.UID)
}

// CreatedByTenant reports whether the live object was created by this Bundle or another of a tenant, not adopted.
func (c Case) CreatedByTenant() bool {
	if c.Known.With(c.Live).Adopted {
		return false
	}
	if _, created := c.releasedByOwner(); created {
		return true
	}
	return c.owned() || (c.markedByThisHub() && c.Live.Owner.Namespaced())
}

// markedByAHub does not go by the marks alone, because operators copy labels and annotations.
func (l *Live) markedByAHub() bool { return l.Applied && (l.Hub != "" || l.Hash != "") }

func (l *Live) hasOwner() bool { return l.Owner != manifest.Owner{} }

func (c Case) markedByThisHub() bool {
	if !c.Live.markedByAHub() {
		return false
	}
	if c.Live.Hub == "" {
		return strings.HasPrefix(c.Live.Hash, manifest.HashPrefix(c.Policy.Hub))
	}
	return c.Live.Hub == c.Policy.Hub
}

func (c Case) markedByAnotherHub() bool { return c.Live.markedByAHub() && !c.markedByThisHub() }

// owned reports whether there is proof that the live object is the Bundle's.
func (c Case) owned() bool {
	if c.markedByAnotherHub() {
		return false
	}
	if c.markedByThisHub() {
		// The hash covers the owner, so it still tells whose the object is once that annotation is changed.
		hasOurHash := c.Manifest != nil && c.Live.Hash != "" && c.Live.Hash == c.Manifest.Hash
		if c.Live.Owner == c.Policy.Owner || hasOurHash {
			return true
		}
		if c.Live.hasOwner() {
			return false
		}
	}
	return c.Live.UID == c.Known.UID
}

// claim decides whether the Bundle may take a listed object that it does not own. If it may, the action is Adopt or
// TakeOver, or AskChanges if the object must also be identical to its manifest.
func claim(c Case) Verdict {
	live := c.Live
	policy := c.Policy
	released, created := c.releasedByOwner()
	switch {
	case c.markedByAnotherHub() && live.Hub != "":
		return ownedBy("another hub, %s, as part of %s", live.Hub, live.Owner)
	case c.markedByAnotherHub():
		return ownedBy("another hub, as part of %s", live.Owner)
	case c.markedByThisHub() && live.hasOwner():
		return claimFromBundle(c)
	case live.Controller != "":
		return ownedBy("the controller of %s", live.Controller)
	case created:
		return do(TakeOver)
	case released:
		return do(Adopt)
	case live.ID.GroupKind() == manifest.Namespace && live.CreatedBy != "":
		return do(TakeOver)
	case policy.Adoption == v1alpha1.AdoptionAlways:
		return do(Adopt)
	case policy.Adoption == v1alpha1.AdoptionIfIdentical:
		return do(AskChanges)
	}
	return alreadyExists(
		"exists and belongs to no Bundle; to take it over, set spec.adoption to IfIdentical or Always")
}

// allows reports whether a verdict of claim lets the Bundle go on.
func allows(claimed Verdict) bool {
	return claimed.Action == Adopt || claimed.Action == TakeOver || claimed.Action == AskChanges
}

// claimFromBundle decides on an object that is marked with another Bundle of this hub.
func claimFromBundle(c Case) Verdict {
	other := c.Live.Owner
	answer := c.Facts.HandOver
	overrulesTenant := !c.Policy.Owner.Namespaced() && other.Namespaced() &&
		c.Policy.Adoption == v1alpha1.AdoptionAlways
	switch {
	case answer == nil:
		return Verdict{Action: AskHandOver, Holder: other}
	case answer.Outcome == handover.Wait:
		return wait(v1alpha1.ReasonRequestFailed,
			"it is not known whether "+other.String()+" still wants it: "+whyUndecided(answer))
	case answer.Outcome == handover.UnknownOwner:
		return ownedBy(
			"%s, which this hub does not have; restore that Bundle, or remove the object's flotilla.dev marks", other)
	case answer.Outcome == handover.Free || overrulesTenant:
		return do(TakeOver)
	}
	return ownedBy("%s", other)
}

func whyUndecided(answer *handover.Verdict) string {
	return cmp.Or(answer.Failure, "the controller has yet to catch up")
}

func ownedBy(format string, arguments ...any) Verdict {
	message := "owned by " + fmt.Sprintf(format, arguments...)
	return Verdict{Action: Conflict, Reason: v1alpha1.ReasonOwnedByOther, Message: message}
}

func alreadyExists(message string) Verdict {
	return Verdict{Action: Conflict, Reason: v1alpha1.ReasonAlreadyExists, Message: message}
}
