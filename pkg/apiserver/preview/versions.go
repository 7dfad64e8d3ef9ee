package preview

import (
	"context"
	"errors"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Confirm asks a Bundle's repositories whether a person may promote an offer. It returns nil if so.
func (p *Previewer) Confirm(ctx context.Context, b *v1alpha1.Bundle, offer *v1alpha1.Offer) *artifact.Failure {
	return p.sources.Confirm(ctx, b, offer, false)
}

// awaitingPromotion is the problem of a Bundle that lacks what only a promotion can give it.
func awaitingPromotion(what string) error {
	return &plan.Problem{Reason: v1alpha1.ReasonAwaitingPromotion, Message: "the " + what + " has not been promoted yet"}
}

// resolveVersions returns the latest revision's images, and its charts with a range. As for the controller, each keeps
// its version if it has one, and else gets the highest. An error is a *plan.Problem.
func (t *trial) resolveVersions(held *heldArtifacts) ([]template.Artifact, error) {
	var opened []template.Artifact
	for _, entry := range artifact.Entries(&t.bundle.Spec.Content) {
		version, err := t.versionOf(entry, held)
		if problem, isProblem := errors.AsType[*plan.Problem](err); isProblem {
			return nil, problem
		}
		if err != nil {
			return nil, problemOf(entry.Failure(v1alpha1.ReasonSourceUnavailable, err))
		}
		opened = append(opened, open(entry.ArtifactOf(version), held.byDigest[version.Digest], nil))
	}
	return opened, nil
}

// versionOf also has the archive of a chart held.
func (t *trial) versionOf(entry artifact.Entry, held *heldArtifacts) (v1alpha1.ResolvedVersion, error) {
	isChart := entry.Kind == v1alpha1.ArtifactChart
	pinned := entry.PinFor(t.bundle.Status.VersionPins, t.bundle.Status.Revision)
	switch {
	case pinned != nil && isChart:
		return *pinned, t.hold(held, entry.Source(pinned.Version, pinned.Digest), pinned.Bytes)
	case pinned != nil:
		return *pinned, nil
	case entry.IsPromoted(t.bundle):
		return v1alpha1.ResolvedVersion{}, awaitingPromotion(entry.String())
	}
	first, failure := t.sources.FirstVersion(t.ctx, t.owner(), entry)
	switch {
	case failure != nil:
		return first, problemOf(failure)
	case !isChart:
		return first, nil
	}
	data, err := t.fetcher.Fetch(t.ctx, t.owner(), entry.Source(first.Version, ""))
	if err != nil {
		return first, err
	}
	blob, err := held.add(data)
	return entry.Resolved(first.Version, blob), err
}
