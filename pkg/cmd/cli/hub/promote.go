package hub

import (
	"context"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Promote asks for a promotion, and does not wait for it. As a dry run, it only says what would be taken.
func (c *Client) Promote(
	ctx context.Context, ref Ref, promotion *v1alpha1.Promotion, dryRun ...string,
) (*v1alpha1.Promotion, error) {
	promotion.Name, promotion.Namespace = ref.Name, ref.Namespace
	options := metav1.CreateOptions{DryRun: dryRun}
	if ref.Namespace == "" {
		return c.API.ClusterBundles().Promote(ctx, ref.Name, promotion, options)
	}
	return c.API.Bundles(ref.Namespace).Promote(ctx, ref.Name, promotion, options)
}

// PromotionReview returns what is posted to preview a stored Bundle as it would be after a promotion.
func PromotionReview(b *v1alpha1.Bundle, offer *v1alpha1.Offer) *v1alpha1.Bundle {
	review := ReviewRequest(b, b.Status.Revision)
	review.Annotations[v1alpha1.AnnotationPreviewPromotion] = strconv.FormatInt(offer.Revision, 10)
	return review
}

// RevisionsIn lists the revisions of all Bundles of a namespace or, with none, of all ClusterBundles.
// They are oldest first, by the UID of their Bundle.
func (c *Client) RevisionsIn(ctx context.Context, namespace string) (map[string][]*v1alpha1.BundleRevision, error) {
	revisions, err := c.revisions(ctx, namespace == "", namespace, "")
	byBundle := map[string][]*v1alpha1.BundleRevision{}
	for _, revision := range revisions {
		uid := revision.Labels[v1alpha1.LabelBundleUID]
		byBundle[uid] = append(byBundle[uid], revision)
	}
	return byBundle, err
}
