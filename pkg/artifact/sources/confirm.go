package sources

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/artifact/git"
	"github.com/flotilla-dev/flotilla/pkg/artifact/repository"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxTagsBack is how many of the highest tags in a source's range are tried for the commit of an offer.
const maxTagsBack = 20

// Confirm asks a Bundle's own repositories, with its own credentials, whether it may take what is new in an offer.
// The offer has passed artifact.CheckOffer. With onlyForward, no source may go back to an earlier commit.
// It returns nil if all is well.
func (o *OnDemand) Confirm(
	ctx context.Context, b *v1alpha1.Bundle, offer *v1alpha1.Offer, onlyForward bool,
) *artifact.Failure {
	owner := manifest.Owner{Namespace: b.Namespace, Name: b.Name}
	for _, reading := range artifact.Readings(&b.Spec.Content) {
		commit, current := reading.CommitIn(offer), artifact.EntryOf(&b.Status, reading.Name).Commit
		if !reading.IsPromoted(b) || commit == current {
			continue
		}
		floor := ""
		if onlyForward {
			floor = current
		}
		err := o.confirmCommit(ctx, owner, reading, commit, floor)
		if err == nil {
			err = o.confirmForward(ctx, owner, reading, commit, floor)
		}
		if err != nil {
			return FailureOf(reading.Name, commit, err)
		}
	}
	for _, entry := range artifact.Entries(&b.Spec.Content) {
		if !entry.IsPromoted(b) {
			continue
		}
		offered, current := entry.OfferedIn(offer), entry.PinFor(b.Status.VersionPins, b.Status.Revision)
		if current != nil && *current == *offered {
			continue
		}
		if err := o.confirmVersion(ctx, owner, entry, offered.Digest); err != nil {
			return EntryFailure(entry, err)
		}
	}
	return nil
}

// confirmCommit returns an error unless the source's own ref leads to a commit. A server gives out any commit
// that it has, that of a pull request too, so fetching one proves nothing. floor is as for findInRange.
func (o *OnDemand) confirmCommit(
	ctx context.Context, owner manifest.Owner, reading artifact.Reading, commit, floor string,
) error {
	grant, err := Authorize(ctx, o.directory, owner.Namespace, reading.URL)
	if err != nil {
		return err
	}
	ref := RefOf(reading)
	var head checkout.Target
	err = o.reader.Talk(ctx, owner, grant, func(remote checkout.Remote) (err error) {
		if ref.Version != "" {
			return findInRange(ctx, remote, ref.Version, commit, floor)
		}
		head, err = remote.Resolve(ctx, ref)
		return err
	})
	if err != nil || ref.Version != "" {
		return err
	}
	reachable, err := o.descends(ctx, owner, reading.URL, commit, head.ID)
	if err == nil && !reachable {
		return checkout.Faultf("it is not reachable from this Bundle's ref, %s", head.Name)
	}
	return err
}

// findInRange returns an error unless one of the highest tags in a range names a commit. floor is empty, or
// a commit whose tag must not be higher.
func findInRange(ctx context.Context, remote checkout.Remote, versions, commit, floor string) error {
	notInRange := checkout.Faultf("none of the %d highest tags in the range %s names it", maxTagsBack, versions)
	remaining := versions
	for range maxTagsBack {
		target, err := remote.Resolve(ctx, checkout.Ref{Version: remaining})
		if _, isFault := errors.AsType[*checkout.Fault](err); isFault {
			return notInRange
		}
		if err != nil || target.ID == commit {
			return err
		}
		if target.ID == floor {
			return checkout.Faultf("it is not above %s, so only a person promotes it", path.Base(target.Name))
		}
		version, isVersion := checkout.ParseVersion(path.Base(target.Name))
		if !isVersion {
			return notInRange
		}
		// Leaving one version out admits nothing that the range did not.
		remaining = strings.ReplaceAll(remaining+"||", "||", ", !="+version.String()+"||")
		remaining = strings.TrimSuffix(remaining, "||")
	}
	return notInRange
}

// confirmForward returns an error if a commit comes before the one that the Bundle has, which may be empty.
func (o *OnDemand) confirmForward(
	ctx context.Context, owner manifest.Owner, reading artifact.Reading, commit, current string,
) error {
	if !checkout.IsCommit(current) {
		return nil
	}
	isEarlier, err := o.descends(ctx, owner, reading.URL, commit, current)
	if isEarlier {
		return checkout.Faultf("it comes before %s, so only a person promotes it", artifact.Abbreviate(current))
	}
	if errors.Is(err, git.ErrNoCommit) {
		// A forced push has dropped the Bundle's commit for good. To wait for it would end all promotions.
		return nil
	}
	return err
}

// confirmVersion goes by the digest, because the tag may have been moved or deleted since the other Bundle took it.
func (o *OnDemand) confirmVersion(
	ctx context.Context, owner manifest.Owner, entry artifact.Entry, digest string,
) error {
	grant, err := AuthorizeEntry(ctx, o.directory, owner.Namespace, entry)
	if err != nil {
		return err
	}
	if entry.Kind == v1alpha1.ArtifactChart {
		// The hub has the archive, from this very repository. What is left to show is that the Bundle may read there.
		_, err := o.reader.List(ctx, owner, grant, entry)
		return err
	}
	return o.reader.Talk(ctx, owner, grant, func(remote checkout.Remote) error {
		return remote.(*repository.Registry).CheckManifest(ctx, digest)
	})
}
