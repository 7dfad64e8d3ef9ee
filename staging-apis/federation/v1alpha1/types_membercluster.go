package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// MemberCluster is a Kubernetes cluster that Bundles can be delivered to.
// Bundles choose members by name or by the labels of this object.
type MemberCluster struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name has at most 63 characters.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// spec says how to reach the member and what may land on it.
	Spec MemberClusterSpec `json:"spec" protobuf:"bytes,2,opt,name=spec"`
	// status is what Flotilla last saw of the member.
	// +optional
	Status MemberClusterStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// MemberClusterList is a list of MemberClusters.
type MemberClusterList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// items are the MemberClusters.
	Items []MemberCluster `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// MemberClusterSpec says how to reach a member and what may land on it.
// Exactly one of kubeconfigSecretRef, agent and source is set.
type MemberClusterSpec struct {
	// kubeconfigSecretRef names the Secret, in the server's own namespace, that
	// holds the member's kubeconfig. Whoever writes this spec must be allowed to
	// read that Secret. With no name, it is unset.
	// +optional
	KubeconfigSecretRef SecretKeyReference `json:"kubeconfigSecretRef,omitempty,omitzero" protobuf:"bytes,1,opt,name=kubeconfigSecretRef"`
	// taints keep away the Bundles that do not tolerate them.
	// +optional
	// +listType=atomic
	Taints []Taint `json:"taints,omitempty" protobuf:"bytes,2,rep,name=taints"`
	// paused stops all writes to the member. It keeps its place in every Bundle.
	// +optional
	Paused bool `json:"paused,omitempty" protobuf:"varint,3,opt,name=paused"`
	// deletionPolicy says what happens to delivered objects when this
	// MemberCluster is deleted. Defaults to Orphan.
	// +optional
	// +default="Orphan"
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty" protobuf:"bytes,4,opt,name=deletionPolicy,casttype=DeletionPolicy"`
	// tenants admit namespaced Bundles. The first entry that matches a Bundle's
	// namespace applies; with no match, the Bundle does not land here.
	// ClusterBundles need no entry.
	// +optional
	// +listType=atomic
	Tenants []Tenant `json:"tenants,omitempty" protobuf:"bytes,5,rep,name=tenants"`
	// changes is the member's gate. While that is closed, nothing that the author of
	// a Bundle controls changes in the member. No Bundle can waive it.
	// +optional
	Changes *ChangePolicy `json:"changes,omitempty" protobuf:"bytes,6,opt,name=changes"`
	// maintenance moves divided replicas and placements by count to other members,
	// and leaves all else running. Meanwhile the member gets no new revision, and
	// keeps no Bundle from being Ready unless it is all that a stage has.
	// +optional
	Maintenance bool `json:"maintenance,omitempty" protobuf:"varint,7,opt,name=maintenance"`
	// agent says that the member calls the hub, which holds no credential of it.
	// +optional
	Agent *Agent `json:"agent,omitempty" protobuf:"bytes,8,opt,name=agent"`
	// source names an object of the host that says how to reach the member. Whoever
	// writes this spec must be allowed to read its credential.
	// +optional
	Source *Source `json:"source,omitempty" protobuf:"bytes,9,opt,name=source"`
	// proxy, if set to {}, lets users of the host reach the member's API server at
	// memberclusters/NAME/proxy. The member knows them as flotilla:user:NAME, in the
	// groups flotilla:group:GROUP, and gives them what system:authenticated has there.
	// +optional
	Proxy *Proxy `json:"proxy,omitempty" protobuf:"bytes,10,opt,name=proxy"`
}

// Proxy turns on a member's proxy. It has no settings.
type Proxy struct{}

// Agent is a program in the member that opens a tunnel to the hub. It does so as the
// ServiceAccount agent-NAME of the server's namespace, where NAME is the member's.
type Agent struct{}

// Source is another project's record of a cluster.
type Source struct {
	// kind says which project's.
	Kind SourceKind `json:"kind" protobuf:"bytes,1,opt,name=kind,casttype=SourceKind"`
	// namespace is that of the object. The server's --member-source must list it.
	Namespace string `json:"namespace" protobuf:"bytes,2,opt,name=namespace"`
	// name is that of the object.
	Name string `json:"name" protobuf:"bytes,3,opt,name=name"`
}

// SourceKind is the kind of a Source.
// +enum
type SourceKind string

const (
	// SourceCluster is a Cluster of Cluster API.
	SourceCluster SourceKind = "Cluster"
	// SourceClusterProfile is a ClusterProfile of the cluster inventory API.
	SourceClusterProfile SourceKind = "ClusterProfile"
	// SourceSecret is a Secret in which Argo CD keeps a cluster.
	SourceSecret SourceKind = "Secret"
)

// SecretKeyReference names one key of a Secret.
type SecretKeyReference struct {
	// name is the name of the Secret.
	// +optional
	Name string `json:"name,omitempty" protobuf:"bytes,1,opt,name=name"`
	// key is the key within the Secret. With a name, it defaults to "kubeconfig".
	// +optional
	Key string `json:"key,omitempty" protobuf:"bytes,2,opt,name=key"`
}

// Taint keeps Bundles away from a member.
type Taint struct {
	// key identifies the taint. It has the syntax of a label key.
	Key string `json:"key" protobuf:"bytes,1,opt,name=key"`
	// value has the syntax of a label value.
	// +optional
	Value string `json:"value,omitempty" protobuf:"bytes,2,opt,name=value"`
	// effect is what happens to Bundles that do not tolerate the taint.
	Effect TaintEffect `json:"effect" protobuf:"bytes,3,opt,name=effect,casttype=TaintEffect"`
}

// TaintEffect is what a taint does to Bundles that do not tolerate it.
// +enum
type TaintEffect string

const (
	// TaintEffectNoSchedule admits no new Bundles; those already placed stay.
	TaintEffectNoSchedule TaintEffect = "NoSchedule"
	// TaintEffectNoExecute also drains the Bundles that are already placed.
	TaintEffectNoExecute TaintEffect = "NoExecute"
)

// Tenant admits the Bundles of some host namespaces to a member.
type Tenant struct {
	// namespaceSelector selects host namespaces by label. {} selects them all.
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector" protobuf:"bytes,1,opt,name=namespaceSelector"`
	// serviceAccountName makes Flotilla write and delete as this ServiceAccount
	// of the Bundle's namespace in the member. If unset, it uses its own rights.
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty" protobuf:"bytes,2,opt,name=serviceAccountName"`
}

// MemberClusterStatus is what Flotilla last saw of a member.
type MemberClusterStatus struct {
	// conditions holds Ready, which is true while the member answers and is the
	// cluster that it was when it joined, and Searched, which is true once it has
	// been searched for objects that this hub delivered before it joined.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type" protobuf:"bytes,1,rep,name=conditions"`
	// id is the UID of the member's kube-system namespace. It is set once.
	// Clear it to accept a rebuilt cluster under the same name.
	// +optional
	ID string `json:"id,omitempty" protobuf:"bytes,2,opt,name=id"`
	// kubernetesVersion is the version of the member's API server.
	// +optional
	KubernetesVersion string `json:"kubernetesVersion,omitempty" protobuf:"bytes,3,opt,name=kubernetesVersion"`
	// nodes is the number of nodes in the member.
	// +optional
	Nodes int32 `json:"nodes,omitempty" protobuf:"varint,4,opt,name=nodes"`
	// allocatable is the sum of what the member's ready, schedulable nodes offer to pods.
	// +optional
	Allocatable map[string]resource.Quantity `json:"allocatable,omitempty" protobuf:"bytes,5,rep,name=allocatable"`
	// unknownOwners are the first 20 Bundles that objects in the member are
	// marked with, but that this hub does not have. Those objects are left alone.
	// +optional
	// +listType=atomic
	UnknownOwners []string `json:"unknownOwners,omitempty" protobuf:"bytes,6,rep,name=unknownOwners"`
	// tokenSecret names the Secret in the member that the hub's token is bound to,
	// as of the last answer. Deleting that Secret revokes the token. With an agent,
	// it is the Secret in the server's namespace that the agent's token is bound to.
	// +optional
	TokenSecret string `json:"tokenSecret,omitempty" protobuf:"bytes,7,opt,name=tokenSecret"`
	// proxyEmergencies are the latest users who have passed the member's closed gate through its
	// proxy, by the verb emergency. The oldest comes first. At most 20.
	// +optional
	// +listType=atomic
	ProxyEmergencies []ProxyEmergency `json:"proxyEmergencies,omitempty" protobuf:"bytes,8,rep,name=proxyEmergencies"`
}

// ProxyEmergency records that somebody has passed a member's closed gate through its proxy.
// It stands for all of that user's requests in the ten minutes from its time.
type ProxyEmergency struct {
	// user is who passed the gate.
	User string `json:"user" protobuf:"bytes,1,opt,name=user"`
	// time is that of the first request.
	Time metav1.Time `json:"time" protobuf:"bytes,2,opt,name=time"`
}
