// Package history names and reads the revisions of Bundles and ClusterBundles.
package history

import (
	"context"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Name returns the name of a Bundle's revision.
func Name(bundle string, number int64) string { return bundle + "-" + strconv.FormatInt(number, 10) }

// Get reads a revision of either kind. It may be that of an earlier Bundle of the same name.
func Get(ctx context.Context, hub federation.FederationV1alpha1Interface, b *v1alpha1.Bundle, number int64) (*v1alpha1.BundleRevision, error) {
	name := Name(b.Name, number)
	if b.Namespace != "" {
		return hub.BundleRevisions(b.Namespace).Get(ctx, name, metav1.GetOptions{})
	}
	r, err := hub.ClusterBundleRevisions().Get(ctx, name, metav1.GetOptions{})
	return (*v1alpha1.BundleRevision)(r), err
}
