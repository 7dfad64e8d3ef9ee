package artifact

import (
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file says which commits and versions the revision of an edit or a rollback has. That is settled in the
// write itself, from the Bundle's own status, so neither needs a repository.

// EntryOf returns the status of a source, which is empty but for its name if there is none.
func EntryOf(status *v1alpha1.BundleStatus, name string) v1alpha1.SourceStatus {
	for _, entry := range status.Sources {
		if entry.Name == name {
			return entry
		}
	}
	return v1alpha1.SourceStatus{Name: name}
}

// readingNamed returns the reading of a source, if some content has one of that name.
func readingNamed(content *v1alpha1.Content, name string) (Reading, bool) {
	for _, reading := range Readings(content) {
		if reading.Name == name {
			return reading, true
		}
	}
	return Reading{}, false
}

// KeepPins gives the revision that an edit has just made the commits and versions that the Bundle had, as far as
// they still fit. The others are left for the controller to resolve.
func KeepPins(b, old *v1alpha1.Bundle) {
	keepSources(b, old)
	keepVersions(b, old)
}

// keepSources keeps the commit of each source from which the Bundle reads the same as before.
func keepSources(b, old *v1alpha1.Bundle) {
	status := &b.Status
	status.Sources = nil
	status.SourcePins = slices.Clone(status.SourcePins)
	for _, reading := range Readings(&b.Spec.Content) {
		entry := EntryOf(&old.Status, reading.Name)
		before, existed := readingNamed(&old.Spec.Content, reading.Name)
		if !existed || before.Digest() != reading.Digest() {
			entry.Failure = nil
		}
		if !existed || before.URL != reading.URL || before.Wanted() != reading.Wanted() {
			entry.Held = nil
			entry.Waiting = ""
			// A promoted source is read at the commit in status. A hotfix stays until a promotion replaces it.
			endsHotfix := existed && before.URL == reading.URL && before.isExact() &&
				before.PinFor(old.Status.SourcePins, old.Status.Revision) != nil
			if reading.IsPromoted(b) && !endsHotfix {
				entry.Commit = ""
			}
		}
		// A source that was removed and comes back has no commit in status. Its pin may be months old.
		last := lastPinOf(status.SourcePins, reading.Name)
		if entry.Commit != "" && last != nil && last.SpecDigest == reading.Digest() {
			last.LastRevision = status.Revision
		}
		status.Sources = append(status.Sources, entry)
	}
}

func lastPinOf(pins []v1alpha1.SourcePin, source string) *v1alpha1.SourcePin {
	for i := range slices.Backward(pins) {
		if pins[i].Source == source {
			return &pins[i]
		}
	}
	return nil
}

// ReturnTo gives a Bundle's latest revision, which has the content of an earlier one, that one's commits and versions.
func ReturnTo(b *v1alpha1.Bundle, earlier int64) error {
	pins := b.Status.SourcePins
	for _, reading := range Readings(&b.Spec.Content) {
		pin := reading.PinFor(pins, earlier)
		if pin == nil {
			return fmt.Errorf("the hub does not have what revision %d took from the source %s", earlier, reading.Name)
		}
		pins = withPin(pins, *pin, b.Status.Revision)
	}
	versions, err := returnToVersions(b, earlier)
	if err != nil {
		return err
	}
	b.Status.SourcePins = pins
	b.Status.VersionPins = versions
	return nil
}

// SamePins reports whether two revisions with the same content have the same of their sources, and the same versions.
func SamePins(status *v1alpha1.BundleStatus, content *v1alpha1.Content, one, other int64) bool {
	first, _ := Followed(status, one, content)
	second, _ := Followed(status, other, content)
	return slices.Equal(first, second)
}

// HoldWhatWasLeft notes, after ReturnTo, what the rollback has left, so that it is neither taken again nor promoted.
func HoldWhatWasLeft(b, old *v1alpha1.Bundle, earlier int64) {
	holdSources(b, old)
	holdVersions(b, earlier)
	for i := range b.Status.GoodRevisions {
		good := &b.Status.GoodRevisions[i]
		good.RolledBack = good.RolledBack || good.Revision > earlier
	}
}

func holdSources(b, old *v1alpha1.Bundle) {
	for i, reading := range Readings(&b.Spec.Content) {
		returned := reading.PinFor(b.Status.SourcePins, b.Status.Revision)
		was := EntryOf(&old.Status, reading.Name)
		left := reading.PinFor(old.Status.SourcePins, old.Status.Revision)
		// If the rollback changes what is read, only the controller can tell what the source yields for that.
		hold := &v1alpha1.SourceHold{}
		switch {
		case left != nil && was.Held != nil:
			// The source still yields what the first of several rollbacks has left.
			hold = was.Held
		case left != nil:
			hold = &v1alpha1.SourceHold{Commit: was.Commit, Digest: Yield(left.Artifacts)}
		}
		entry := &b.Status.Sources[i]
		entry.Commit = returned.Commit
		entry.Held = hold
		if hold.Digest == Yield(returned.Artifacts) {
			entry.Commit = hold.Commit
			entry.Held = nil
		}
	}
}
