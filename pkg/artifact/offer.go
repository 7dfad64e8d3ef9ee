package artifact

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file says what may be promoted. The Bundle that is promoted from is called the upstream one.
// Its writer is not trusted, so all that it has is held to the spec of the Bundle that takes it.

// UpstreamOf returns the Bundle that another promotes from, or false if there is none. b may be nil.
func UpstreamOf(b *v1alpha1.Bundle) (manifest.Owner, bool) {
	if b == nil || b.Spec.PromoteFrom == nil {
		return manifest.Owner{}, false
	}
	from := b.Spec.PromoteFrom
	switch {
	case from.Kind == v1alpha1.KindClusterBundle || b.Namespace == "":
		return manifest.Owner{Name: from.Name}, true
	case from.Namespace == "":
		return manifest.Owner{Namespace: b.Namespace, Name: from.Name}, true
	}
	return manifest.Owner{Namespace: from.Namespace, Name: from.Name}, true
}

// soakedAt returns when a revision has been good for a soak, or will have been. It returns false if it never will.
func soakedAt(good v1alpha1.GoodRevision, soak time.Duration) (time.Time, bool) {
	switch {
	case good.RolledBack:
		return time.Time{}, false
	case durationOf(good.Lasted) >= soak:
		return time.Time{}, true
	case good.Since == nil:
		return time.Time{}, false
	}
	return good.Since.Add(soak), true
}

// latestSoaked returns the latest upstream revision that a Bundle may take, or nil.
func latestSoaked(b, upstream *v1alpha1.Bundle, now time.Time) *v1alpha1.GoodRevision {
	for _, good := range slices.Backward(upstream.Status.GoodRevisions) {
		at, soaks := soakedAt(good, durationOf(b.Spec.PromoteFrom.Soak))
		if soaks && !now.Before(at) {
			return &good
		}
	}
	return nil
}

// Promotable returns the upstream revision with a number or, with 0, the latest that has soaked.
// passedOver is that latest one, if it is not the one returned. The error says why a Bundle may not take it.
func Promotable(
	b, upstream *v1alpha1.Bundle, number int64, now time.Time,
) (_ v1alpha1.GoodRevision, passedOver int64, _ error) {
	from, _ := UpstreamOf(b)
	goods := upstream.Status.GoodRevisions
	latest := latestSoaked(b, upstream, now)
	switch {
	case latest != nil && (number == 0 || number == latest.Revision):
		return *latest, 0, nil
	case len(goods) == 0:
		return v1alpha1.GoodRevision{}, 0, fmt.Errorf("no revision of %s has been Ready in all its members yet", from)
	case number == 0:
		number = goods[len(goods)-1].Revision
	}
	i := slices.IndexFunc(goods, func(good v1alpha1.GoodRevision) bool { return good.Revision == number })
	if i < 0 {
		const notGood = "revision %d of %s has not been Ready in all its members, or is no longer kept"
		return v1alpha1.GoodRevision{}, 0, fmt.Errorf(notGood, number, from)
	}
	good, soak := goods[i], durationOf(b.Spec.PromoteFrom.Soak)
	at, soaks := soakedAt(good, soak)
	switch {
	case good.RolledBack:
		return good, 0, fmt.Errorf("revision %d of %s was rolled back", number, from)
	case !soaks:
		return good, 0, fmt.Errorf("revision %d of %s has not stayed good for %s", number, from, soak)
	case now.Before(at):
		return good, 0, errors.New(soaksUntil(from, number, at))
	}
	return good, latest.Revision, nil
}

func soaksUntil(from manifest.Owner, number int64, end time.Time) string {
	return fmt.Sprintf("revision %d of %s soaks until %s", number, from, end.UTC().Format(time.RFC3339))
}

// Supply is all commits and versions of one upstream revision.
type Supply struct {
	commits []v1alpha1.SourceCommit
	// urls has the URL of each source, by its name.
	urls     map[string]string
	versions []v1alpha1.ResolvedVersion
}

// SupplyOf goes by the pins of the upstream status, because admission guards those and not what a revision lists.
func SupplyOf(upstream *v1alpha1.Bundle, revision *v1alpha1.BundleRevision) (*Supply, error) {
	status, content := &upstream.Status, &revision.Content
	_, commits, complete := FromSources(status.SourcePins, revision.Revision, content)
	supply := &Supply{commits: commits, urls: map[string]string{}}
	for _, source := range content.Sources {
		supply.urls[source.Name] = source.URL
	}
	hasOwnVersion := func(entry v1alpha1.MemberValues) bool { return entry.Version != "" }
	for i := range content.Charts {
		if spec := &content.Charts[i]; slices.ContainsFunc(spec.MemberValues, hasOwnVersion) {
			return nil, fmt.Errorf("the chart %s has a version in memberValues, so its own may have run nowhere", spec.Name)
		}
	}
	for _, e := range AllEntries(content) {
		version := e.VersionIn(status, revision.Revision, content)
		if version == nil {
			complete = false
			break
		}
		supply.versions = append(supply.versions, *version)
	}
	if !complete || revision.Labels[v1alpha1.LabelBundleUID] != string(upstream.UID) {
		return nil, errors.New("the hub no longer knows all of its commits and versions")
	}
	return supply, nil
}

// OfferOf returns what a Bundle would take from a good upstream revision. It takes all that it promotes or nothing,
// because only that has run together. Whether a commit is reachable is for the repository to say.
func OfferOf(b *v1alpha1.Bundle, good v1alpha1.GoodRevision, supply *Supply) (*v1alpha1.Offer, error) {
	from, _ := UpstreamOf(b)
	offer := &v1alpha1.Offer{From: from.String(), Revision: good.Revision}
	for _, reading := range Readings(&b.Spec.Content) {
		commit := commitOf(supply.commits, reading.Name)
		if !reading.IsPromoted(b) || commit == nil || !integration.SameRepository(supply.urls[reading.Name], reading.URL) {
			continue
		}
		// A later commit that changes nothing upstream is as good, and may change what this Bundle reads.
		later := commitOf(good.Commits, reading.Name)
		if later != nil && later.Commit != commit.Commit {
			commit = later
		}
		offer.Commits = append(offer.Commits, *commit)
	}
	for _, e := range Entries(&b.Spec.Content) {
		i := slices.IndexFunc(supply.versions, e.Has)
		if e.IsPromoted(b) && i >= 0 {
			version := supply.versions[i]
			version.Name = e.Name
			offer.Versions = append(offer.Versions, version)
		}
	}
	offer.ID = idOf(offer)
	return offer, CheckOffer(b, offer)
}

func idOf(offer *v1alpha1.Offer) string {
	var parts []string
	for _, commit := range offer.Commits {
		parts = append(parts, commit.Source, commit.Commit)
	}
	for _, version := range offer.Versions {
		parts = append(parts, version.Name, version.Repository, version.Version, version.Digest)
	}
	return shortDigest(parts)
}

func commitOf(commits []v1alpha1.SourceCommit, source string) *v1alpha1.SourceCommit {
	for i := range commits {
		if commits[i].Source == source {
			return &commits[i]
		}
	}
	return nil
}

// CommitIn returns the commit that an offer has for the source, or "".
func (r Reading) CommitIn(offer *v1alpha1.Offer) string {
	if commit := commitOf(offer.Commits, r.Name); commit != nil {
		return commit.Commit
	}
	return ""
}

// OfferedIn returns the version that an offer has for the entry, or nil.
func (e Entry) OfferedIn(offer *v1alpha1.Offer) *v1alpha1.ResolvedVersion {
	if i := slices.IndexFunc(offer.Versions, e.Has); i >= 0 {
		return &offer.Versions[i]
	}
	return nil
}

// CheckOffer returns why a Bundle's present spec does not allow an offer, if it does not.
func CheckOffer(b *v1alpha1.Bundle, offer *v1alpha1.Offer) error {
	from, promotes := UpstreamOf(b)
	if !promotes || from.String() != offer.From {
		return fmt.Errorf("promoteFrom does not name %s", offer.From)
	}
	where := fmt.Sprintf("revision %d of %s", offer.Revision, from)
	for _, reading := range Readings(&b.Spec.Content) {
		commit := reading.CommitIn(offer)
		switch {
		case !reading.IsPromoted(b):
		case commit == "":
			const lacks = "%s has no source %s with the same repository; add it there, or name a tag or commit here"
			return fmt.Errorf(lacks, where, reading.Name)
		case !reading.isWholeID(commit):
			return fmt.Errorf("%s has no full commit or digest for the source %s", where, reading.Name)
		}
	}
	for _, e := range Entries(&b.Spec.Content) {
		version := e.OfferedIn(offer)
		switch {
		case !e.IsPromoted(b):
		case version == nil:
			const lacks = "%s has no %s with the same repository; add it there, or name an exact version here"
			return fmt.Errorf(lacks, where, e)
		case !e.order().Admits(version.Version):
			return fmt.Errorf("%s has %s of the %s, which is outside %s", where, version.Version, e, e.Wanted())
		}
	}
	return nil
}

// isWholeID reports whether the source's repository takes a text for a commit or a digest. It would take any other
// for the name of a branch or a tag, which can lead anywhere.
func (r Reading) isWholeID(text string) bool {
	if strings.HasPrefix(strings.ToLower(r.URL), integration.SchemeOCI+":") {
		return chart.IsDigest(text)
	}
	return checkout.IsCommit(text)
}

// isNewTo reports whether an offer has any commit or version that a Bundle's latest revision has not.
func isNewTo(b *v1alpha1.Bundle, offer *v1alpha1.Offer) bool {
	status := &b.Status
	for _, reading := range Readings(&b.Spec.Content) {
		if reading.IsPromoted(b) && reading.CommitIn(offer) != EntryOf(status, reading.Name).Commit {
			return true
		}
	}
	for _, e := range Entries(&b.Spec.Content) {
		has := e.PinFor(status.VersionPins, status.Revision)
		if e.IsPromoted(b) && (has == nil || *has != *e.OfferedIn(offer)) {
			return true
		}
	}
	return false
}

// AsIfPromoted changes a Bundle for a preview. Its next revision has the versions of an offer, and lacks the pins
// of the offer's commits, which status.sources names.
func AsIfPromoted(b *v1alpha1.Bundle, offer *v1alpha1.Offer) {
	NextRevision(b)
	status := &b.Status
	for _, e := range Entries(&b.Spec.Content) {
		if e.IsPromoted(b) {
			status.VersionPins = withVersion(status.VersionPins, e, *e.OfferedIn(offer), status.Revision)
		}
	}
	status.SourcePins = slices.DeleteFunc(slices.Clone(status.SourcePins), func(pin v1alpha1.SourcePin) bool {
		return commitOf(offer.Commits, pin.Source) != nil
	})
	status.Sources = nil
	for _, commit := range offer.Commits {
		status.Sources = append(status.Sources, v1alpha1.SourceStatus{Name: commit.Source, Commit: commit.Commit})
	}
}
