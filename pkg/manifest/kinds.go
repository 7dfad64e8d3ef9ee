package manifest

import (
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
)

const admissionGroup = "admissionregistration.k8s.io"

// The kinds that delivery treats in a way of their own.
var (
	// Namespace is the kind of namespaces.
	Namespace = schema.GroupKind{Kind: "Namespace"}
	// Secret is the kind whose values must never be shown.
	Secret = schema.GroupKind{Kind: "Secret"}
	// CRD is the kind that defines other kinds.
	CRD = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	// Claim is the kind that asks for a volume.
	Claim = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	// Service is the kind that has ports and addresses to itself.
	Service = schema.GroupKind{Kind: "Service"}
	// Job is the kind that runs once.
	Job = schema.GroupKind{Group: "batch", Kind: "Job"}
	// Pod is the kind that runs containers.
	Pod = schema.GroupKind{Kind: "Pod"}
	// StatefulSet is the kind that replaces its pods one by one, in their order.
	StatefulSet = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	// Rollout is Argo's kind, which runs pods as a Deployment does.
	Rollout = schema.GroupKind{Group: "argoproj.io", Kind: "Rollout"}

	configMap         = schema.GroupKind{Kind: "ConfigMap"}
	serviceAccount    = schema.GroupKind{Kind: "ServiceAccount"}
	volume            = schema.GroupKind{Kind: "PersistentVolume"}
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
	"storage.k8s.io": {
		"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass",
	},
}

// ClusterScoped reports whether the kind is built in and has no namespace.
// For any other kind, only the member knows.
func ClusterScoped(kind schema.GroupKind) bool {
	return slices.Contains(clusterScoped[kind.Group], kind.Kind)
}

// Scheme has the types of Kubernetes itself. It is not client-go's own, because Helm adds to that.
var Scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(s))
	return s
})

// BuiltIn reports whether the kind is in one of the groups of Kubernetes itself.
func BuiltIn(kind schema.GroupKind) bool { return builtInGroups()[kind.Group] }

var builtInGroups = sync.OnceValue(func() map[string]bool {
	groups := map[string]bool{CRD.Group: true, apiService.Group: true}
	for kind := range Scheme().AllKnownTypes() {
		groups[kind.Group] = true
	}
	return groups
})

// PromisesReport reports whether, in one version of a CRD, the status has conditions or an observed generation.
// The CRD is given as JSON.
func PromisesReport(crd []byte, version string) bool {
	for _, v := range gjson.GetBytes(crd, "spec.versions").ForEach {
		if v.Get("name").Str == version {
			status := v.Get("schema.openAPIV3Schema.properties.status.properties")
			return status.Get("conditions").Exists() || status.Get("observedGeneration").Exists()
		}
	}
	return false
}

// Precious reports whether deleting an object of the kind can destroy data or
// objects that the Bundle never listed.
func Precious(kind schema.GroupKind) bool {
	return kind == Namespace || kind == CRD || kind == volume || kind == Claim
}

// SystemNamespace reports whether the namespace belongs to Kubernetes itself,
// and so is closed to namespaced Bundles.
func SystemNamespace(name string) bool { return strings.HasPrefix(name, "kube-") }
