package chart

import (
	"crypto/sha256"
	"fmt"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

// Layout says where the values of a chart's calls land, for one input. It holds no drawn value, so members with
// equal inputs share it. A nil one is unknown.
//
// It is found by rendering a few times, each time with other values for some of the calls.
type Layout struct {
	// Landings are by site.
	Landings map[string]Landing
	// Changes has, for the ID of each place that some call lands in, the renders in which it changed.
	Changes map[string]RenderSet
}

// RenderSet has a bit for each of those renders.
type RenderSet uint16

// Landing says where the value of one call lands.
type Landing struct {
	// Code has the renders in which the call had its other value. No call's code includes that of another.
	Code RenderSet
	// Own are the places that no other call lands in. If some are keys of Secrets, the others are left out.
	Own []Place
	// Anew is true if the value is to be drawn again at each upgrade, as it is by Helm.
	Anew bool
}

// Place is a key of a Secret or a part of one, or a field of another object.
type Place struct {
	ID string
	// Field is the ID of the whole key or field. It differs from ID if the place is a later part of a key.
	Field string
	// Shared is true if the key has several draws, so that the place is only the one's position among them.
	Shared bool
	// Label names it in words. They may be made from secret values.
	Label    string
	InSecret bool
	// Hook has the events of the object, if it is a hook.
	Hook string
	Form Form
}

// Form says how a key of a Secret holds a drawn text.
type Form int8

const (
	// Mixed means that the key has more than the text, or something that is made from it.
	Mixed Form = iota
	// Plain means that the key's value is the text.
	Plain
	// Encoded means that the text is the key's value in base64.
	Encoded
)

// PlaceID returns the ID of a field of an object or, of a Secret, of a key. It must never change, because members'
// records hold it. It is the same whichever namespace the release is in.
func PlaceID(object manifest.ID, releaseNamespace, field string) string {
	if object.Namespace == releaseNamespace {
		object.Namespace = ""
	}
	text := fmt.Appendf(nil, "%q %q %q %q %q", object.Group, object.Kind, object.Namespace, object.Name, field)
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}

// Of returns the landing of the call at a site. It is empty if that is unknown.
func (l *Layout) Of(site string) Landing {
	if l == nil {
		return Landing{}
	}
	return l.Landings[site]
}

// HasDraws reports whether some call is known to land in a place.
func (l *Layout) HasDraws(place string) bool { return l != nil && l.Changes[place] != 0 }

// MayLandIn reports whether the call at a site can have a part in a place. Of a place that several calls share,
// it can be true for others too.
func (l *Layout) MayLandIn(site, place string) bool {
	if l == nil {
		return true
	}
	code := l.Landings[site].Code
	return l.HasDraws(place) && l.Changes[place]&code == code
}

// LandsNowhere reports whether the value of the call at a site is known to change no object.
func (l *Layout) LandsNowhere(site string) bool {
	if l == nil {
		return false
	}
	for place := range l.Changes {
		if l.MayLandIn(site, place) {
			return false
		}
	}
	return true
}

func (l *Layout) entries() int {
	if l == nil {
		return 0
	}
	return len(l.Landings) + 2*len(l.Changes)
}
