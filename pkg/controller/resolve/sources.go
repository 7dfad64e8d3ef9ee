package resolve

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/archives"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// followed returns what status has pinned for a revision of its sources, its images and its charts with a range.
// The error is a *plan.Wait while they are being read for the first time, and else a *plan.Problem.
func followed(bundle *v1alpha1.Bundle, revision int64, content *v1alpha1.Content) ([]v1alpha1.Artifact, error) {
	status := &bundle.Status
	artifacts, complete := artifact.Followed(status, revision, content)
	switch {
	case complete:
		return artifacts, nil
	case revision != status.Revision:
		return nil, unavailable("status does not say what revision %d took from its repositories; "+
			"the member is left as it is until it gets another", revision)
	case bundle.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete:
		return nil, unavailable("the restore has not come to the Bundle's sources yet")
	case bundle.DeletionTimestamp != nil:
		return nil, unavailable("the Bundle was deleted before its sources had been read")
	}
	for _, source := range status.Sources {
		if source.Failure != nil {
			return nil, unavailable("%s", source.Failure.Message)
		}
	}
	for _, entry := range artifact.Entries(content) {
		failure := entry.StatusIn(status).Failure
		if failure != nil && entry.PinFor(status.VersionPins, revision) == nil {
			return nil, unavailable("%s", failure.Message)
		}
	}
	if problem := awaitedPromotion(bundle); problem != nil {
		return nil, problem
	}
	return nil, &plan.Wait{For: "its sources and versions to be read"}
}

// awaitedPromotion returns the problem of a latest revision that stays unresolved until a promotion, or nil.
func awaitedPromotion(bundle *v1alpha1.Bundle) *plan.Problem {
	promotion := bundle.Status.Promotion
	if promotion == nil || bundle.Spec.PromoteFrom == nil {
		return nil
	}
	text := "it has yet to be promoted to"
	if promotion.Message != "" {
		text += ": " + promotion.Message
	}
	isRefused := promotion.Reason == v1alpha1.ReasonPromotionRefused || promotion.Reason == v1alpha1.ReasonPromotionCycle
	switch {
	case isRefused:
		return &plan.Problem{Reason: v1alpha1.ReasonPromotionRefused, Message: text}
	case !artifact.AwaitsPromotion(bundle):
		return nil
	case bundle.Spec.PromoteFrom.Automatic && !artifact.PolicyOf(bundle).Paused:
		return &plan.Problem{Reason: v1alpha1.ReasonSoaking, Message: text}
	}
	return &plan.Problem{Reason: v1alpha1.ReasonAwaitingPromotion, Message: text}
}

func unavailable(format string, arguments ...any) error {
	return &plan.Problem{Reason: v1alpha1.ReasonSourceUnavailable, Message: fmt.Sprintf(format, arguments...)}
}

// FollowedPins returns the pins of sources and versions that a Bundle's status still needs.
// stored returns the numbers of its stored revisions.
func FollowedPins(
	bundle *v1alpha1.Bundle, stored func(manifest.Owner) []int64,
) ([]v1alpha1.SourcePin, []v1alpha1.VersionPin) {
	status := &bundle.Status
	isRestoring := bundle.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete
	if len(status.SourcePins)+len(status.VersionPins) == 0 || bundle.DeletionTimestamp != nil || isRestoring {
		return status.SourcePins, status.VersionPins
	}
	// All revisions within the history limit count as stored, because the informer may not have seen them yet.
	from := status.Revision - int64(ptr.Deref(bundle.Spec.RevisionHistoryLimit, 0))
	inUse := append(plan.RevisionsOf(bundle), status.LastGoodRevision)
	numbers := stored(plan.OwnerOf(bundle))
	return artifact.RetainSources(status.SourcePins, from, numbers, inUse),
		artifact.RetainVersions(status.VersionPins, from, numbers, inUse)
}

// Store keeps what was built from a source in the hub. A pin must follow soon, or it is collected.
func (r *Resolver) Store(ctx context.Context, data []byte) error { return r.collector.store(ctx, data) }

// OpenBuilt gives an artifact of a source its bytes or, if it is a chart, the way to them.
// The error is a *plan.Problem if the hub has lost them.
func (r *Resolver) OpenBuilt(
	ctx context.Context, owner manifest.Owner, a v1alpha1.Artifact,
) (template.Artifact, error) {
	opened := template.Artifact{Artifact: a}
	if a.Kind == v1alpha1.ArtifactChart {
		opened.Read = func(ctx context.Context) ([]byte, error) { return r.readBuilt(ctx, owner, a) }
		return opened, nil
	}
	var err error
	opened.Data, err = r.readBuilt(ctx, owner, a)
	if errors.Is(err, archives.ErrMissing) {
		return opened, unavailable("the hub has lost what was built for %s, "+
			"and its source does not yield that now", a.Name)
	}
	return opened, err
}

// readBuilt returns the bytes of an artifact. If the hub has lost them, and the source still yields the same,
// it stores them again.
func (r *Resolver) readBuilt(ctx context.Context, owner manifest.Owner, a v1alpha1.Artifact) ([]byte, error) {
	data, err := archives.Read(ctx, r.Parts, a.Digest, a.Bytes)
	if !errors.Is(err, archives.ErrMissing) {
		return data, err
	}
	data = r.Built(owner, a.Digest)
	if data == nil {
		return nil, err
	}
	return data, r.collector.store(ctx, data)
}
