package hub

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Rebalance has a Bundle's work return to preferred members, and its shares evened out.
// As a dry run, it only asks what would move.
func (c *Client) Rebalance(ctx context.Context, ref Ref, dryRun ...string) (*v1alpha1.Rebalance, error) {
	rebalance := &v1alpha1.Rebalance{ObjectMeta: metav1.ObjectMeta{Name: ref.Name, Namespace: ref.Namespace}}
	options := metav1.CreateOptions{DryRun: dryRun}
	if ref.Namespace == "" {
		return c.API.ClusterBundles().Rebalance(ctx, ref.Name, rebalance, options)
	}
	return c.API.Bundles(ref.Namespace).Rebalance(ctx, ref.Name, rebalance, options)
}
