package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// +genclient
// +genclient:method=Preview,verb=create,subresource=preview,input=Bundle,result=Preview
// +genclient:method=Approve,verb=create,subresource=approve,input=Approval,result=Approval
// +genclient:method=Rollback,verb=create,subresource=rollback,input=Rollback,result=Rollback
// +genclient:method=Refresh,verb=create,subresource=refresh,input=Refresh,result=Refresh
// +genclient:method=Rebalance,verb=create,subresource=rebalance,input=Rebalance,result=Rebalance
// +genclient:method=Promote,verb=create,subresource=promote,input=Promotion,result=Promotion
// +genclient:method=Restore,verb=create,subresource=restore,input=BundleRevision,result=BundleRevision
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Bundle is a set of namespaced objects that Flotilla keeps as declared in
// member clusters. They go to the namespace that has the name of the Bundle's
// own, in those members whose tenants admit it.
type Bundle struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name has at most 63 characters.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// spec says what to deliver, where and how.
	Spec BundleSpec `json:"spec" protobuf:"bytes,2,opt,name=spec"`
	// status says how far delivery has come in each member.
	// +optional
	Status BundleStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// BundleList is a list of Bundles.
type BundleList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// items are the Bundles.
	Items []Bundle `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// +genclient
// +genclient:nonNamespaced
// +genclient:method=Preview,verb=create,subresource=preview,input=ClusterBundle,result=Preview
// +genclient:method=Approve,verb=create,subresource=approve,input=Approval,result=Approval
// +genclient:method=Rollback,verb=create,subresource=rollback,input=Rollback,result=Rollback
// +genclient:method=Refresh,verb=create,subresource=refresh,input=Refresh,result=Refresh
// +genclient:method=Rebalance,verb=create,subresource=rebalance,input=Rebalance,result=Rebalance
// +genclient:method=Promote,verb=create,subresource=promote,input=Promotion,result=Promotion
// +genclient:method=Restore,verb=create,subresource=restore,input=ClusterBundleRevision,result=ClusterBundleRevision
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ClusterBundle is a set of objects of any kind, in any namespace or none, that
// Flotilla keeps as declared in member clusters.
type ClusterBundle struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name has at most 63 characters.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// spec says what to deliver, where and how.
	Spec BundleSpec `json:"spec" protobuf:"bytes,2,opt,name=spec"`
	// status says how far delivery has come in each member.
	// +optional
	Status BundleStatus `json:"status,omitempty" protobuf:"bytes,3,opt,name=status"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// ClusterBundleList is a list of ClusterBundles.
type ClusterBundleList struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard list metadata.
	// +optional
	metav1.ListMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// items are the ClusterBundles.
	Items []ClusterBundle `json:"items" protobuf:"bytes,2,rep,name=items"`
}

// BundleSpec says what to deliver, where and how.
type BundleSpec struct {
	// Content is the part of the spec that revisions keep and rollouts stage.
	Content `json:",inline" protobuf:"bytes,1,opt,name=content"`

	// placement chooses the members.
	Placement Placement `json:"placement" protobuf:"bytes,2,opt,name=placement"`
	// replicas divides the replicas of workloads among the members. The first
	// rule that matches a workload applies; one that no rule matches is duplicated.
	// +optional
	// +listType=atomic
	Replicas []ReplicaRule `json:"replicas,omitempty" protobuf:"bytes,3,rep,name=replicas"`
	// dependsOn names Bundles that must be Ready in a member before this one is
	// first delivered there, or moves to another revision there.
	// +optional
	// +listType=atomic
	DependsOn []Dependency `json:"dependsOn,omitempty" protobuf:"bytes,4,rep,name=dependsOn"`
	// rollout takes each change of content through the members in stages.
	// If unset, a change goes everywhere at once.
	// +optional
	Rollout *Rollout `json:"rollout,omitempty" protobuf:"bytes,5,opt,name=rollout"`
	// adoption says whether to take over an object that already exists in a
	// member. Defaults to Never.
	// +optional
	// +default="Never"
	Adoption AdoptionPolicy `json:"adoption,omitempty" protobuf:"bytes,6,opt,name=adoption,casttype=AdoptionPolicy"`
	// drift says what to do when somebody changes a delivered object in a member.
	// +optional
	Drift DriftPolicy `json:"drift,omitempty" protobuf:"bytes,7,opt,name=drift"`
	// deletionPolicy says what happens to the delivered objects when the Bundle
	// is deleted. Defaults to Delete.
	// +optional
	// +default="Delete"
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty" protobuf:"bytes,8,opt,name=deletionPolicy,casttype=DeletionPolicy"`
	// suspend stops all writes to members for this Bundle.
	// +optional
	Suspend bool `json:"suspend,omitempty" protobuf:"varint,9,opt,name=suspend"`
	// revisionHistoryLimit is how many earlier revisions to keep. Those that a
	// member runs, and the last good one, are kept regardless. At most 100.
	// Defaults to 10.
	// +optional
	// +default=10
	RevisionHistoryLimit *int32 `json:"revisionHistoryLimit,omitempty" protobuf:"varint,10,opt,name=revisionHistoryLimit"`
	// maxPrunes holds pruning in a member that would lose more than this many
	// objects, or this percentage of those it has, rounded up. The hold ends when
	// the objects are listed again, or the prunes are approved. With sources it
	// defaults to 50%, also for the edit that takes them away. If unset, there is no limit.
	// +optional
	MaxPrunes *intstr.IntOrString `json:"maxPrunes,omitempty" protobuf:"bytes,11,opt,name=maxPrunes"`
	// follow says how new versions of images and charts are taken, and can pause sources too.
	// +optional
	Follow *FollowPolicy `json:"follow,omitempty" protobuf:"bytes,12,opt,name=follow"`
	// promoteFrom takes commits and versions from another Bundle, instead of following them.
	// +optional
	PromoteFrom *PromoteFrom `json:"promoteFrom,omitempty" protobuf:"bytes,13,opt,name=promoteFrom"`
}

// Dependency names a Bundle that another waits for.
type Dependency struct {
	// name is the name of a Bundle in the same namespace, or of a ClusterBundle.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// kind is Bundle or ClusterBundle. It defaults to the kind of the dependent.
	// A ClusterBundle cannot depend on a Bundle.
	// +optional
	Kind string `json:"kind,omitempty" protobuf:"bytes,2,opt,name=kind"`
}

// AdoptionPolicy says whether a Bundle takes over objects that already exist.
// No policy takes from another hub or from a controller.
// +enum
type AdoptionPolicy string

const (
	// AdoptionNever reports an existing object as a conflict.
	AdoptionNever AdoptionPolicy = "Never"
	// AdoptionIfIdentical takes an object only if doing so changes none of its fields.
	AdoptionIfIdentical AdoptionPolicy = "IfIdentical"
	// AdoptionAlways takes the object and makes it match the Bundle.
	AdoptionAlways AdoptionPolicy = "Always"
)

// DriftPolicy says what to do about changes that others make in a member.
type DriftPolicy struct {
	// mode is Correct or Report. Defaults to Correct.
	// +optional
	// +default="Correct"
	Mode DriftMode `json:"mode,omitempty" protobuf:"bytes,1,opt,name=mode,casttype=DriftMode"`
	// ignore names fields that are set when an object is created, and never
	// reset or removed afterwards.
	// +optional
	// +listType=atomic
	Ignore []IgnoreRule `json:"ignore,omitempty" protobuf:"bytes,2,rep,name=ignore"`
	// undeclared says what to do about fields that the Bundle does not set and
	// people do. If unset, they are kept.
	// +optional
	Undeclared *UndeclaredPolicy `json:"undeclared,omitempty" protobuf:"bytes,3,opt,name=undeclared"`
}

// UndeclaredPolicy is about the fields of delivered objects that the Bundle does
// not set and that only some managers do.
type UndeclaredPolicy struct {
	// mode is Keep, Report or Remove. Defaults to Keep.
	// +optional
	// +default="Keep"
	Mode UndeclaredMode `json:"mode,omitempty" protobuf:"bytes,1,opt,name=mode,casttype=UndeclaredMode"`
	// managers are the names of field managers, in which * stands for any text.
	// At most 16. Defaults to kubectl* and helm.
	// +optional
	// +listType=atomic
	Managers []string `json:"managers,omitempty" protobuf:"bytes,2,rep,name=managers"`
}

// UndeclaredMode is what happens to a field that the Bundle does not set.
// +enum
type UndeclaredMode string

const (
	// UndeclaredKeep leaves the field.
	UndeclaredKeep UndeclaredMode = "Keep"
	// UndeclaredReport leaves the field and reports the member as Drifted.
	UndeclaredReport UndeclaredMode = "Report"
	// UndeclaredRemove takes the field out.
	UndeclaredRemove UndeclaredMode = "Remove"
)

// DriftMode is what happens to a changed field that the Bundle sets.
// +enum
type DriftMode string

const (
	// DriftCorrect changes the field back.
	DriftCorrect DriftMode = "Correct"
	// DriftReport leaves the field and reports the member as Drifted. An object
	// that was deleted, or whose manifest changes, is still written.
	DriftReport DriftMode = "Report"
)

// IgnoreRule leaves fields of some objects to the member.
type IgnoreRule struct {
	// target chooses the objects.
	// +optional
	Target Target `json:"target,omitempty" protobuf:"bytes,1,opt,name=target"`
	// paths are JSON pointers into the manifest, such as /spec/replicas.
	// A segment * stands for every item of a list or key of a map.
	// +listType=atomic
	Paths []string `json:"paths" protobuf:"bytes,2,rep,name=paths"`
}

// DeletionPolicy says what happens to delivered objects when the Bundle or the
// MemberCluster is deleted. Where two policies disagree, Orphan wins.
// +enum
type DeletionPolicy string

const (
	// DeletionDelete deletes the objects from the member.
	DeletionDelete DeletionPolicy = "Delete"
	// DeletionOrphan leaves the objects in the member, without Flotilla's marks.
	DeletionOrphan DeletionPolicy = "Orphan"
)
