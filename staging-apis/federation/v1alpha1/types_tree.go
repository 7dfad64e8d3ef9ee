package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// TreeOptions is the query of the tree subresource of a Bundle or ClusterBundle.
type TreeOptions struct {
	metav1.TypeMeta `json:",inline"`
	// member is the name of the MemberCluster to look into.
	Member string `json:"member" protobuf:"bytes,1,opt,name=member"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Tree is the answer of the tree subresource: a Bundle's objects in one member and
// what they own, down to pods, as they are now. It shows no value of a Secret.
type Tree struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is that of the Bundle.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// member is the name of the MemberCluster.
	Member string `json:"member" protobuf:"bytes,2,opt,name=member"`
	// objects has each object before those that it owns, and the worst first.
	// +optional
	// +listType=atomic
	Objects []TreeObject `json:"objects,omitempty" protobuf:"bytes,3,rep,name=objects"`
	// warnings name what could not be read, and so may be missing.
	// +optional
	// +listType=atomic
	Warnings []string `json:"warnings,omitempty" protobuf:"bytes,4,rep,name=warnings"`
	// omitted is how many objects were left out to bound the answer. Ready ones go first.
	// +optional
	Omitted int32 `json:"omitted,omitempty" protobuf:"varint,5,opt,name=omitted"`
}

// TreeObject is one object of a Tree.
type TreeObject struct {
	// ObjectReference names the object.
	ObjectReference `json:",inline" protobuf:"bytes,1,opt,name=objectReference"`
	// uid is that of the object. It is unset if the Bundle lists an object that it does not have in the member.
	// +optional
	UID types.UID `json:"uid,omitempty" protobuf:"bytes,2,opt,name=uid,casttype=k8s.io/apimachinery/pkg/types.UID"`
	// owner is the uid of the object that owns this one. It is unset for the Bundle's own.
	// +optional
	Owner types.UID `json:"owner,omitempty" protobuf:"bytes,3,opt,name=owner,casttype=k8s.io/apimachinery/pkg/types.UID"`
	// state is how the object is doing. It is Unknown if the object cannot be read.
	State ClusterState `json:"state" protobuf:"bytes,4,opt,name=state,casttype=ClusterState"`
	// message says why it is not Ready.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,5,opt,name=message"`
	// createdAt is when the object was created.
	// +optional
	CreatedAt *metav1.Time `json:"createdAt,omitempty" protobuf:"bytes,6,opt,name=createdAt"`
	// containers are those of a pod, followed by its init containers, and at most 32.
	// +optional
	// +listType=atomic
	Containers []TreeContainer `json:"containers,omitempty" protobuf:"bytes,7,rep,name=containers"`
	// events are the object's last five, the latest last. Warnings are kept before others. A Secret and a
	// cluster-scoped object are given none.
	// +optional
	// +listType=atomic
	Events []TreeEvent `json:"events,omitempty" protobuf:"bytes,8,rep,name=events"`
}

// TreeContainer is a container of a pod.
type TreeContainer struct {
	// name is the name of the container.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// started is true if it has run, and so has a log.
	// +optional
	Started bool `json:"started,omitempty" protobuf:"varint,2,opt,name=started"`
	// restarts is how often it has been restarted.
	// +optional
	Restarts int32 `json:"restarts,omitempty" protobuf:"varint,3,opt,name=restarts"`
	// running is true while it runs, and so may add to its log.
	// +optional
	Running bool `json:"running,omitempty" protobuf:"varint,4,opt,name=running"`
}

// TreeEvent is an Event in the member.
type TreeEvent struct {
	// type is Normal or Warning.
	Type string `json:"type" protobuf:"bytes,1,opt,name=type"`
	// reason says what happened in one word.
	Reason string `json:"reason" protobuf:"bytes,2,opt,name=reason"`
	// message explains the reason.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,3,opt,name=message"`
	// count is how often it happened.
	Count int32 `json:"count" protobuf:"varint,4,opt,name=count"`
	// time is when it last did.
	Time metav1.Time `json:"time" protobuf:"bytes,5,opt,name=time"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// LogOptions is the query of the log subresource of a Bundle or ClusterBundle, which
// answers with the log of a pod of its Tree, as plain text.
type LogOptions struct {
	metav1.TypeMeta `json:",inline"`
	// member is the name of the MemberCluster that has the pod.
	Member string `json:"member" protobuf:"bytes,1,opt,name=member"`
	// pod is the name of the pod.
	Pod string `json:"pod" protobuf:"bytes,2,opt,name=pod"`
	// podNamespace is the namespace of the pod. Only a ClusterBundle needs it.
	// +optional
	PodNamespace string `json:"podNamespace,omitempty" protobuf:"bytes,3,opt,name=podNamespace"`
	// container is the name of the container. A pod that has only one needs none.
	// +optional
	Container string `json:"container,omitempty" protobuf:"bytes,4,opt,name=container"`
	// follow keeps the answer open for new lines, for four hours at most.
	// +optional
	Follow bool `json:"follow,omitempty" protobuf:"varint,5,opt,name=follow"`
	// previous asks for the log from before the container's last restart.
	// +optional
	Previous bool `json:"previous,omitempty" protobuf:"varint,6,opt,name=previous"`
	// sinceSeconds leaves out the lines that are older than that.
	// +optional
	SinceSeconds *int64 `json:"sinceSeconds,omitempty" protobuf:"varint,7,opt,name=sinceSeconds"`
	// sinceTime leaves out the lines from before then. It cannot go with sinceSeconds.
	// +optional
	SinceTime *metav1.Time `json:"sinceTime,omitempty" protobuf:"bytes,8,opt,name=sinceTime"`
	// timestamps begins each line with its time.
	// +optional
	Timestamps bool `json:"timestamps,omitempty" protobuf:"varint,9,opt,name=timestamps"`
	// tailLines is how many of the lines so far to show.
	// +optional
	TailLines *int64 `json:"tailLines,omitempty" protobuf:"varint,10,opt,name=tailLines"`
	// limitBytes ends the answer after that many. The server breaks any answer off at 256 MiB.
	// +optional
	LimitBytes *int64 `json:"limitBytes,omitempty" protobuf:"varint,11,opt,name=limitBytes"`
}
