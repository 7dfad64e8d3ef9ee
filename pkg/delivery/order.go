// Package delivery makes one member match one rendered Bundle: it applies,
// adopts, repairs and prunes, and says how each object fared.
package delivery

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/health"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Order says what one member is to have of one Bundle.
type Order struct {
	Policy
	Owner manifest.Owner
	// Objects is all that the member is to have. What else the owner has there is pruned.
	Objects []*manifest.Object
	// Kinds are all the kinds of which the owner may have objects there.
	Kinds  []schema.GroupKind
	Health *health.Checks
	// Jobs are the self-removing Jobs that the member has had already.
	Jobs []v1alpha1.JobRecord
	// Peers answers for the other Bundles in the member.
	Peers Peers
	// Pace, if set, is called with the objects that are about to be applied, and may hold them back.
	Pace func(context.Context, []*manifest.Object)
	// Superseded, if set, reports whether a later order waits. No write begins after that.
	Superseded func() bool
}

// Policy says how an order is carried out.
type Policy struct {
	Adoption v1alpha1.AdoptionPolicy
	Drift    v1alpha1.DriftMode
	// ServiceAccount, if set, is who writes, from the owner's namespace.
	ServiceAccount string
	// Orphan releases what would be deleted.
	Orphan bool
	// Halt, if set, is the reason why nothing may be written. The member is only examined.
	Halt string
}

// Peers answers for the other Bundles in a member.
type Peers interface {
	// Claim says whether the Bundle that an object is marked with still wants it.
	Claim(owner manifest.Owner, id manifest.ID) Claim
	// CatchUp returns once Heir knows of every edit that was made before the owner's order.
	CatchUp(ctx context.Context, owner manifest.Owner) error
	// Heir returns a Bundle that is about to take over an object that its owner dropped.
	Heir(owner manifest.Owner, id manifest.ID) (manifest.Owner, bool)
}

// Claim is what a Bundle makes of an object that is marked as its own.
type Claim int

const (
	// ClaimUnknown means that the hub has no such Bundle.
	ClaimUnknown Claim = iota
	// ClaimKept means that the Bundle wants the object, or cannot say yet.
	ClaimKept
	// ClaimDropped means that the Bundle would prune the object.
	ClaimDropped
)

// MayInherit reports whether one Bundle may take over what another dropped.
// A tenant stays in its namespace, and gets nothing that a ClusterBundle made.
func MayInherit(heir, from manifest.Owner) bool {
	return !heir.Namespaced() || heir.Namespace == from.Namespace
}
