package artifact

import (
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// PinFor returns the version that some pins give a revision of the entry, or nil.
func (e Entry) PinFor(pins []v1alpha1.VersionPin, revision int64) *v1alpha1.ResolvedVersion {
	for i := range pins {
		pin := &pins[i]
		if pin.FirstRevision <= revision && revision <= pin.LastRevision && e.Has(pin.ResolvedVersion) {
			return &pin.ResolvedVersion
		}
	}
	return nil
}

// VersionIn returns the version that a revision has of one of its entries, whichever sort of pin has that, or nil.
func (e Entry) VersionIn(
	status *v1alpha1.BundleStatus, revision int64, content *v1alpha1.Content,
) *v1alpha1.ResolvedVersion {
	if e.Kind == v1alpha1.ArtifactImage || e.Exact == "" {
		return e.PinFor(status.VersionPins, revision)
	}
	artifacts, _ := Pinned(status.ChartPins, revision, content)
	for _, a := range artifacts {
		if a.Name == e.Name {
			return new(e.Resolved(e.Exact, Blob{Digest: a.Digest, Bytes: a.Bytes}))
		}
	}
	return nil
}

// withVersion returns new pins, in which the latest revision has a version of an entry in place of any other.
func withVersion(
	pins []v1alpha1.VersionPin, e Entry, version v1alpha1.ResolvedVersion, latest int64,
) []v1alpha1.VersionPin {
	// An image may be spelt otherwise in the pin that it was taken from.
	version.Name = e.Name
	var next []v1alpha1.VersionPin
	extended := false
	for _, p := range pins {
		if e.Has(p.ResolvedVersion) {
			p.LastRevision = min(p.LastRevision, latest-1)
		}
		if p.FirstRevision > p.LastRevision {
			continue
		}
		if p.LastRevision == latest-1 && p.ResolvedVersion == version {
			p.LastRevision = latest
			extended = true
		}
		next = append(next, p)
	}
	if extended {
		return next
	}
	return append(next, v1alpha1.VersionPin{ResolvedVersion: version, FirstRevision: latest, LastRevision: latest})
}

// ArtifactOf returns a version of an entry as a revision lists it.
func (e Entry) ArtifactOf(version v1alpha1.ResolvedVersion) v1alpha1.Artifact {
	return v1alpha1.Artifact{
		Kind: e.Kind, Name: e.Name, Digest: version.Digest, Bytes: version.Bytes, Version: version.Version,
	}
}

// Followed returns what a status gives a revision of its sources, and then of its entries.
// It returns nothing, and false, unless all of them are pinned.
func Followed(status *v1alpha1.BundleStatus, revision int64, content *v1alpha1.Content) ([]v1alpha1.Artifact, bool) {
	artifacts, _, complete := FromSources(status.SourcePins, revision, content)
	if !complete {
		return nil, false
	}
	for _, e := range Entries(content) {
		version := e.PinFor(status.VersionPins, revision)
		if version == nil {
			return nil, false
		}
		artifacts = append(artifacts, e.ArtifactOf(*version))
	}
	return artifacts, true
}

// IsResolved reports whether a Bundle's latest revision has a commit of each source, and a version of each entry.
func IsResolved(b *v1alpha1.Bundle) bool {
	_, complete := Followed(&b.Status, b.Status.Revision, &b.Spec.Content)
	return complete
}

// RetainVersions is RetainSources for the pins of versions.
func RetainVersions(pins []v1alpha1.VersionPin, from int64, stored, inUse []int64) []v1alpha1.VersionPin {
	return retain(pins, from, stored, inUse, func(pin *v1alpha1.VersionPin) extent {
		return extent{first: pin.FirstRevision, last: pin.LastRevision, bytes: pin.Size()}
	})
}

// extent is the range of revisions that a pin is for, and the room that it takes in a status.
type extent struct {
	first, last int64
	bytes       int
}

func (e extent) covers(revision int64) bool { return e.first <= revision && revision <= e.last }

func retain[Pin any](pins []Pin, from int64, stored, inUse []int64, extentOf func(*Pin) extent) []Pin {
	var kept []Pin
	bytes := 0
	for _, pin := range slices.Backward(pins) {
		e := extentOf(&pin)
		isHistory := e.last >= from || slices.ContainsFunc(stored, e.covers)
		fits := bytes+e.bytes <= maxHistoryBytes
		if (isHistory && fits) || slices.ContainsFunc(inUse, e.covers) {
			kept = append(kept, pin)
			bytes += e.bytes
		}
	}
	slices.Reverse(kept)
	return kept
}
