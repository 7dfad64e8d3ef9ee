package manifest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

const admissionGroup = "admissionregistration.k8s.io"

// The built-in kinds that delivery treats in a way of their own.
var (
	// Namespace is the kind of namespaces.
	Namespace = schema.GroupKind{Kind: "Namespace"}
	// Secret is the kind whose values must never be shown.
	Secret = schema.GroupKind{Kind: "Secret"}
	// CRD is the kind that defines other kinds.
	CRD = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	// Job is the kind that runs once.
	Job = schema.GroupKind{Group: "batch", Kind: "Job"}

	service           = schema.GroupKind{Kind: "Service"}
	serviceAccount    = schema.GroupKind{Kind: "ServiceAccount"}
	pod               = schema.GroupKind{Kind: "Pod"}
	volume            = schema.GroupKind{Kind: "PersistentVolume"}
	volumeClaim       = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	clusterRole       = schema.GroupKind{Group: "rbac.authorization.k8s.io", Kind: "ClusterRole"}
	apiService        = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	mutatingWebhook   = schema.GroupKind{Group: admissionGroup, Kind: "MutatingWebhookConfiguration"}
	validatingWebhook = schema.GroupKind{Group: admissionGroup, Kind: "ValidatingWebhookConfiguration"}
)

// clusterScoped lists the built-in kinds that have no namespace, by group.
var clusterScoped = map[string][]string{
	"": {"ComponentStatus", "Namespace", "Node", "PersistentVolume"},
	admissionGroup: {
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	"apiextensions.k8s.io":         {"CustomResourceDefinition"},
	"apiregistration.k8s.io":       {"APIService"},
	"certificates.k8s.io":          {"CertificateSigningRequest", "ClusterTrustBundle"},
	"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
	"networking.k8s.io":            {"IngressClass", "IPAddress", "ServiceCIDR"},
	"node.k8s.io":                  {"RuntimeClass"},
	"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding"},
	"resource.k8s.io":              {"DeviceClass", "ResourceSlice"},
	"scheduling.k8s.io":            {"PriorityClass"},
	"storage.k8s.io":               {"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"},
}

// ClusterScoped reports whether the kind is built in and has no namespace.
// For any other kind, only the member knows.
func ClusterScoped(kind schema.GroupKind) bool {
	return slices.Contains(clusterScoped[kind.Group], kind.Kind)
}

// Precious reports whether deleting an object of the kind can destroy data or
// objects that the Bundle never listed.
func Precious(kind schema.GroupKind) bool {
	return kind == Namespace || kind == CRD || kind == volume || kind == volumeClaim
}

// SystemNamespace reports whether the namespace belongs to Kubernetes itself,
// and so is closed to namespaced Bundles.
func SystemNamespace(name string) bool { return strings.HasPrefix(name, "kube-") }

// Wave is a step in the order of delivery. Removal runs the other way.
type Wave int

const (
	// WaveFoundations holds what other objects live in or are instances of.
	WaveFoundations Wave = iota
	// WaveObjects holds everything that needs no special place.
	WaveObjects
	// WaveInterceptors holds what makes the API server call a backend, which must exist first.
	WaveInterceptors
	// Waves is the number of waves.
	Waves
)

// WaveOf returns the wave in which objects of the kind are applied.
func WaveOf(kind schema.GroupKind) Wave {
	switch kind {
	case Namespace, CRD:
		return WaveFoundations
	case mutatingWebhook, validatingWebhook, apiService:
		return WaveInterceptors
	}
	return WaveObjects
}
