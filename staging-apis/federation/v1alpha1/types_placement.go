package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// MemberSelector chooses members. Exactly one of its fields is required, so
// that an empty list never means every member.
type MemberSelector struct {
	// clusters names MemberClusters.
	// +optional
	// +listType=atomic
	Clusters []string `json:"clusters,omitempty" protobuf:"bytes,1,rep,name=clusters"`
	// clusterSelector selects MemberClusters by label. {} selects them all.
	// +optional
	ClusterSelector *metav1.LabelSelector `json:"clusterSelector,omitempty" protobuf:"bytes,2,opt,name=clusterSelector"`
}

// Placement chooses the members that a Bundle is delivered to.
type Placement struct {
	// MemberSelector chooses the candidates.
	MemberSelector `json:",inline" protobuf:"bytes,1,opt,name=memberSelector"`
	// tolerations let the Bundle land on members that have matching taints.
	// +optional
	// +listType=atomic
	Tolerations []Toleration `json:"tolerations,omitempty" protobuf:"bytes,2,rep,name=tolerations"`
	// count picks this many of the candidates. A member that was picked stays
	// picked for as long as it is a candidate. If unset, all are picked.
	// +optional
	Count *int32 `json:"count,omitempty" protobuf:"varint,3,opt,name=count"`
	// spreadBy lists label keys. count picks members evenly across the values of
	// the first key, then of the next. It requires count.
	// +optional
	// +listType=atomic
	SpreadBy []string `json:"spreadBy,omitempty" protobuf:"bytes,4,rep,name=spreadBy"`
	// failoverAfter is how long a member may be unreachable before its place and
	// its replicas go to others. If unset, it keeps them for ever.
	// +optional
	FailoverAfter *metav1.Duration `json:"failoverAfter,omitempty" protobuf:"bytes,5,opt,name=failoverAfter"`
	// maxWithdrawals is how many of its members, as a number or a percentage
	// rounded up, the Bundle may be withdrawn from within ten minutes. Beyond
	// that, or if it would be placed nowhere, withdrawals wait for approval.
	// Defaults to 25%.
	// +optional
	// +default="25%"
	MaxWithdrawals *intstr.IntOrString `json:"maxWithdrawals,omitempty" protobuf:"bytes,6,opt,name=maxWithdrawals"`
	// preferences sorts the candidates into groups, the most wanted first. A member
	// belongs to the first that matches it, and all others come last. count picks from an
	// earlier group first, and divided replicas fill a group before the next gets any.
	// At most 16.
	// +optional
	// +listType=atomic
	Preferences []Preference `json:"preferences,omitempty" protobuf:"bytes,7,rep,name=preferences"`
	// failbackAfter is how long a member must have been Ready, with room, before it gets
	// work back. If unset, what has moved to a later group stays until a rebalance.
	// It requires preferences, or replicas that are divided by weight.
	// +optional
	FailbackAfter *metav1.Duration `json:"failbackAfter,omitempty" protobuf:"bytes,8,opt,name=failbackAfter"`
}

// Preference is a group of members that are equally wanted.
type Preference struct {
	// name is what status calls the group.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// MemberSelector chooses the members, among the candidates.
	MemberSelector `json:",inline" protobuf:"bytes,2,opt,name=memberSelector"`
}

// Toleration lets a Bundle land on a member in spite of a taint.
type Toleration struct {
	// key is the key of the taint. With operator Exists, empty matches every key.
	// +optional
	Key string `json:"key,omitempty" protobuf:"bytes,1,opt,name=key"`
	// operator says whether the value must match. Defaults to Equal.
	// +optional
	// +default="Equal"
	Operator TolerationOperator `json:"operator,omitempty" protobuf:"bytes,2,opt,name=operator,casttype=TolerationOperator"`
	// value is the value of the taint, for operator Equal.
	// +optional
	Value string `json:"value,omitempty" protobuf:"bytes,3,opt,name=value"`
	// effect is the effect to tolerate. Empty tolerates both.
	// +optional
	Effect TaintEffect `json:"effect,omitempty" protobuf:"bytes,4,opt,name=effect,casttype=TaintEffect"`
}

// TolerationOperator says how a toleration matches the value of a taint.
// +enum
type TolerationOperator string

const (
	// TolerationEqual matches a taint that has the same value.
	TolerationEqual TolerationOperator = "Equal"
	// TolerationExists matches a taint whatever its value.
	TolerationExists TolerationOperator = "Exists"
)

// ReplicaRule divides the replicas of workloads among a Bundle's members. The
// total is the number in the manifest. Where the Bundle has a
// HorizontalPodAutoscaler for the workload, its minimum and maximum are divided.
type ReplicaRule struct {
	// target chooses among the Bundle's resources that have a scale subresource.
	// +optional
	Target Target `json:"target,omitempty" protobuf:"bytes,1,opt,name=target"`
	// strategy is Weighted or Capacity. Defaults to Weighted.
	// +optional
	// +default="Weighted"
	Strategy ReplicaStrategy `json:"strategy,omitempty" protobuf:"bytes,2,opt,name=strategy,casttype=ReplicaStrategy"`
	// weights apply to strategy Weighted. The first entry that matches a member
	// counts; a member that none matches has weight 1.
	// +optional
	// +listType=atomic
	Weights []ReplicaWeight `json:"weights,omitempty" protobuf:"bytes,3,rep,name=weights"`
	// rescheduleAfter is how long a pod may be unschedulable before the replicas that its
	// member cannot run move to members with room. If unset, they stay.
	// +optional
	RescheduleAfter *metav1.Duration `json:"rescheduleAfter,omitempty" protobuf:"bytes,4,opt,name=rescheduleAfter"`
}

// ReplicaStrategy is a way to divide replicas.
// +enum
type ReplicaStrategy string

const (
	// ReplicasWeighted divides in proportion to fixed weights.
	ReplicasWeighted ReplicaStrategy = "Weighted"
	// ReplicasCapacity places replicas in proportion to the room that members
	// have for them, and does not move them as that room changes.
	ReplicasCapacity ReplicaStrategy = "Capacity"
)

// ReplicaWeight is the weight and the bounds of each of some members.
type ReplicaWeight struct {
	// MemberSelector chooses the members.
	MemberSelector `json:",inline" protobuf:"bytes,1,opt,name=memberSelector"`
	// weight is each member's part relative to the others. Defaults to 1.
	// +optional
	// +default=1
	Weight *int32 `json:"weight,omitempty" protobuf:"varint,2,opt,name=weight"`
	// min is the least that each member gets, as far as the total allows.
	// +optional
	Min int32 `json:"min,omitempty" protobuf:"varint,3,opt,name=min"`
	// max is the most that each member gets. If unset, there is no bound.
	// +optional
	Max *int32 `json:"max,omitempty" protobuf:"varint,4,opt,name=max"`
}
