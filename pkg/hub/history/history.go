// Package history names and reads the revisions of Bundles and ClusterBundles.
package history

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	federation "github.com/flotilla-dev/flotilla/staging-apis/client/clientset/typed/federation/v1alpha1"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Name returns the name of a Bundle's revision.
func Name(bundle string, number int64) string { return bundle + "-" + strconv.FormatInt(number, 10) }

// Get reads a revision of either kind. It may be that of an earlier Bundle of the same name.
func Get(
	ctx context.Context, hub federation.FederationV1alpha1Interface, b *v1alpha1.Bundle, number int64,
) (*v1alpha1.BundleRevision, error) {
	name := Name(b.Name, number)
	if b.Namespace != "" {
		return hub.BundleRevisions(b.Namespace).Get(ctx, name, metav1.GetOptions{})
	}
	r, err := hub.ClusterBundleRevisions().Get(ctx, name, metav1.GetOptions{})
	return (*v1alpha1.BundleRevision)(r), err
}

// MaxAuthors is how many a Bundle's status remembers.
const MaxAuthors = 100

// WithAuthors returns the authors of two lists, each with the latest revision and generation that either has for them.
// The latest come last.
func WithAuthors(authors []v1alpha1.Author, more ...v1alpha1.Author) []v1alpha1.Author {
	var merged []v1alpha1.Author
	for _, author := range slices.Concat(authors, more) {
		i := slices.IndexFunc(merged, func(a v1alpha1.Author) bool { return a.User == author.User })
		if i < 0 {
			merged = append(merged, author)
			continue
		}
		merged[i].Revision = max(merged[i].Revision, author.Revision)
		merged[i].Generation = max(merged[i].Generation, author.Generation)
	}
	slices.SortStableFunc(merged, func(a, b v1alpha1.Author) int {
		return cmp.Or(cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.Revision, b.Revision))
	})
	return merged[max(0, len(merged)-MaxAuthors):]
}

// AuthorOf returns who wrote a revision, or "" if that is not known any more.
func AuthorOf(authors []v1alpha1.Author, revision int64) string {
	for _, author := range slices.Backward(authors) {
		if author.Revision == revision {
			return author.User
		}
	}
	return ""
}
