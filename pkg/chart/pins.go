package chart

import (
	"cmp"
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// MaxPins bounds those of one Bundle.
const MaxPins = 256

// Source is a version of a chart in a repository and, if Digest is set, the only archive that will do.
type Source struct{ Repository, Chart, Version, Digest string }

// SourceOf returns that of a chart that has no archive.
func SourceOf(spec *v1alpha1.Chart) Source {
	return Source{Repository: spec.Repository, Chart: spec.Chart, Version: spec.Version, Digest: spec.Digest}
}

// PinnedSource returns the source that only the archive of a pin will do for.
func PinnedSource(pin v1alpha1.ChartPin) Source {
	return Source{Repository: pin.Repository, Chart: pin.Chart, Version: pin.Version, Digest: pin.Digest}
}

// String names the chart, its version and its repository.
func (s Source) String() string { return s.Chart + " " + s.Version + " from " + s.Repository }

// Pin returns the pin of an archive that was fetched from the source.
func (s Source) Pin(archive []byte) v1alpha1.ChartPin {
	return v1alpha1.ChartPin{Repository: s.Repository, Chart: s.Chart, Version: s.Version, Digest: Digest(archive), Bytes: int64(len(archive))}
}

// Find returns the index of the pin that a revision has or inherits, or -1. There are several only if a digest has once taken
// a tag that was moved. A new revision then inherits the one that was used last, and a rollback the first.
func (s Source) Find(pins []v1alpha1.ChartPin, revision int64, rollback bool) int {
	found := -1
	rank := func(p v1alpha1.ChartPin) []int64 {
		switch {
		case p.FirstRevision <= revision && revision <= p.LastRevision:
			return []int64{1, p.FirstRevision}
		case rollback:
			return []int64{0, -p.FirstRevision}
		}
		return []int64{0, p.LastRevision}
	}
	for i, p := range pins {
		if p.Repository == s.Repository && p.Chart == s.Chart && p.Version == s.Version && cmp.Or(s.Digest, p.Digest) == p.Digest &&
			(found < 0 || slices.Compare(rank(p), rank(pins[found])) > 0) {
			found = i
		}
	}
	return found
}

// Use notes that a revision has the pin.
func Use(pin *v1alpha1.ChartPin, revision int64) {
	pin.FirstRevision, pin.LastRevision = min(cmp.Or(pin.FirstRevision, revision), revision), max(pin.LastRevision, revision)
}

// Retain drops, in place, the pins that no revision from a number on needs, nor any of some others.
// Beyond MaxPins, those that were used longest ago go too.
func Retain(pins []v1alpha1.ChartPin, from int64, others []int64) []v1alpha1.ChartPin {
	pins = slices.DeleteFunc(pins, func(p v1alpha1.ChartPin) bool {
		return p.LastRevision < from && !slices.ContainsFunc(others, func(n int64) bool { return p.FirstRevision <= n && n <= p.LastRevision })
	})
	for len(pins) > MaxPins {
		oldest := slices.Index(pins, slices.MinFunc(pins, func(a, b v1alpha1.ChartPin) int { return cmp.Compare(a.LastRevision, b.LastRevision) }))
		pins = slices.Delete(pins, oldest, oldest+1)
	}
	return pins
}

// PinnedBytes returns what the archives of some pins take, each counted once.
func PinnedBytes(pins []v1alpha1.ChartPin) (bytes int64) {
	for i, pin := range pins {
		if !slices.ContainsFunc(pins[:i], func(p v1alpha1.ChartPin) bool { return p.Digest == pin.Digest }) {
			bytes += pin.Bytes
		}
	}
	return bytes
}
