package plan

import (
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// NeverDelivered reports whether a Bundle's status knows of no member that was given a revision.
// The Bundle can have objects all the same, if the hub has lost its data.
func NeverDelivered(bundle *v1alpha1.Bundle) bool {
	return !slices.ContainsFunc(bundle.Status.Clusters, func(entry v1alpha1.ClusterStatus) bool {
		return entry.Revision != 0
	})
}

// NeedsSearch reports whether a decision would be unsafe without knowing where the Bundle has objects
// already. Picking by count would move them to other members, and a deletion would leave them behind.
func NeedsSearch(bundle *v1alpha1.Bundle) bool {
	if bundle.DeletionTimestamp != nil {
		return len(bundle.Status.Clusters) == 0 && bundle.Spec.DeletionPolicy != v1alpha1.DeletionOrphan
	}
	return bundle.Spec.Placement.Count != nil && NeverDelivered(bundle)
}

// MayHaveStrays returns those of some members that the Bundle could have been placed on. It overwrites the list.
func MayHaveStrays(in *Input, members []string) []string {
	selector, _ := placement.NewSelector(in.Bundle.Spec.Placement.MemberSelector) // One that is invalid matches nobody.
	return slices.DeleteFunc(members, func(name string) bool {
		m := in.Fleet.Member(name)
		return m == nil || !selector.Matches(name, m.Labels) || !in.admits(m)
	})
}
