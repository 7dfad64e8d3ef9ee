package manifest

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Phase is a step in the order in which the objects of one wave are applied.
type Phase int

const (
	// PhaseFoundations holds what other objects live in or are instances of.
	PhaseFoundations Phase = iota
	// PhaseObjects holds everything that needs no special place.
	PhaseObjects
	// PhaseInterceptors holds what makes the API server call a backend, which must exist first.
	PhaseInterceptors
)

// PhaseOf returns the phase in which objects of the kind are applied.
func PhaseOf(kind schema.GroupKind) Phase {
	switch kind {
	case Namespace, CRD:
		return PhaseFoundations
	case mutatingWebhook, validatingWebhook, apiService:
		return PhaseInterceptors
	}
	return PhaseObjects
}

// Tier is a step in the order in which the objects of one wave are removed.
// An object is removed before the objects that it may need.
type Tier int

const (
	// TierCustom holds custom resources, whose finalizers need their controllers.
	TierCustom Tier = iota
	// TierDefinitions holds CRDs. Deleting one also deletes the instances that others made,
	// and their finalizers need the controllers too.
	TierDefinitions
	// TierInterceptors holds what makes the API server call a backend or refuse a request.
	TierInterceptors
	// TierFronts holds what leads to pods or steers them. A load balancer has a finalizer.
	TierFronts
	// TierWorkloads holds what runs pods.
	TierWorkloads
	// TierSupport holds all else that pods need: configuration, rights, claims and policies.
	TierSupport
	// TierFoundations holds namespaces and storage.
	TierFoundations
)

// TierOf returns the tier in which objects of the kind are removed.
func TierOf(kind schema.GroupKind) Tier {
	switch {
	case !BuiltIn(kind):
		return TierCustom
	case kind == CRD:
		return TierDefinitions
	case kind.Group == admissionGroup || kind == apiService:
		return TierInterceptors
	case kind == Service || kind.Kind == "Ingress" || kind.Group == "autoscaling":
		return TierFronts
	case kind == Pod || kind.Kind == "ReplicationController" || slices.Contains([]string{"apps", "batch"}, kind.Group):
		return TierWorkloads
	case kind == Namespace || kind == volume || kind.Group == "storage.k8s.io":
		return TierFoundations
	}
	return TierSupport
}

// MayRun reports whether objects of the kind run pods, or may have an operator do so.
func MayRun(kind schema.GroupKind) bool {
	tier := TierOf(kind)
	return tier == TierWorkloads || tier == TierCustom
}
