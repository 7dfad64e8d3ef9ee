package hub

import (
	"context"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// previewAnnotations say what a preview is to show.
var previewAnnotations = []string{
	v1alpha1.AnnotationPreviewDeletion,
	v1alpha1.AnnotationPreviewMember,
	v1alpha1.AnnotationPreviewPromotion,
	v1alpha1.AnnotationPreviewRef,
	v1alpha1.AnnotationPreviewRepository,
	v1alpha1.AnnotationPreviewRevision,
}

// Preview asks what a request would change. EditRequest, ReviewRequest and PromotionReview make such requests.
func (c *Client) Preview(ctx context.Context, b *v1alpha1.Bundle) (*v1alpha1.Preview, error) {
	if b.Namespace == "" {
		return c.API.ClusterBundles().Preview(ctx, b.Name, (*v1alpha1.ClusterBundle)(b), metav1.CreateOptions{})
	}
	return c.API.Bundles(b.Namespace).Preview(ctx, b.Name, b, metav1.CreateOptions{})
}

// EditRequest returns what is posted to preview a Bundle with the spec that it has. That takes the right to write it.
func EditRequest(b *v1alpha1.Bundle) *v1alpha1.Bundle {
	request := &v1alpha1.Bundle{ObjectMeta: *b.ObjectMeta.DeepCopy(), Spec: b.Spec}
	// The status, and with it the resource version, changes all the time. That is no reason to refuse a preview.
	request.ResourceVersion = ""
	request.ManagedFields = nil
	// With one of these, whoever wrote the Bundle or its file could hide a change from the one who reviews it.
	for _, key := range previewAnnotations {
		delete(request.Annotations, key)
	}
	return request
}

// ReviewRequest returns what is posted to preview a stored Bundle with one of its revisions.
// Such a preview takes no right to write.
func ReviewRequest(b *v1alpha1.Bundle, revision int64) *v1alpha1.Bundle {
	return &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{
		Namespace:   b.Namespace,
		Name:        b.Name,
		Annotations: map[string]string{v1alpha1.AnnotationPreviewRevision: strconv.FormatInt(revision, 10)},
	}}
}

// PromotionReview returns what is posted to preview a stored Bundle as it would be after a promotion.
func PromotionReview(b *v1alpha1.Bundle, offer *v1alpha1.Offer) *v1alpha1.Bundle {
	review := ReviewRequest(b, b.Status.Revision)
	review.Annotations[v1alpha1.AnnotationPreviewPromotion] = strconv.FormatInt(offer.Revision, 10)
	return review
}
