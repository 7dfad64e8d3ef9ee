package sources

import (
	"context"
	"errors"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/checkout"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/integration/call"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// List returns the versions that the repository of an image or a chart has.
func (r *Reader) List(
	ctx context.Context, owner manifest.Owner, grant Grant, entry artifact.Entry,
) (*artifact.Listing, error) {
	versions, err := r.turns.ListVersions(ctx, owner, grant.Access, entry.Chart)
	if err != nil {
		return nil, err
	}
	return artifact.NewListing(versions), nil
}

// ImageDigest returns the digest that a tag has now. For an image with several platforms, it is that of their index.
func (r *Reader) ImageDigest(ctx context.Context, owner manifest.Owner, grant Grant, tag string) (string, error) {
	var target checkout.Target
	err := r.Talk(ctx, owner, grant, func(remote checkout.Remote) (err error) {
		target, err = remote.Resolve(ctx, checkout.Ref{Tag: tag})
		return err
	})
	return target.ID, err
}

// EntryFailure is FailureOf for an image or a chart.
func EntryFailure(entry artifact.Entry, err error) *artifact.Failure {
	if _, isFault := errors.AsType[*checkout.Fault](err); isFault {
		return entry.Failure(v1alpha1.ReasonSourceInvalid, err)
	}
	if budget.IsLimit(err) {
		return entry.Failure(v1alpha1.ReasonLimitExceeded, err)
	}
	return entry.Failure(v1alpha1.ReasonSourceUnavailable, call.Cause(err))
}

// FirstVersion returns the version that the controller would give an entry which has none yet.
// That of a chart lacks the digest, which only its archive can tell.
func (o *OnDemand) FirstVersion(
	ctx context.Context, owner manifest.Owner, entry artifact.Entry,
) (v1alpha1.ResolvedVersion, *artifact.Failure) {
	var listing *artifact.Listing
	grant, err := AuthorizeEntry(ctx, o.directory, owner.Namespace, entry)
	if err == nil && entry.Exact == "" {
		listing, err = o.reader.List(ctx, owner, grant, entry)
	}
	if err != nil {
		return v1alpha1.ResolvedVersion{}, EntryFailure(entry, err)
	}
	version, failure := entry.FirstVersion(listing)
	if failure != nil || entry.Kind == v1alpha1.ArtifactChart {
		return entry.Resolved(version, artifact.Blob{}), failure
	}
	digest, err := o.reader.ImageDigest(ctx, owner, grant, version)
	if err != nil {
		return v1alpha1.ResolvedVersion{}, EntryFailure(entry, err)
	}
	return entry.Resolved(version, artifact.Blob{Digest: digest}), nil
}
