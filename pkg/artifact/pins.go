package artifact

import (
	"cmp"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A pin, in a Bundle's status, says which artifact a source gave for a range of revisions. Later revisions inherit
// it, so that a tag which is moved changes nothing. A pin is also the Bundle's right to read the stored artifact.

// SourceOfPin returns the source for which only the artifact of a pin will do.
func SourceOfPin(pin v1alpha1.ChartPin) Source {
	return Source{
		Kind:       v1alpha1.ArtifactChart,
		Repository: pin.Repository,
		Name:       pin.Chart,
		Version:    pin.Version,
		Digest:     pin.Digest,
	}
}

// pin returns a new pin of an artifact that the source gave. No revision uses it yet.
func (s Source) pin(blob Blob) v1alpha1.ChartPin {
	return v1alpha1.ChartPin{
		Repository: s.Repository, Chart: s.Name, Version: s.Version, Digest: blob.Digest, Bytes: blob.Bytes,
	}
}

// isVersionOf reports whether a pin is of the source's version, whatever its digest.
func (s Source) isVersionOf(pin v1alpha1.ChartPin) bool {
	return pin.Repository == s.Repository && pin.Chart == s.Name && pin.Version == s.Version
}

// find returns the index of the pin that a revision has or inherits, or -1. There are several only if a digest has
// once taken a tag that was moved. A new revision then inherits the one that was used last, and a rollback the first.
func (s Source) find(pins []v1alpha1.ChartPin, revision int64, rollback bool) int {
	// The highest rank wins. A pin that covers the revision comes before all that could only be inherited.
	rank := func(p v1alpha1.ChartPin) []int64 {
		switch {
		case covers(p, revision):
			return []int64{1, -p.FirstRevision}
		case rollback:
			return []int64{0, -p.FirstRevision}
		}
		return []int64{0, p.LastRevision}
	}
	found := -1
	for i, p := range pins {
		otherDigest := s.Digest != "" && s.Digest != p.Digest
		if !s.isVersionOf(p) || otherDigest {
			continue
		}
		if found < 0 || slices.Compare(rank(p), rank(pins[found])) > 0 {
			found = i
		}
	}
	return found
}

// use notes that a revision has the pin at an index, and returns the pins. A range never grows across that of another
// artifact of the version, whose revisions would then change their content. The artifact gets a second pin instead.
func use(pins []v1alpha1.ChartPin, at int, revision int64) []v1alpha1.ChartPin {
	pin := pins[at]
	if covers(pin, revision) {
		return pins
	}
	wasUsed := pin.LastRevision != 0
	pin.FirstRevision = min(cmp.Or(pin.FirstRevision, revision), revision)
	pin.LastRevision = max(pin.LastRevision, revision)
	inTheWay := func(p v1alpha1.ChartPin) bool {
		overlaps := p.FirstRevision <= pin.LastRevision && pin.FirstRevision <= p.LastRevision
		return overlaps && p.Digest != pin.Digest && SourceOfPin(pin).isVersionOf(p)
	}
	if wasUsed && slices.ContainsFunc(pins, inTheWay) {
		pin.FirstRevision = revision
		pin.LastRevision = revision
		return append(pins, pin)
	}
	pins[at] = pin
	return pins
}

// covers reports whether a pin has been used for a revision.
func covers(pin v1alpha1.ChartPin, revision int64) bool {
	return pin.FirstRevision <= revision && revision <= pin.LastRevision
}

// Retain drops, in place, the pins that no revision from a number on needs, nor any that is stored or running.
// Beyond chart.MaxPins, those that were used longest ago go too, unless they are running.
func Retain(pins []v1alpha1.ChartPin, from int64, stored, running []int64) []v1alpha1.ChartPin {
	needed := func(p v1alpha1.ChartPin, by []int64) bool {
		return slices.ContainsFunc(by, func(n int64) bool { return covers(p, n) })
	}
	pins = slices.DeleteFunc(pins, func(p v1alpha1.ChartPin) bool {
		return p.LastRevision < from && !needed(p, stored) && !needed(p, running)
	})
	if len(pins) <= chart.MaxPins {
		return pins
	}
	idle := slices.DeleteFunc(slices.Clone(pins), func(p v1alpha1.ChartPin) bool { return needed(p, running) })
	slices.SortStableFunc(idle, func(a, b v1alpha1.ChartPin) int { return cmp.Compare(a.LastRevision, b.LastRevision) })
	idle = idle[:min(len(idle), len(pins)-chart.MaxPins)]
	return slices.DeleteFunc(pins, func(p v1alpha1.ChartPin) bool { return slices.Contains(idle, p) })
}

// Pinned returns the artifacts that some pins give a revision. It returns none, and false, unless each reference of
// the content has been pinned for that very revision.
func Pinned(pins []v1alpha1.ChartPin, revision int64, content *v1alpha1.Content) ([]v1alpha1.Artifact, bool) {
	var artifacts []v1alpha1.Artifact
	for _, reference := range References(content) {
		at := reference.Source.find(pins, revision, false)
		if at < 0 || !covers(pins[at], revision) {
			return nil, false
		}
		artifacts = append(artifacts, reference.artifact(pins[at]))
	}
	return artifacts, true
}

// Unresolved returns a reference of a Bundle's latest revision that neither has nor inherits a pin, if there is one.
func Unresolved(bundle *v1alpha1.Bundle) (Reference, bool) {
	for _, reference := range References(&bundle.Spec.Content) {
		if reference.Source.find(bundle.Status.ChartPins, bundle.Status.Revision, false) < 0 {
			return reference, true
		}
	}
	for _, reading := range Readings(&bundle.Spec.Content) {
		if reading.PinFor(bundle.Status.SourcePins, bundle.Status.Revision) == nil {
			return Reference{Entry: reading.Name, Source: Source{Kind: "Source", Repository: reading.URL}}, true
		}
	}
	for _, e := range Entries(&bundle.Spec.Content) {
		if e.PinFor(bundle.Status.VersionPins, bundle.Status.Revision) == nil {
			return Reference{Entry: e.Name, Source: e.Source(e.Wanted(), "")}, true
		}
	}
	return Reference{}, false
}

// ContentOfRollback returns the content that gives a Bundle an earlier revision again. Where its pins would now
// give another artifact than that revision lists, as after a tag was moved, the content names the digest.
func ContentOfRollback(status *v1alpha1.BundleStatus, earlier *v1alpha1.BundleRevision) v1alpha1.Content {
	content := *earlier.Content.DeepCopy()
	for _, reference := range References(&content) {
		digest := reference.ResolvedTo(earlier.Artifacts).Source.Digest
		at := reference.Source.find(status.ChartPins, status.Revision+1, true)
		if at >= 0 && status.ChartPins[at].Digest == digest {
			continue
		}
		reference.setDigest(&content, digest)
	}
	return content
}
