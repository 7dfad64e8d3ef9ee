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
		case Covers(p, revision):
			return []int64{1, -p.FirstRevision}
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

// Use notes that a revision has the pin at an index, and returns the pins. A range never grows across that of another archive
// of the version, whose revisions would then change their content; the archive gets a second pin instead.
func Use(pins []v1alpha1.ChartPin, at int, revision int64) []v1alpha1.ChartPin {
	pin := pins[at]
	if Covers(pin, revision) {
		return pins
	}
	pin.FirstRevision, pin.LastRevision = min(cmp.Or(pin.FirstRevision, revision), revision), max(pin.LastRevision, revision)
	if pins[at].LastRevision != 0 && slices.ContainsFunc(pins, func(p v1alpha1.ChartPin) bool {
		return p.Repository == pin.Repository && p.Chart == pin.Chart && p.Version == pin.Version && p.Digest != pin.Digest &&
			p.FirstRevision <= pin.LastRevision && pin.FirstRevision <= p.LastRevision
	}) {
		pin.FirstRevision, pin.LastRevision = revision, revision
		return append(pins, pin)
	}
	pins[at] = pin
	return pins
}

// Covers reports whether a pin has been used for a revision.
func Covers(pin v1alpha1.ChartPin, revision int64) bool {
	return pin.FirstRevision <= revision && revision <= pin.LastRevision
}

// Retain drops, in place, the pins that no revision from a number on needs, nor any that is stored or running.
// Beyond MaxPins, those that were used longest ago go too, unless they are running.
func Retain(pins []v1alpha1.ChartPin, from int64, stored, running []int64) []v1alpha1.ChartPin {
	needed := func(p v1alpha1.ChartPin, by []int64) bool {
		return slices.ContainsFunc(by, func(n int64) bool { return Covers(p, n) })
	}
	pins = slices.DeleteFunc(pins, func(p v1alpha1.ChartPin) bool {
		return p.LastRevision < from && !needed(p, stored) && !needed(p, running)
	})
	if len(pins) <= MaxPins {
		return pins
	}
	idle := slices.DeleteFunc(slices.Clone(pins), func(p v1alpha1.ChartPin) bool { return needed(p, running) })
	slices.SortStableFunc(idle, func(a, b v1alpha1.ChartPin) int { return cmp.Compare(a.LastRevision, b.LastRevision) })
	idle = idle[:min(len(idle), len(pins)-MaxPins)]
	return slices.DeleteFunc(pins, func(p v1alpha1.ChartPin) bool { return slices.Contains(idle, p) })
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
