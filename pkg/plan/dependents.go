package plan

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// dependentsGrace is how long a withdrawal waits to see whether dependents leave too.
	// One command deletes Bundles one by one, in any order.
	dependentsGrace = 2 * time.Second
	// tenantPatience is how long the Bundles of tenants can keep a ClusterBundle in a member.
	tenantPatience = 10 * time.Minute
)

// awaitDependents returns a Bundle that depends on this one and is to leave the member first, or "".
func (d *decision) awaitDependents(m *memberPlan) string {
	for _, dependent := range d.Dependents {
		owner := OwnerOf(dependent)
		_, there := slices.BinarySearch(dependent.Status.Inventory.Clusters, m.Member.Name)
		if !there || dependent.Spec.Suspend || d.Dependencies[owner] != nil {
			continue
		}
		m.entry.WithdrawnAt = m.was.WithdrawnAt
		if m.entry.WithdrawnAt == nil {
			// Status has whole seconds, and no wait is to be cut short.
			m.entry.WithdrawnAt = &metav1.Time{Time: d.Now.Add(time.Second - 1).Truncate(time.Second)}
			d.plan.StoreFirst = true
		}
		waited, entry := d.Now.Sub(m.entry.WithdrawnAt.Time), Entry(&dependent.Status, m.Member.Name)
		withdrawn := entry != nil && entry.Placement == v1alpha1.PlacementWithdrawn
		draining := entry != nil && entry.Placement == v1alpha1.PlacementDraining
		gated := entry != nil && entry.Placement == v1alpha1.PlacementGated
		leaving := dependent.DeletionTimestamp != nil || m.Member.Leaving || withdrawn || draining || gated
		mayHoldUp := waited < tenantPatience || owner.Namespaced() == d.owner.Namespaced()
		if waited < dependentsGrace || leaving && mayHoldUp {
			d.recheck(d.Now.Add(min(max(waited/4, time.Second/4), 10*time.Second)))
			return owner.String()
		}
	}
	return ""
}
