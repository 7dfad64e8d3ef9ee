package bundle

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/readers"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/registry/revision"
	"github.com/flotilla-dev/flotilla/pkg/apiserver/validation"
	"github.com/flotilla-dev/flotilla/pkg/artifact"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// previewTime, with the wait for a place, stays below the 34 seconds after which the generic server gives up.
const previewTime = 28 * time.Second

// Previewer says what a Bundle would change in the members.
type Previewer interface {
	// Preview is given a Bundle as it would be stored. One with no namespace is a ClusterBundle.
	// If hideHost is true, the answer shows no value of a host object.
	Preview(ctx context.Context, b *v1alpha1.Bundle, hideHost bool) (*v1alpha1.Preview, error)
	// PreviewProposal compares such a Bundle, whose content is not trusted, with the stored one, which may be nil.
	PreviewProposal(ctx context.Context, b, stored *v1alpha1.Bundle) (*v1alpha1.Preview, error)
	// CheckCharts says why the charts of such a Bundle cannot be rendered, and where that could not be tried.
	CheckCharts(ctx context.Context, b *v1alpha1.Bundle) (failures, warnings []string, _ error)
	// Moves says how the next decision about a stored Bundle would change its places and shares.
	Moves(ctx context.Context, b *v1alpha1.Bundle) (_ []v1alpha1.Move, warnings []string, _ error)
}

// preview writes the posted Bundle as a dry run, or reads the stored one, and hands the result to the Previewer.
type preview struct {
	bundles   *resource
	revisions *revision.Storage
	keeper    Gatekeeper
	writer    writer
	previewer Previewer
	mask      readers.Mask
	offers    offers
}

var _ interface {
	rest.NamedCreater
	rest.StorageMetadata
} = (*preview)(nil)

func (p *preview) New() runtime.Object { return p.bundles.New() }

func (*preview) Destroy() {}

func (*preview) ProducesMIMETypes(string) []string { return nil }

func (*preview) ProducesObject(string) any { return v1alpha1.Preview{} }

func (p *preview) Create(
	ctx context.Context, name string, object runtime.Object, admit rest.ValidateObjectFunc, _ *metav1.CreateOptions,
) (runtime.Object, error) {
	posted := of(object)
	if err := accept(ctx, p.bundles.kind, name, object.(named), validation.Screened(&posted.Spec.Content),
		rest.ValidateAllObjectFunc); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, previewTime)
	defer cancel()
	defer context.AfterFunc(budget.RequestOf(ctx).Context, cancel)()

	proposed, errs := proposalIn(posted)
	if len(errs) > 0 {
		return nil, invalid(p.bundles.kind, name, errs)
	}
	isReview := posted.Annotations[v1alpha1.AnnotationPreviewRevision] != ""
	find := p.dryRun
	if isReview {
		find = p.storedWithRevision
	}
	b, err := find(ctx, posted)
	if err != nil {
		return nil, err
	}
	// Admission sees what is to be previewed: valid, and with the status that says which revisions members run.
	*posted = *b
	if err := admit(ctx, object); err != nil {
		return nil, err
	}
	var result *v1alpha1.Preview
	if proposed != nil {
		result, err = p.previewProposal(ctx, b, proposed)
	} else {
		result, err = p.previewer.Preview(ctx, b, isReview && !p.keeper.MayReadHost(ctx, b))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, apierrors.NewTimeoutError(fmt.Sprintf("a preview may take at most %s", previewTime), 0)
	}
	if err != nil {
		return nil, err
	}
	result.Namespace = b.Namespace
	result.Name = name
	if isReview {
		// Any other preview is of a spec that the caller has sent.
		p.maskNotes(ctx, result)
	}
	return result, nil
}

// maskNotes takes out the charts' notes for a caller who gets the spec masked, because they often print its values.
func (p *preview) maskNotes(ctx context.Context, result *v1alpha1.Preview) {
	if p.mask.SeesSecretsOf(ctx, result.Namespace, result.Name) {
		return
	}
	for i := range result.Clusters {
		result.Clusters[i].Notes = nil
	}
}

// storedWithRevision returns the stored Bundle, with the content of the revision that the posted one asks for.
// The caller chooses nothing else, and so needs no right to write.
func (p *preview) storedWithRevision(ctx context.Context, posted *v1alpha1.Bundle) (*v1alpha1.Bundle, error) {
	text := posted.Annotations[v1alpha1.AnnotationPreviewRevision]
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil || number < 1 {
		path := field.NewPath("metadata", "annotations").Key(v1alpha1.AnnotationPreviewRevision)
		errs := field.ErrorList{field.Invalid(path, text, "must be the number of a revision")}
		return nil, invalid(p.bundles.kind, posted.Name, errs)
	}
	b, err := p.bundles.stored(ctx, posted.Name)
	if err != nil {
		return nil, err
	}
	// These annotations direct a preview, so an author must not be able to leave them on the stored Bundle.
	for _, key := range []string{
		v1alpha1.AnnotationPreviewRevision, v1alpha1.AnnotationPreviewMember, v1alpha1.AnnotationPreviewDeletion,
	} {
		metav1.SetMetaDataAnnotation(&b.ObjectMeta, key, posted.Annotations[key])
	}
	if promoted := posted.Annotations[v1alpha1.AnnotationPreviewPromotion]; promoted != "" {
		return b, p.offers.applyTo(ctx, b, promoted)
	}
	if number == b.Status.Revision {
		return b, nil
	}
	b.Spec.Content, err = p.bundles.contentOf(ctx, p.revisions, b, number)
	if err != nil {
		return nil, err
	}
	b.Status.Revision++
	if err := artifact.ReturnTo(b, number); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return b, nil
}

// dryRun returns the Bundle as it would be stored if the caller wrote it.
func (p *preview) dryRun(ctx context.Context, posted *v1alpha1.Bundle) (result *v1alpha1.Bundle, err error) {
	// The write encodes the Bundle again, and so would not see these.
	if errs := validation.EmptyClusters(&posted.Spec.Content); len(errs) > 0 {
		return nil, invalid(p.bundles.kind, posted.Name, errs)
	}
	err = retry.RetryOnConflict(conflictBackoff, func() error {
		b, err := p.bundles.stored(ctx, posted.Name)
		if apierrors.IsNotFound(err) {
			b = &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: posted.Namespace, Name: posted.Name}}
		} else if err != nil {
			return err
		}
		stored := *b
		b.Labels = posted.Labels
		b.Annotations = posted.Annotations
		b.Spec = posted.Spec
		result, err = p.writer.write(ctx, b, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		if err != nil {
			return err
		}
		return invalid(p.bundles.kind, posted.Name, validation.DeleteDirectives(result, &stored))
	})
	return result, err
}
