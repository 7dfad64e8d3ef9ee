package artifact

import (
	"fmt"
	"slices"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file is to images and charts what edit.go is to sources.

// keepVersions gives the revision of an edit each version that the Bundle had and that its entry still admits.
func keepVersions(b, old *v1alpha1.Bundle) {
	status := &b.Status
	status.Versions = nil
	earlier := AllEntries(&old.Spec.Content)
	for _, e := range Entries(&b.Spec.Content) {
		before, existed := e.among(earlier)
		if !existed {
			status.Versions = append(status.Versions, v1alpha1.VersionStatus{Kind: e.Kind, Name: e.Name})
			continue
		}
		entry := before.StatusIn(&old.Status)
		entry.Name = e.Name
		entry.Held = before.holdIn(&old.Status)
		if before != e {
			entry.Failure = nil
		}
		had := lastVersionOf(before, old)
		if had != nil && e.keeps(b, before, had.Version) {
			kept := e.carried(b, *had, entry.Held)
			entry.Version = kept.Version
			entry.Held = e.holdAfterKeeping(kept.Version, entry.Held)
			status.VersionPins = withVersion(status.VersionPins, e, kept, status.Revision)
		}
		status.Versions = append(status.Versions, entry)
	}
	status.Versions = append(status.Versions, holdsOfExactCharts(&b.Spec.Content, old)...)
	keepFrozenCharts(b, old)
}

// holdAfterKeeping ends a hold that a hotfix has overtaken.
func (e Entry) holdAfterKeeping(version string, held *v1alpha1.VersionHold) *v1alpha1.VersionHold {
	if held != nil && e.Exact == "" && e.order().Above(version, held.Version) {
		return nil
	}
	return held
}

// holdsOfExactCharts returns the status of each chart of some content that has an exact version, and has a hold in
// a Bundle. Such a chart is not followed, but its hold must still be there when its range is put back.
func holdsOfExactCharts(content *v1alpha1.Content, b *v1alpha1.Bundle) (held []v1alpha1.VersionStatus) {
	earlier := AllEntries(&b.Spec.Content)
	for _, e := range AllEntries(content) {
		before, existed := e.among(earlier)
		if e.Kind != v1alpha1.ArtifactChart || e.Exact == "" || !existed {
			continue
		}
		if hold := before.holdIn(&b.Status); hold != nil {
			held = append(held, v1alpha1.VersionStatus{Kind: e.Kind, Name: e.Name, Version: e.Exact, Held: hold})
		}
	}
	return held
}

// keepFrozenCharts gives a chart whose range is replaced by the version that it has the digest that it has.
// Its tag may have been moved or deleted since.
func keepFrozenCharts(b, old *v1alpha1.Bundle) {
	status := &b.Status
	if b.Annotations[v1alpha1.AnnotationRollback] == fmt.Sprint(status.Revision) {
		// A rollback gets the digest of the revision that it returns to.
		return
	}
	earlier := Entries(&old.Spec.Content)
	for _, e := range AllEntries(&b.Spec.Content) {
		before, wasFollowed := e.among(earlier)
		if e.Kind != v1alpha1.ArtifactChart || !wasFollowed {
			continue
		}
		had := lastVersionOf(before, old)
		if had == nil || had.Version != e.Exact {
			continue
		}
		pin := e.Source(e.Exact, "").pin(Blob{Digest: had.Digest, Bytes: had.Bytes})
		pin.FirstRevision = status.Revision
		pin.LastRevision = status.Revision
		status.ChartPins = append(slices.Clip(status.ChartPins), pin)
	}
}

// among returns the entry with the same name and repository.
func (e Entry) among(entries []Entry) (Entry, bool) {
	for _, other := range entries {
		if e.Has(other.Resolved("", Blob{})) {
			return other, true
		}
	}
	return Entry{}, false
}

// lastVersionOf returns the version that a Bundle has of an entry. If an edit has left that unresolved,
// it returns the one from before.
func lastVersionOf(e Entry, b *v1alpha1.Bundle) *v1alpha1.ResolvedVersion {
	if latest := e.VersionIn(&b.Status, b.Status.Revision, &b.Spec.Content); latest != nil {
		return latest
	}
	for _, pin := range slices.Backward(b.Status.VersionPins) {
		if e.Has(pin.ResolvedVersion) && pin.Version == e.StatusIn(&b.Status).Version {
			return &pin.ResolvedVersion
		}
	}
	return nil
}

// keeps reports whether an entry goes on with the version that it had before an edit.
func (e Entry) keeps(b *v1alpha1.Bundle, before Entry, version string) bool {
	switch {
	case e.Exact != "":
		return version == e.Exact
	case e.IsPromoted(b) && (before.Exact != "" || before == e):
		// A hotfix stays until a promotion replaces it.
		return true
	}
	return e.order().Admits(version)
}

// carried returns the version that a Bundle's next revision gets of an entry for which there is nothing new.
func (e Entry) carried(
	b *v1alpha1.Bundle, had v1alpha1.ResolvedVersion, held *v1alpha1.VersionHold,
) v1alpha1.ResolvedVersion {
	if e.Exact != "" || e.IsPromoted(b) {
		// What was promoted together stays together.
		return had
	}
	return e.insteadOfFailed(had, held, &b.Status)
}

// returnToVersions gives the latest revision the versions of an earlier one.
func returnToVersions(b *v1alpha1.Bundle, earlier int64) ([]v1alpha1.VersionPin, error) {
	pins := b.Status.VersionPins
	for _, e := range Entries(&b.Spec.Content) {
		version := e.PinFor(pins, earlier)
		if version == nil {
			return nil, fmt.Errorf("the hub does not know which version revision %d had of the %s", earlier, e)
		}
		pins = withVersion(pins, e, *version, b.Status.Revision)
	}
	return pins, nil
}

// holdVersions notes the highest version of each entry that the Bundle has had since the revision that it returns to.
func holdVersions(b *v1alpha1.Bundle, earlier int64) {
	status := &b.Status
	for i, e := range Entries(&b.Spec.Content) {
		order, entry := e.order(), &status.Versions[i]
		entry.Version = e.PinFor(status.VersionPins, status.Revision).Version
		highest := entry.Version
		if entry.Held != nil && order.Above(entry.Held.Version, highest) {
			highest = entry.Held.Version
		} else {
			entry.Held = nil
		}
		for _, pin := range status.VersionPins {
			wasLeft := pin.LastRevision > earlier && e.Has(pin.ResolvedVersion) && order.Admits(pin.Version)
			if wasLeft && order.Above(pin.Version, highest) {
				highest = pin.Version
				entry.Held = &v1alpha1.VersionHold{Version: highest, Digest: pin.Digest, Reason: v1alpha1.ReasonRolledBack}
			}
		}
	}
}

// NextRevision raises a Bundle's revision with no change to its versions, for a preview that stores nothing.
func NextRevision(b *v1alpha1.Bundle) {
	old := *b
	b.Status.Revision++
	keepVersions(b, &old)
}
