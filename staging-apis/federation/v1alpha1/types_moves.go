package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PlacementStatus is what placement remembers of a Bundle as a whole.
type PlacementStatus struct {
	// rules is a digest of the selector, preferences and replica rules that the shares were
	// last brought in line with.
	// +optional
	Rules string `json:"rules,omitempty" protobuf:"bytes,1,opt,name=rules"`
	// failbacks are the members that placement.count is to pick once failbackAfter has passed.
	// +optional
	// +listType=atomic
	Failbacks []MemberFailback `json:"failbacks,omitempty" protobuf:"bytes,2,rep,name=failbacks"`
	// rebalance is set once the rebalance subresource has been called.
	// +optional
	Rebalance *RebalanceStatus `json:"rebalance,omitempty" protobuf:"bytes,3,opt,name=rebalance"`
}

// MemberFailback is a member that waits to take the place of one in a later group.
type MemberFailback struct {
	// name is the name of the MemberCluster.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// since is when failbackAfter began to count.
	Since metav1.Time `json:"since" protobuf:"bytes,2,opt,name=since"`
}

// RebalanceStatus counts the requests to the rebalance subresource.
type RebalanceStatus struct {
	// requested is the number of the latest request.
	Requested int64 `json:"requested" protobuf:"varint,1,opt,name=requested"`
	// observed is the number of the latest request that status.clusters shows the moves of.
	// +optional
	Observed int64 `json:"observed,omitempty" protobuf:"varint,2,opt,name=observed"`
	// waiting is true while a gate or a rollout holds back some of those moves.
	// +optional
	Waiting bool `json:"waiting,omitempty" protobuf:"varint,3,opt,name=waiting"`
	// users are those who asked for moves that may still need an approval. They cannot give it.
	// +optional
	// +listType=atomic
	Users []string `json:"users,omitempty" protobuf:"bytes,4,rep,name=users"`
}

// ShareDetail says how a share came about, and what is about to happen to it.
type ShareDetail struct {
	// room is how many of the workload's pods fitted in the member when the shares last changed.
	// +optional
	Room *int32 `json:"room,omitempty" protobuf:"varint,1,opt,name=room"`
	// kept is what the member runs in place of its share, until the replicas that it
	// has given up run in other members.
	// +optional
	Kept *KeptShare `json:"kept,omitempty" protobuf:"bytes,2,opt,name=kept"`
	// arriving is true if other members keep replicas until this one is Ready.
	// +optional
	Arriving bool `json:"arriving,omitempty" protobuf:"varint,3,opt,name=arriving"`
	// failback is set while the member waits to get replicas back.
	// +optional
	Failback *ShareFailback `json:"failback,omitempty" protobuf:"bytes,4,opt,name=failback"`
	// unschedulable is how many replicas the member cannot run, and no other has room for.
	// +optional
	Unschedulable int32 `json:"unschedulable,omitempty" protobuf:"varint,5,opt,name=unschedulable"`
	// rescheduled is true if unschedulable replicas have moved away from the member. Its room
	// is then counted before it gets more, whatever the strategy.
	// +optional
	Rescheduled bool `json:"rescheduled,omitempty" protobuf:"varint,6,opt,name=rescheduled"`
	// limit is how many pods the member could schedule, when it seemed to have room for more.
	// Until a rebalance, it gets more only if they fit nowhere else.
	// +optional
	Limit *int32 `json:"limit,omitempty" protobuf:"varint,7,opt,name=limit"`
}

// KeptShare is an earlier share that a member still runs.
type KeptShare struct {
	// replicas is as in a share.
	Replicas int32 `json:"replicas" protobuf:"varint,1,opt,name=replicas"`
	// maxReplicas is as in a share.
	// +optional
	MaxReplicas *int32 `json:"maxReplicas,omitempty" protobuf:"varint,2,opt,name=maxReplicas"`
}

// ShareFailback is a member's wait for replicas that other members have.
type ShareFailback struct {
	// since is when failbackAfter began to count.
	Since metav1.Time `json:"since" protobuf:"bytes,1,opt,name=since"`
	// replicas is how many more the member could have taken for all of that time.
	Replicas int32 `json:"replicas" protobuf:"varint,2,opt,name=replicas"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Rebalance is posted to the rebalance subresource of a Bundle or ClusterBundle. It has work
// return to preferred members at once, and evens out the shares. It does not wait for that.
// As a dry run it asks for nothing, and says what would move.
type Rebalance struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is that of the Bundle.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// request is set in the response, unless it is a dry run. The moves are decided once
	// status.placement.rebalance.observed of the Bundle is at least this number.
	// +optional
	Request int64 `json:"request,omitempty" protobuf:"varint,2,opt,name=request"`
	// moves is set in the response to a dry run.
	// +optional
	// +listType=atomic
	Moves []Move `json:"moves,omitempty" protobuf:"bytes,3,rep,name=moves"`
	// warnings, in the response to a dry run, name what would stall the Bundle, and the
	// gates at which it would wait.
	// +optional
	// +listType=atomic
	Warnings []string `json:"warnings,omitempty" protobuf:"bytes,4,rep,name=warnings"`
}

// Move is what changes for one member.
type Move struct {
	// cluster is the name of the MemberCluster.
	Cluster string `json:"cluster" protobuf:"bytes,1,opt,name=cluster"`
	// change says whether the member gains, keeps or loses the Bundle.
	Change PlacementChange `json:"change" protobuf:"bytes,2,opt,name=change,casttype=PlacementChange"`
	// shares are those that change.
	// +optional
	// +listType=atomic
	Shares []ShareChange `json:"shares,omitempty" protobuf:"bytes,3,rep,name=shares"`
}

// ShareChange is a change in a member's share of one workload.
type ShareChange struct {
	// ObjectReference names the workload.
	ObjectReference `json:",inline" protobuf:"bytes,1,opt,name=objectReference"`
	// from is the share before.
	From int32 `json:"from" protobuf:"varint,2,opt,name=from"`
	// to is the share afterwards.
	To int32 `json:"to" protobuf:"varint,3,opt,name=to"`
}
