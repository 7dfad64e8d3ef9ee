package hub

import (
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ReviewRequest returns what is posted to preview a stored Bundle with one of its revisions.
// Such a preview takes no right to write.
func ReviewRequest(b *v1alpha1.Bundle, revision int64) *v1alpha1.Bundle {
	return &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{
		Namespace:   b.Namespace,
		Name:        b.Name,
		Annotations: map[string]string{v1alpha1.AnnotationPreviewRevision: strconv.FormatInt(revision, 10)},
	}}
}
