package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Integration names a server that the hub may call, its credentials, and whose
// Bundles may use it.
type Integration struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name has at most 63 characters.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// spec says what the server is and how to reach it.
	Spec IntegrationSpec `json:"spec" protobuf:"bytes,2,opt,name=spec"`
	// status says how its last use went.
	// +optional
	Status IntegrationStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// IntegrationList is a list of Integrations.
type IntegrationList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// items are the Integrations.
	Items []Integration `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// IntegrationSpec says what a server is and how to reach it.
type IntegrationSpec struct {
	// type is what the server does.
	Type IntegrationType `json:"type" protobuf:"bytes,1,opt,name=type,casttype=IntegrationType"`
	// url is the address of the server. For a ChartRepository it is a prefix of
	// repositories, matched by whole segments of the path; the longest wins.
	// +optional
	URL string `json:"url,omitempty" protobuf:"bytes,2,opt,name=url"`
	// plainHTTP speaks to an oci:// registry without TLS.
	// +optional
	PlainHTTP bool `json:"plainHTTP,omitempty" protobuf:"varint,3,opt,name=plainHTTP"`
	// secretRef names a Secret in the server's own namespace. Its keys may be
	// username and password, token, .dockerconfigjson, ca.crt, and tls.crt and
	// tls.key. Whoever writes this spec must be allowed to read that Secret.
	// +optional
	SecretRef *SecretReference `json:"secretRef,omitempty" protobuf:"bytes,4,opt,name=secretRef"`
	// namespaceSelector selects the host namespaces whose Bundles may use the
	// Integration. {} selects them all. ClusterBundles always may.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty" protobuf:"bytes,5,opt,name=namespaceSelector"`
}

// IntegrationType is what the server of an Integration does.
// +enum
type IntegrationType string

const (
	// IntegrationChartRepository serves Helm charts, from an index.yaml or as an OCI registry.
	IntegrationChartRepository IntegrationType = "ChartRepository"
)

// SecretReference names a Secret.
type SecretReference struct {
	// name is the name of the Secret.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
}

// IntegrationStatus says how the last use of an Integration went.
type IntegrationStatus struct {
	// conditions holds Ready, once the Integration has been used.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type" protobuf:"bytes,1,rep,name=conditions"`
}
