package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// RevisionStatus says what has happened to a revision. Only Flotilla writes it.
type RevisionStatus struct {
	// outcome is the last event among Succeeded, Failed and RolledBack. It is unset while the
	// revision is on its way, and if a later one replaced it before it got that far.
	// +optional
	Outcome RevisionEventType `json:"outcome,omitempty" protobuf:"bytes,1,opt,name=outcome,casttype=RevisionEventType"`
	// events are the last 200 things that have happened to the revision, oldest first.
	// +optional
	// +listType=atomic
	Events []RevisionEvent `json:"events,omitempty" protobuf:"bytes,2,rep,name=events"`
}

// RevisionEvent is one thing that has happened to a revision.
type RevisionEvent struct {
	// revision is the number of the revision.
	Revision int64 `json:"revision" protobuf:"varint,1,opt,name=revision"`
	// type says what has happened.
	Type RevisionEventType `json:"type" protobuf:"bytes,2,opt,name=type,casttype=RevisionEventType"`
	// time is when.
	Time metav1.Time `json:"time" protobuf:"bytes,3,opt,name=time"`
	// user is who did it. It is unset if Flotilla did.
	// +optional
	User string `json:"user,omitempty" protobuf:"bytes,4,opt,name=user"`
	// stage is the stage that was approved or passed, or in which the rollout failed.
	// +optional
	Stage string `json:"stage,omitempty" protobuf:"bytes,5,opt,name=stage"`
	// message has the details. Show it as plain text.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,6,opt,name=message"`
}

// RevisionEventType says what has happened to a revision.
// +enum
type RevisionEventType string

const (
	// EventFollowed means that a new commit or version has made the revision.
	EventFollowed RevisionEventType = "Followed"
	// EventPromoted means that the revision has taken its commits and versions from another Bundle.
	EventPromoted RevisionEventType = "Promoted"
	// EventApproved means that somebody has let it into a stage or a member, or has released what was held.
	EventApproved RevisionEventType = "Approved"
	// EventEmergency means that somebody has let it pass all gates.
	EventEmergency RevisionEventType = "Emergency"
	// EventRetried means that somebody has had a commit or version tried again that was held.
	EventRetried RevisionEventType = "Retried"
	// EventStagePassed means that it has passed a stage.
	EventStagePassed RevisionEventType = "StagePassed"
	// EventSucceeded means that it has become Ready in all members.
	EventSucceeded RevisionEventType = "Succeeded"
	// EventFailed means that it has failed in a member, and was left where it was.
	EventFailed RevisionEventType = "Failed"
	// EventRolledBack means that a user, or its failed rollout, has returned to an earlier revision.
	EventRolledBack RevisionEventType = "RolledBack"
)

// MaxRevisionEvents is how many events a revision keeps.
const MaxRevisionEvents = 200
