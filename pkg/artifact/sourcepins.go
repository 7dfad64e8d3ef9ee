package artifact

import (
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxHistoryBytes bounds what the pins of sources take in a status, apart from those that are in use.
// The pins of versions may take as much.
const maxHistoryBytes = 128 << 10

// PinFor returns the pin that gives a revision this reading, or nil.
func (r Reading) PinFor(pins []v1alpha1.SourcePin, revision int64) *v1alpha1.SourcePin {
	digest := r.Digest()
	for i := range pins {
		pin := &pins[i]
		if pin.Source == r.Name && pin.SpecDigest == digest && pinCovers(pin, revision) {
			return pin
		}
	}
	return nil
}

func pinCovers(pin *v1alpha1.SourcePin, revision int64) bool {
	return pin.FirstRevision <= revision && revision <= pin.LastRevision
}

// withPin returns new pins, in which the latest revision has what one of them has. It replaces whatever that revision
// had of the same source.
func withPin(pins []v1alpha1.SourcePin, pin v1alpha1.SourcePin, latest int64) []v1alpha1.SourcePin {
	var next []v1alpha1.SourcePin
	extended := false
	for _, p := range pins {
		if p.Source == pin.Source {
			p.LastRevision = min(p.LastRevision, latest-1)
		}
		if p.LastRevision == latest-1 && samePin(&p, &pin) {
			p.LastRevision = latest
			extended = true
		}
		if p.FirstRevision <= p.LastRevision {
			next = append(next, p)
		}
	}
	if extended {
		return next
	}
	pin.FirstRevision = latest
	pin.LastRevision = latest
	return append(next, pin)
}

// samePin compares all but the ranges.
func samePin(a, b *v1alpha1.SourcePin) bool {
	return a.SourceCommit == b.SourceCommit && a.SpecDigest == b.SpecDigest && slices.Equal(a.Artifacts, b.Artifacts)
}

// FromSources returns what some pins give a revision of its sources. It returns nothing, and false, unless each
// source is pinned.
func FromSources(
	pins []v1alpha1.SourcePin, revision int64, content *v1alpha1.Content,
) (artifacts []v1alpha1.Artifact, commits []v1alpha1.SourceCommit, complete bool) {
	for _, reading := range Readings(content) {
		pin := reading.PinFor(pins, revision)
		if pin == nil {
			return nil, nil, false
		}
		artifacts = append(artifacts, pin.Artifacts...)
		commits = append(commits, pin.SourceCommit)
	}
	return artifacts, commits, true
}

// Complete gives a revision the artifacts and commits that a status has pinned for it, and reports whether that is all
// of them. If it is not, the revision gets none.
func Complete(revision *v1alpha1.BundleRevision, status *v1alpha1.BundleStatus) bool {
	charts, hasCharts := Pinned(status.ChartPins, revision.Revision, &revision.Content)
	followed, hasFollowed := Followed(status, revision.Revision, &revision.Content)
	revision.Artifacts = nil
	revision.Commits = nil
	if !hasCharts || !hasFollowed {
		return false
	}
	revision.Artifacts = append(charts, followed...)
	_, revision.Commits, _ = FromSources(status.SourcePins, revision.Revision, &revision.Content)
	return true
}

// RetainSources returns the pins that a revision from a number on needs, or one that is stored or in use.
// If those take too much of the status, the oldest go too, unless they are in use.
func RetainSources(pins []v1alpha1.SourcePin, from int64, stored, inUse []int64) []v1alpha1.SourcePin {
	return retain(pins, from, stored, inUse, func(pin *v1alpha1.SourcePin) extent {
		return extent{first: pin.FirstRevision, last: pin.LastRevision, bytes: pin.Size()}
	})
}

// PinnedBlobs returns all that a status keeps in the hub, each once.
func PinnedBlobs(status *v1alpha1.BundleStatus) []Blob {
	var blobs []Blob
	seen := map[string]bool{}
	add := func(digest string, bytes int64) {
		if !seen[digest] {
			seen[digest] = true
			blobs = append(blobs, Blob{Digest: digest, Bytes: bytes})
		}
	}
	for _, pin := range status.ChartPins {
		add(pin.Digest, pin.Bytes)
	}
	for i := range status.SourcePins {
		for _, a := range status.SourcePins[i].Artifacts {
			add(a.Digest, a.Bytes)
		}
	}
	for _, pin := range status.VersionPins {
		if pin.Kind == v1alpha1.ArtifactChart {
			add(pin.Digest, pin.Bytes)
		}
	}
	return blobs
}
