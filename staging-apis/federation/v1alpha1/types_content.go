package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Content is what a Bundle delivers. Each change to it is a new revision.
type Content struct {
	// resources are the Kubernetes objects to deliver, of any kind. A List stands
	// for its items. Fields that belong to the cluster an object was exported
	// from, such as uid and status, are not delivered.
	// +optional
	// +listType=atomic
	Resources []runtime.RawExtension `json:"resources,omitempty" protobuf:"bytes,1,rep,name=resources"`
	// fromHost names live objects of the host cluster to deliver. They are
	// followed as they change and never stored by Flotilla. Whoever writes this
	// spec must be allowed to read them.
	// +optional
	// +listType=atomic
	FromHost []HostReference `json:"fromHost,omitempty" protobuf:"bytes,2,rep,name=fromHost"`
	// overrides patch the objects for some members, in order.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Overrides []Override `json:"overrides,omitempty" patchStrategy:"merge" patchMergeKey:"name" protobuf:"bytes,3,rep,name=overrides"`
	// substitute evaluates ${{ expression }} in the string values of resources,
	// patches and the values of charts. An expression is CEL over cluster.name,
	// cluster.labels and cluster.annotations, and yields a scalar.
	// $${{ stands for a literal ${{.
	// +optional
	Substitute bool `json:"substitute,omitempty" protobuf:"varint,4,opt,name=substitute"`
	// defaultNamespace is where a ClusterBundle puts namespaced objects that name
	// no namespace. There it defaults to "default"; a Bundle may not set it.
	// +optional
	DefaultNamespace string `json:"defaultNamespace,omitempty" protobuf:"bytes,5,opt,name=defaultNamespace"`
	// health replaces the built-in judgement of whether objects of a kind are ready.
	// +optional
	// +listType=atomic
	Health []HealthCheck `json:"health,omitempty" protobuf:"bytes,6,rep,name=health"`
	// charts are Helm charts. What they render for a member is delivered as if
	// resources listed it. At most 16.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Charts []Chart `json:"charts,omitempty" patchStrategy:"merge" patchMergeKey:"name" protobuf:"bytes,7,rep,name=charts"`
	// restartOnChange rolls the pods of a workload when the data of a ConfigMap or
	// Secret of the Bundle that they use changes.
	// +optional
	RestartOnChange bool `json:"restartOnChange,omitempty" protobuf:"varint,8,opt,name=restartOnChange"`

	// pruneAdopted has adopted objects deleted like those that the Bundle created.
	// Otherwise they are released.
	// +optional
	PruneAdopted bool `json:"pruneAdopted,omitempty" protobuf:"varint,9,opt,name=pruneAdopted"`

	// sources are Git repositories and OCI artifacts to take objects, charts and values from. At most 8.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Sources []BundleSource `json:"sources,omitempty" patchStrategy:"merge" patchMergeKey:"name" protobuf:"bytes,10,rep,name=sources"`

	// images set the tag and digest wherever a pod template uses their repository, in what charts render too.
	// One that matches nothing is an error. At most 32.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +patchStrategy=merge
	// +patchMergeKey=name
	Images []Image `json:"images,omitempty" patchStrategy:"merge" patchMergeKey:"name" protobuf:"bytes,11,rep,name=images"`
}

// HostReference names objects of the host cluster.
// Exactly one of name and labelSelector is required.
type HostReference struct {
	// apiVersion is the group and version of the objects.
	APIVersion string `json:"apiVersion" protobuf:"bytes,1,opt,name=apiVersion"`
	// kind is the kind of the objects.
	Kind string `json:"kind" protobuf:"bytes,2,opt,name=kind"`
	// namespace is where the objects are, in the host and in the members. In a
	// Bundle it can only be the Bundle's own. In a ClusterBundle, if unset, it is
	// defaultNamespace.
	// +optional
	Namespace string `json:"namespace,omitempty" protobuf:"bytes,3,opt,name=namespace"`
	// name names one object. While it is missing, the members that need it are stalled.
	// It may hold ${{ expression }}, which is evaluated for each member. Whoever writes
	// this spec must then be allowed to list the kind.
	// +optional
	Name string `json:"name,omitempty" protobuf:"bytes,4,opt,name=name"`
	// labelSelector selects any number of objects.
	// +optional
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty" protobuf:"bytes,5,opt,name=labelSelector"`

	// as is the name that the object has in the members. It requires name. If unset,
	// the object keeps the name that it has in the host.
	// +optional
	As string `json:"as,omitempty" protobuf:"bytes,6,opt,name=as"`

	// clusterSelector chooses among the Bundle's members those that get the objects.
	// If unset, all do.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty" protobuf:"bytes,7,opt,name=clusterSelector"`
}

// Target chooses objects of a Bundle. A part that is left out matches anything.
type Target struct {
	// group is the API group. "" is the core group.
	// +optional
	Group *string `json:"group,omitempty" protobuf:"bytes,1,opt,name=group"`
	// kind is the kind.
	// +optional
	Kind string `json:"kind,omitempty" protobuf:"bytes,2,opt,name=kind"`
	// namespace is the namespace that the object is delivered to.
	// +optional
	Namespace string `json:"namespace,omitempty" protobuf:"bytes,3,opt,name=namespace"`
	// name is the name.
	// +optional
	Name string `json:"name,omitempty" protobuf:"bytes,4,opt,name=name"`
}

// Override patches some objects for some members, or leaves them out.
type Override struct {
	// name identifies the override within the Bundle.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// MemberSelector chooses the members.
	MemberSelector `json:",inline" protobuf:"bytes,2,opt,name=memberSelector"`
	// target chooses the objects.
	// +optional
	Target Target `json:"target,omitempty" protobuf:"bytes,3,opt,name=target"`
	// type is the format of the patch, or Omit. Defaults to Strategic.
	// +optional
	// +default="Strategic"
	Type PatchType `json:"type,omitempty" protobuf:"bytes,4,opt,name=type,casttype=PatchType"`
	// patch is an object, or a list of operations for type JSON. It may not
	// change an object's identity or Flotilla's marks. Type Omit has none.
	// +optional
	// +patchStrategy=replace
	Patch Patch `json:"patch,omitzero" patchStrategy:"replace" protobuf:"bytes,5,opt,name=patch"`
}

// PatchType is the format of a patch.
// +enum
type PatchType string

const (
	// PatchStrategic is a strategic merge patch for the built-in kinds, and a
	// merge patch for any other.
	PatchStrategic PatchType = "Strategic"
	// PatchMerge is a JSON merge patch (RFC 7386).
	PatchMerge PatchType = "Merge"
	// PatchJSON is a JSON patch (RFC 6902).
	PatchJSON PatchType = "JSON"
	// PatchOmit has no patch. The members do not get the objects.
	PatchOmit PatchType = "Omit"
)

// Patch is a JSON object or list, written in place.
type Patch struct {
	// Raw is the patch as JSON.
	Raw []byte `json:"-" protobuf:"bytes,1,opt,name=raw"`
}

// HealthCheck judges the objects of one kind with CEL expressions over `object`,
// the live object in the member.
type HealthCheck struct {
	// group is the API group. "" is the core group.
	// +optional
	Group string `json:"group,omitempty" protobuf:"bytes,1,opt,name=group"`
	// kind is the kind. Secrets cannot be checked.
	Kind string `json:"kind" protobuf:"bytes,2,opt,name=kind"`
	// healthy is true when the object is ready.
	Healthy string `json:"healthy" protobuf:"bytes,3,opt,name=healthy"`
	// failed is true when the object will not become ready by itself.
	// It is evaluated first.
	// +optional
	Failed string `json:"failed,omitempty" protobuf:"bytes,4,opt,name=failed"`
}
