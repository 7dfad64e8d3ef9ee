package hub

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// pageSize is small because one Bundle can be 8 MiB.
const pageSize = 100

// each lists a resource page by page, and calls visit for each object.
func each[List runtime.Object](
	ctx context.Context,
	list func(context.Context, metav1.ListOptions) (List, error),
	selector string,
	visit func(runtime.Object),
) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	})
	pages.PageSize = pageSize
	pages.PageBufferSize = 1
	return pages.EachListItem(ctx, metav1.ListOptions{LabelSelector: selector}, func(object runtime.Object) error {
		visit(object)
		return nil
	})
}

// Bundles lists the Bundles of a namespace, or with "" of all namespaces.
func (c *Client) Bundles(ctx context.Context, namespace string) (bundles []*v1alpha1.Bundle, err error) {
	err = each(ctx, c.API.Bundles(namespace).List, "", func(object runtime.Object) {
		bundles = append(bundles, BundleOf(object))
	})
	return bundles, err
}

// ClusterBundles lists the ClusterBundles.
func (c *Client) ClusterBundles(ctx context.Context) (bundles []*v1alpha1.Bundle, err error) {
	err = each(ctx, c.API.ClusterBundles().List, "", func(object runtime.Object) {
		bundles = append(bundles, BundleOf(object))
	})
	return bundles, err
}

// AllBundles lists the ClusterBundles, then the Bundles of all namespaces.
func (c *Client) AllBundles(ctx context.Context) ([]*v1alpha1.Bundle, error) {
	clusterBundles, err := c.ClusterBundles(ctx)
	if err != nil {
		return nil, err
	}
	bundles, err := c.Bundles(ctx, metav1.NamespaceAll)
	return append(clusterBundles, bundles...), err
}

// Revisions lists the revisions of one Bundle, oldest first.
func (c *Client) Revisions(ctx context.Context, b *v1alpha1.Bundle) ([]*v1alpha1.BundleRevision, error) {
	return c.revisions(ctx, b.Namespace == "", b.Namespace, v1alpha1.LabelBundleUID+"="+string(b.UID))
}

// AllRevisions lists the revisions of everything, oldest first, by the UID of their Bundle.
func (c *Client) AllRevisions(ctx context.Context) (map[string][]*v1alpha1.BundleRevision, error) {
	ofClusterBundles, err := c.revisions(ctx, true, "", "")
	if err != nil {
		return nil, err
	}
	ofBundles, err := c.revisions(ctx, false, metav1.NamespaceAll, "")
	return byBundleUID(append(ofClusterBundles, ofBundles...)), err
}

// RevisionsIn is AllRevisions for the Bundles of a namespace or, with none, for all ClusterBundles.
func (c *Client) RevisionsIn(ctx context.Context, namespace string) (map[string][]*v1alpha1.BundleRevision, error) {
	revisions, err := c.revisions(ctx, namespace == "", namespace, "")
	return byBundleUID(revisions), err
}

func byBundleUID(revisions []*v1alpha1.BundleRevision) map[string][]*v1alpha1.BundleRevision {
	grouped := map[string][]*v1alpha1.BundleRevision{}
	for _, revision := range revisions {
		uid := revision.Labels[v1alpha1.LabelBundleUID]
		grouped[uid] = append(grouped[uid], revision)
	}
	return grouped
}

func (c *Client) revisions(
	ctx context.Context, clusterScoped bool, namespace, selector string,
) (revisions []*v1alpha1.BundleRevision, err error) {
	collect := func(object runtime.Object) {
		switch revision := object.(type) {
		case *v1alpha1.BundleRevision:
			revisions = append(revisions, revision)
		case *v1alpha1.ClusterBundleRevision:
			revisions = append(revisions, (*v1alpha1.BundleRevision)(revision))
		}
	}
	if clusterScoped {
		err = each(ctx, c.API.ClusterBundleRevisions().List, selector, collect)
	} else {
		err = each(ctx, c.API.BundleRevisions(namespace).List, selector, collect)
	}
	slices.SortFunc(revisions, func(a, b *v1alpha1.BundleRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	return revisions, err
}
