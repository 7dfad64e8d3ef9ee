package preview

import (
	"context"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/host"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/placement"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/render"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Template implements plan.Facts. A member that would stay on an earlier revision
// is one that loses the Bundle, and what that removes does not depend on content.
func (s *trial) Template(int64) (*render.Template, error) { return s.latest() }

func (s *trial) compile() (*render.Template, error) {
	spec := &s.bundle.Spec
	objects, err := host.Read(s.ctx, s.clients.HostObjects, s.owner(), &spec.Content)
	if err != nil {
		return nil, err
	}
	return objects.Compile(manifest.Marks{Hub: s.config.HubName, Owner: s.owner()}, &spec.Content, spec.Drift.Ignore)
}

// ScalePath implements plan.Facts.
func (s *trial) ScalePath(member string, kind schema.GroupKind) (manifest.Pointer, error) {
	cluster, err := s.connections[member]()
	if err != nil {
		return nil, err
	}
	return cluster.ScalePath(s.ctx, kind)
}

// Usage implements plan.Facts.
func (s *trial) Usage(member string) (*placement.Usage, error) {
	cluster, err := s.connections[member]()
	if err != nil {
		return nil, err
	}
	return cluster.Usage(s.ctx)
}

// other is another Bundle that the previewed one could meet in a member.
type other struct {
	*v1alpha1.Bundle
	wishes func() plan.Wishes
}

// listOthers is called only once an object turns out to be contested or unwanted.
func (s *trial) listOthers() ([]other, error) {
	api := s.clients.Hub.FederationV1alpha1()
	clusterBundles, err := api.ClusterBundles().List(s.ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing ClusterBundles: %w", err)
	}
	bundles, err := api.Bundles(s.bundle.Namespace).List(s.ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("listing Bundles: %w", err)
	}
	for i := range clusterBundles.Items {
		bundles.Items = append(bundles.Items, v1alpha1.Bundle(clusterBundles.Items[i]))
	}
	var others []other
	for i := range bundles.Items {
		if bundle := &bundles.Items[i]; plan.OwnerOf(bundle) != s.owner() {
			others = append(others, other{bundle, sync.OnceValue(func() plan.Wishes { return plan.WishesOf(bundle) })})
		}
	}
	return others, nil
}

// peers implements delivery.Peers from the stored Bundles. If they cannot be
// read, it foretells a conflict or a prune: the answer that makes a reader look.
type peers struct {
	*trial
	member string
}

func (o other) placedOn(member string) bool {
	entry := plan.Entry(&o.Status, member)
	return o.DeletionTimestamp == nil && entry != nil && entry.Placement != v1alpha1.PlacementWithdrawn
}

// Claim implements delivery.Peers.
func (p peers) Claim(owner manifest.Owner, id manifest.ID) delivery.Claim {
	others, err := p.others()
	i := slices.IndexFunc(others, func(o other) bool { return plan.OwnerOf(o.Bundle) == owner })
	switch {
	case err == nil && i < 0:
		return delivery.ClaimUnknown
	case err != nil || others[i].Spec.Suspend:
		return delivery.ClaimKept
	case others[i].placedOn(p.member) && (others[i].wishes().Names(id) || others[i].wishes().MaySelect(id)):
		return delivery.ClaimKept
	}
	return delivery.ClaimDropped
}

// CatchUp implements delivery.Peers. What is read from storage does not lag.
func (peers) CatchUp(context.Context, manifest.Owner) error { return nil }

// Heir implements delivery.Peers.
func (p peers) Heir(owner manifest.Owner, id manifest.ID) (manifest.Owner, bool) {
	others, _ := p.others()
	for _, o := range others {
		if heir := plan.OwnerOf(o.Bundle); delivery.MayInherit(heir, owner) && o.placedOn(p.member) && o.wishes().Names(id) {
			return heir, true
		}
	}
	return manifest.Owner{}, false
}
