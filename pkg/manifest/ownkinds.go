package manifest

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A member can be the host of a hub, so a Bundle can deliver Flotilla's own kinds.

// OwnKind reports whether the kind is one of Flotilla's.
func OwnKind(kind schema.GroupKind) bool { return kind.Group == v1alpha1.GroupName }

// IsBundle reports whether the kind is Bundle or ClusterBundle.
func IsBundle(kind schema.GroupKind) bool {
	return OwnKind(kind) && (kind.Kind == v1alpha1.KindBundle || kind.Kind == v1alpha1.KindClusterBundle)
}

// ActsOnFleet reports whether deleting an object of the kind can delete objects in other clusters.
func ActsOnFleet(kind schema.GroupKind) bool {
	return IsBundle(kind) || OwnKind(kind) && kind.Kind == "MemberCluster"
}
