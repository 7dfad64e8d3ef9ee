package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// LastStage names the stage of the members that no listed stage matches.
const LastStage = "rest"

// Rollout takes a change of content through the members in stages.
type Rollout struct {
	// stages run in order. A member belongs to the first that matches it; the
	// others form a last stage, called "rest". A listed stage that has no member
	// stalls the rollout.
	// +optional
	// +listType=atomic
	Stages []Stage `json:"stages,omitempty" protobuf:"bytes,1,rep,name=stages"`
	// progressDeadline is how long a member may take to be Ready on a new
	// revision before the rollout fails. Defaults to 10m.
	// +optional
	// +default="10m"
	ProgressDeadline *metav1.Duration `json:"progressDeadline,omitempty" protobuf:"bytes,2,opt,name=progressDeadline"`
	// onFailure is Pause or Rollback. Defaults to Pause.
	// +optional
	// +default="Pause"
	OnFailure FailurePolicy `json:"onFailure,omitempty" protobuf:"bytes,3,opt,name=onFailure,casttype=FailurePolicy"`
}

// Stage is one step of a rollout.
type Stage struct {
	// name identifies the stage in status and in approvals.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// MemberSelector chooses among the members that the Bundle is placed on.
	MemberSelector `json:",inline" protobuf:"bytes,2,opt,name=memberSelector"`
	// maxUnavailable is how many of the stage's members, as a number or a
	// percentage rounded down, may be changing at once. It is at least one.
	// Defaults to 25%.
	// +optional
	// +default="25%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty" protobuf:"bytes,3,opt,name=maxUnavailable"`
	// soak is how long all of the stage's members must stay Ready before the
	// next stage begins.
	// +optional
	Soak *metav1.Duration `json:"soak,omitempty" protobuf:"bytes,4,opt,name=soak"`
	// approval makes the stage wait for the approve subresource before it begins.
	// +optional
	Approval bool `json:"approval,omitempty" protobuf:"varint,5,opt,name=approval"`
	// checks must pass in each member before the next stage begins. At most 8.
	// +optional
	// +listType=atomic
	Checks []Check `json:"checks,omitempty" protobuf:"bytes,6,rep,name=checks"`
}

// FailurePolicy is what a rollout does when a member fails.
// +enum
type FailurePolicy string

const (
	// FailurePause leaves every member where it is.
	FailurePause FailurePolicy = "Pause"
	// FailureRollback returns the members to the last good revision.
	FailureRollback FailurePolicy = "Rollback"
)

// RolloutStatus says how far a revision has come.
type RolloutStatus struct {
	// revision is the revision that is being rolled out.
	Revision int64 `json:"revision" protobuf:"varint,1,opt,name=revision"`
	// phase says what the rollout is doing or waiting for.
	// +optional
	Phase RolloutPhase `json:"phase,omitempty" protobuf:"bytes,2,opt,name=phase,casttype=RolloutPhase"`
	// stage is the stage that the rollout is in or is waiting to enter.
	// +optional
	Stage string `json:"stage,omitempty" protobuf:"bytes,3,opt,name=stage"`
	// reason says in one word why the rollout is Waiting, Blocked, Paused or RolledBack.
	// +optional
	Reason string `json:"reason,omitempty" protobuf:"bytes,4,opt,name=reason"`
	// message explains the phase.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,5,opt,name=message"`
	// soakStartedAt is since when all members of the stage have been Ready.
	// +optional
	SoakStartedAt *metav1.Time `json:"soakStartedAt,omitempty" protobuf:"bytes,6,opt,name=soakStartedAt"`
	// approvals are those given for this revision, one for each stage at most.
	// +optional
	// +listType=atomic
	Approvals []StageApproval `json:"approvals,omitempty" protobuf:"bytes,7,rep,name=approvals"`
	// checks are those of the stage, for each member that has been sampled.
	// +optional
	// +listType=atomic
	Checks []CheckStatus `json:"checks,omitempty" protobuf:"bytes,8,rep,name=checks"`
	// cluster is the member in which the rollout failed.
	// +optional
	Cluster string `json:"cluster,omitempty" protobuf:"bytes,9,opt,name=cluster"`
}

// RolloutPhase is what a rollout is doing or waiting for.
// +enum
type RolloutPhase string

const (
	// RolloutProgressing means that members of the stage are being changed.
	RolloutProgressing RolloutPhase = "Progressing"
	// RolloutSoaking means that the stage is Ready and its soak time is running.
	RolloutSoaking RolloutPhase = "Soaking"
	// RolloutAwaitingApproval means that the stage begins once it is approved.
	RolloutAwaitingApproval RolloutPhase = "AwaitingApproval"
	// RolloutChecking means that the stage is Ready, and waits for its checks to pass.
	RolloutChecking RolloutPhase = "Checking"
	// RolloutWaiting means that all that is left of the stage are members whose owners do not let it in yet.
	RolloutWaiting RolloutPhase = "Waiting"
	// RolloutBlocked means that the stage has no member, or one that cannot be reached.
	RolloutBlocked RolloutPhase = "Blocked"
	// RolloutPaused means that a member failed and all were left where they are.
	// It lasts until the content or spec.rollout is edited.
	RolloutPaused RolloutPhase = "Paused"
	// RolloutRolledBack means that a member failed and all were sent back to the
	// last good revision. It lasts until the content or spec.rollout is edited.
	RolloutRolledBack RolloutPhase = "RolledBack"
	// RolloutComplete means that the revision has passed every stage.
	RolloutComplete RolloutPhase = "Complete"
)

// StageApproval records who approved a stage.
type StageApproval struct {
	// stage is the name of the stage.
	Stage string `json:"stage" protobuf:"bytes,1,opt,name=stage"`
	// user is who approved it.
	User string `json:"user" protobuf:"bytes,2,opt,name=user"`
	// time is when.
	Time metav1.Time `json:"time" protobuf:"bytes,3,opt,name=time"`
	// skipped are the unreachable or paused members that the rollout may pass.
	// +optional
	// +listType=atomic
	Skipped []string `json:"skipped,omitempty" protobuf:"bytes,4,rep,name=skipped"`
}
