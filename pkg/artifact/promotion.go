package artifact

import (
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file says when a promotion is carried out, and why one waits.

// Upstream is what is known of the Bundle that another promotes from.
type Upstream struct {
	// Bundle is nil if there is none of that name.
	Bundle *v1alpha1.Bundle
	// Cycle is true if promoteFrom leads back to the Bundle that asks.
	Cycle bool
	// Supply returns that of one of its revisions.
	Supply func(revision int64) (*Supply, error)
}

// Prospect is where a Bundle stands with its upstream one. The zero value is that of a Bundle with none.
type Prospect struct {
	// Status is what the Bundle's status is to say, unless Due is carried out.
	Status *v1alpha1.PromotionStatus
	// Due is the promotion to carry out now, if there is one.
	Due *v1alpha1.PromotionRecord
	// Recheck is when a soak ends, or zero.
	Recheck time.Time
}

// Survey decides whether a promotion is due. It changes none of its input.
func Survey(b *v1alpha1.Bundle, upstream Upstream, now time.Time) Prospect {
	from, promotes := UpstreamOf(b)
	if !promotes {
		return Prospect{}
	}
	p := Prospect{Status: &v1alpha1.PromotionStatus{}}
	if stored := b.Status.Promotion; stored != nil {
		p.Status = &v1alpha1.PromotionStatus{Last: stored.Last, Requested: stored.Requested, Refusal: stored.Refusal}
	}
	switch {
	case upstream.Cycle:
		p.waits(nil, wait{v1alpha1.ReasonPromotionCycle, "promoteFrom leads back to this Bundle, through " + from.String()})
	case upstream.Bundle == nil:
		p.waits(nil, wait{v1alpha1.ReasonPromotionRefused, "there is no " + from.String()})
	default:
		p.survey(b, upstream, now)
	}
	if p.Status.Requested == nil {
		return p
	}
	p.Due = p.Status.Requested
	if err := CheckRequest(b, &p.Due.Offer); err != nil {
		return p.Refusing(err)
	}
	return p
}

// CheckRequest returns why nobody may promote an offer now, if that is so.
func CheckRequest(b *v1alpha1.Bundle, offer *v1alpha1.Offer) error {
	switch status := b.Status.Promotion; {
	case PolicyOf(b).Paused:
		return errors.New("follow.paused is set")
	case status != nil && status.Reason == v1alpha1.ReasonPromotionCycle:
		return errors.New(status.Message)
	}
	return CheckOffer(b, offer)
}

func (p *Prospect) waits(next *v1alpha1.Offer, why wait) {
	p.Status.Next = next
	p.Status.Reason = why.reason
	p.Status.Message = message.Shorten(why.message)
}

// survey looks at the latest revision that has soaked, and if that has nothing new, at the one that is soaking.
func (p *Prospect) survey(b *v1alpha1.Bundle, upstream Upstream, now time.Time) {
	from, _ := UpstreamOf(b)
	goods := upstream.Bundle.Status.GoodRevisions
	if len(goods) == 0 {
		text := fmt.Sprintf("no revision of %s has been Ready in all its members yet", from)
		p.waits(nil, wait{v1alpha1.ReasonSoaking, text})
		return
	}
	newest := goods[len(goods)-1]
	soakEnd, soaks := soakedAt(newest, durationOf(b.Spec.PromoteFrom.Soak))
	if soaks && now.Before(soakEnd) {
		p.Recheck = soakEnd
	}
	if soaked := latestSoaked(b, upstream.Bundle, now); soaked != nil {
		offer, err := offerFrom(b, upstream, *soaked)
		if err != nil {
			p.waits(nil, wait{v1alpha1.ReasonPromotionRefused, err.Error()})
			return
		}
		if isNewTo(b, offer) {
			p.consider(b, offer, now)
			return
		}
	}
	if p.Recheck.IsZero() {
		return
	}
	offer, err := offerFrom(b, upstream, newest)
	switch {
	case err != nil:
		p.waits(nil, wait{v1alpha1.ReasonPromotionRefused, err.Error()})
	case isNewTo(b, offer):
		p.waits(offer, wait{v1alpha1.ReasonSoaking, soaksUntil(from, newest.Revision, soakEnd)})
	}
}

func offerFrom(b *v1alpha1.Bundle, upstream Upstream, good v1alpha1.GoodRevision) (*v1alpha1.Offer, error) {
	supply, err := upstream.Supply(good.Revision)
	if err != nil {
		from, _ := UpstreamOf(b)
		return nil, fmt.Errorf("revision %d of %s: %w", good.Revision, from, err)
	}
	return OfferOf(b, good, supply)
}

// consider makes an offer that has soaked due, or says what it waits for.
func (p *Prospect) consider(b *v1alpha1.Bundle, offer *v1alpha1.Offer, now time.Time) {
	where := fmt.Sprintf("revision %d of %s", offer.Revision, offer.From)
	forPerson := func(why string) { p.waits(offer, wait{v1alpha1.ReasonAwaitingPromotion, where + why}) }
	last := p.Status.Last
	wasDecided := last != nil && last.Offer.From == offer.From &&
		(last.Offer.ID == offer.ID || last.PassedOver == offer.Revision)
	lowered := loweredBy(b, offer)
	switch {
	case !b.Spec.PromoteFrom.Automatic && !PolicyOf(b).Paused:
		forPerson(" can be promoted")
	case waitOf(b) != wait{}:
		p.waits(offer, waitOf(b))
	case wasDecided && !AwaitsPromotion(b):
		forPerson(" was passed over or left, so only a person promotes it")
	case lowered != "":
		forPerson(" has a lower version of the " + lowered + ", so only a person promotes it")
	default:
		p.Status.Next = offer
		p.Due = &v1alpha1.PromotionRecord{Offer: *offer, Time: metav1.NewTime(now).Rfc3339Copy()}
	}
}

// loweredBy names an entry that an offer would take down, or returns "".
func loweredBy(b *v1alpha1.Bundle, offer *v1alpha1.Offer) string {
	for _, e := range Entries(&b.Spec.Content) {
		has := e.PinFor(b.Status.VersionPins, b.Status.Revision)
		if e.IsPromoted(b) && has != nil && e.order().Above(has.Version, e.OfferedIn(offer).Version) {
			return e.String()
		}
	}
	return ""
}

// Refusing returns the prospect after its due promotion has turned out to be impossible. A person's request ends
// there, because it must not go through by surprise some days later.
func (p Prospect) Refusing(cause error) Prospect {
	status := *p.Status
	due := p.Due
	p.Status = &status
	p.Due = nil
	if due == status.Requested {
		status.Requested = nil
		status.Refusal = message.Shorten(cause.Error())
		return p
	}
	p.waits(&due.Offer, wait{v1alpha1.ReasonPromotionRefused, cause.Error()})
	return p
}

// AwaitsPromotion reports whether a Bundle's latest revision lacks something that only a promotion can give it.
func AwaitsPromotion(b *v1alpha1.Bundle) bool {
	status := &b.Status
	lacksCommit := func(r Reading) bool {
		isUnpinned := r.PinFor(status.SourcePins, status.Revision) == nil
		return r.IsPromoted(b) && isUnpinned && EntryOf(status, r.Name).Commit == ""
	}
	lacksVersion := func(e Entry) bool { return e.IsPromoted(b) && e.PinFor(status.VersionPins, status.Revision) == nil }
	content := &b.Spec.Content
	return slices.ContainsFunc(Readings(content), lacksCommit) || slices.ContainsFunc(Entries(content), lacksVersion)
}

// ToRead returns what is to be fetched for a source now, or false if nothing is. due may be nil. A promoted source is
// read only at the commit of a promotion, or at its own commit after an edit has changed its paths.
func (r Reading) ToRead(b *v1alpha1.Bundle, due *v1alpha1.PromotionRecord) (Reading, bool) {
	own := EntryOf(&b.Status, r.Name).Commit
	switch {
	case !r.IsPromoted(b):
		return r, true
	case due != nil:
		return r.At(r.CommitIn(&due.Offer)), true
	case own != "" && r.PinFor(b.Status.SourcePins, b.Status.Revision) == nil:
		return r.At(own), true
	}
	return Reading{}, false
}

// obstacleTo returns why the due promotion cannot be carried out with what the sources yield, if it cannot.
func obstacleTo(b *v1alpha1.Bundle, news News) error {
	due := news.Prospect.Due
	if due == nil {
		return nil
	}
	offersHeld := false
	for i, reading := range Readings(&b.Spec.Content) {
		found, hold := news.Sources[i], EntryOf(&b.Status, reading.Name).Held
		isPinned := reading.PinFor(b.Status.SourcePins, b.Status.Revision) != nil
		if found.Failure != nil && (reading.IsPromoted(b) || blocks(found.Failure.Reason, isPinned)) {
			return found.Failure
		}
		if reading.IsPromoted(b) && hold != nil && hold.Digest == Yield(found.Artifacts) {
			offersHeld = true
		}
	}
	for _, e := range Entries(&b.Spec.Content) {
		hold := e.holdIn(&b.Status)
		if e.IsPromoted(b) && hold != nil && hold.Version == e.OfferedIn(&due.Offer).Version {
			offersHeld = true
		}
	}
	if due.User == "" && offersHeld {
		const again = "revision %d of %s still has what has failed or was rolled back here, so only a person promotes it"
		return fmt.Errorf(again, due.Offer.Revision, due.Offer.From)
	}
	return nil
}

// Refusing returns the news without the due promotion, and without what was read for it.
func (n News) Refusing(b *v1alpha1.Bundle, cause error) News {
	n.Prospect = n.Prospect.Refusing(cause)
	n.Sources = slices.Clone(n.Sources)
	for i, reading := range Readings(&b.Spec.Content) {
		if reading.IsPromoted(b) {
			n.Sources[i] = Finding{Idle: true}
		}
	}
	return n
}
