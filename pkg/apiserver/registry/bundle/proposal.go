package bundle

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/masking"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/readers"
	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/artifact/git"
	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// proposal asks for a preview with one repository read at another ref, such as that of a pull request.
type proposal struct {
	repository, ref string
}

// proposalIn returns what the annotations of a posted Bundle propose, or nil.
func proposalIn(posted *v1alpha1.Bundle) (*proposal, field.ErrorList) {
	repository, hasRepository := posted.Annotations[v1alpha1.AnnotationPreviewRepository]
	ref, hasRef := posted.Annotations[v1alpha1.AnnotationPreviewRef]
	if !hasRepository && !hasRef {
		return nil, nil
	}
	var errs field.ErrorList
	path := field.NewPath("metadata", "annotations")
	if _, err := integration.ParseSource(repository); err != nil {
		at := path.Key(v1alpha1.AnnotationPreviewRepository)
		errs = append(errs, field.Invalid(at, field.OmitValueType{}, err.Error()))
	}
	// A digest is the one kind of ref that has a colon.
	if !git.IsRefName(strings.TrimPrefix(ref, "sha256:")) {
		const detail = "must be a branch, a tag, a commit, a digest, or a name such as refs/pull/7/head"
		errs = append(errs, field.Invalid(path.Key(v1alpha1.AnnotationPreviewRef), field.OmitValueType{}, detail))
	}
	return &proposal{repository, ref}, errs
}

// applyTo changes nothing but the ref of the sources that read the repository. So the hub calls no address, and uses
// no credential, that the Bundle does not have.
func (p *proposal) applyTo(b *v1alpha1.Bundle) {
	b.Spec.Sources = slices.Clone(b.Spec.Sources)
	var changed []string
	for i := range b.Spec.Sources {
		source := &b.Spec.Sources[i]
		if integration.SameRepository(source.URL, p.repository) {
			source.Ref = &v1alpha1.SourceRef{Name: p.ref}
			changed = append(changed, source.Name)
		}
	}
	readAnew(b, changed)
}

// catchUp gives a stored Bundle the commits of the repository that wait to be promoted to it, which are none of the
// proposal's doing. If the proposal ends the promotion, those commits would arrive with it, and so they are left out.
func (p *proposal) catchUp(stored, proposed *v1alpha1.Bundle) {
	var promoted []string
	for _, reading := range artifact.Readings(&stored.Spec.Content) {
		if reading.IsPromoted(stored) && integration.SameRepository(reading.URL, p.repository) {
			promoted = append(promoted, reading.Name)
		}
	}
	if len(promoted) > 0 && proposed.Spec.PromoteFrom != nil {
		readAnew(stored, promoted)
	}
}

// readAnew has a preview read some sources at their refs as those are now, and wait for no promotion.
func readAnew(b *v1alpha1.Bundle, sources []string) {
	b.Status.SourcePins = slices.DeleteFunc(slices.Clone(b.Status.SourcePins), func(pin v1alpha1.SourcePin) bool {
		return slices.Contains(sources, pin.Source)
	})
	artifact.NextRevision(b)
	b.Spec.PromoteFrom = nil
}

// previewProposal compares a Bundle, as it is with a proposal, with the stored one.
func (p *preview) previewProposal(ctx context.Context, b *v1alpha1.Bundle, asked *proposal) (*v1alpha1.Preview, error) {
	stored, err := p.bundles.stored(ctx, b.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if stored != nil {
		asked.catchUp(stored, b)
	}
	asked.applyTo(b)
	result, err := p.previewer.PreviewProposal(ctx, b, stored)
	if err != nil {
		return nil, err
	}
	for i := range result.Bundles {
		if err := p.maskDefined(ctx, &result.Bundles[i].Raw); err != nil {
			return nil, fmt.Errorf("masking a Bundle that is delivered: %w", err)
		}
	}
	return result, nil
}

// maskDefined masks the manifest of a Bundle, unless the caller would see the secrets of the stored one.
func (p *preview) maskDefined(ctx context.Context, raw *[]byte) error {
	object, err := manifest.Decode(*raw)
	if err != nil {
		return err
	}
	mask := readers.Mask{Authorizer: p.mask.Authorizer, Resource: strings.ToLower(manifest.Text(object, "kind")) + "s"}
	metadata := manifest.Map(object, "metadata")
	if mask.SeesSecretsOf(ctx, manifest.Text(metadata, "namespace"), manifest.Text(metadata, "name")) {
		return nil
	}
	masking.Delivered(object)
	*raw, err = json.Marshal(object)
	return err
}
