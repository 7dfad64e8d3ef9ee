package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ChangePolicy is what a member's owner asks of each change.
type ChangePolicy struct {
	// approval makes each revision wait for somebody who has the verb approve on
	// this MemberCluster, and is not one of its authors.
	// +optional
	Approval bool `json:"approval,omitempty" protobuf:"varint,1,opt,name=approval"`
	// windows are when changes may begin. Any one will do; with none, they always
	// may. At most 16.
	// +optional
	// +listType=atomic
	Windows []Window `json:"windows,omitempty" protobuf:"bytes,2,rep,name=windows"`
	// freezes are when no change may begin, whatever the windows say. At most 64.
	// +optional
	// +listType=atomic
	Freezes []Freeze `json:"freezes,omitempty" protobuf:"bytes,3,rep,name=freezes"`
}

// Window is a stretch of time that comes again and again.
type Window struct {
	// schedule says when the window opens, in the five fields of cron. A time that
	// daylight saving skips counts as the moment of the skip, and one that it
	// repeats counts once, the first time.
	Schedule string `json:"schedule" protobuf:"bytes,1,opt,name=schedule"`
	// duration is for how long it stays open, from a second to 366 days.
	Duration metav1.Duration `json:"duration" protobuf:"bytes,2,opt,name=duration"`
	// timeZone is the zone of the schedule, such as Europe/Berlin. Defaults to UTC.
	// +optional
	// +default="UTC"
	TimeZone string `json:"timeZone,omitempty" protobuf:"bytes,3,opt,name=timeZone"`
}

// Freeze is one stretch of time.
type Freeze struct {
	// from is when it begins.
	From metav1.Time `json:"from" protobuf:"bytes,1,opt,name=from"`
	// until is when it has ended.
	Until metav1.Time `json:"until" protobuf:"bytes,2,opt,name=until"`
	// reason is shown to the authors of Bundles that wait.
	// +optional
	Reason string `json:"reason,omitempty" protobuf:"bytes,3,opt,name=reason"`
}

// GateStatus says what a member waits for before it moves to a revision.
type GateStatus struct {
	// reason is AwaitingMemberApproval, OutsideWindow, Frozen or Maintenance.
	Reason string `json:"reason" protobuf:"bytes,1,opt,name=reason"`
	// revision is the one that waits.
	Revision int64 `json:"revision" protobuf:"varint,2,opt,name=revision"`
	// until is when the member's windows and freezes next let a change begin.
	// +optional
	Until *metav1.Time `json:"until,omitempty" protobuf:"bytes,3,opt,name=until"`
}

// MaintenanceState is what maintenance of a member does to a Bundle there.
// +enum
type MaintenanceState string

const (
	// MaintenanceMoving means that other members are taking over its place or its replicas.
	MaintenanceMoving MaintenanceState = "Moving"
	// MaintenanceStuck means that they cannot, so that it goes on running where it is.
	MaintenanceStuck MaintenanceState = "Stuck"
	// MaintenanceSettled means that nothing is left to move.
	MaintenanceSettled MaintenanceState = "Settled"
)

// Author is somebody who has changed the content of a Bundle.
type Author struct {
	// user is their name.
	User string `json:"user" protobuf:"bytes,1,opt,name=user"`
	// revision is the latest that they wrote.
	Revision int64 `json:"revision" protobuf:"varint,2,opt,name=revision"`
}

// MemberApproval records who let a revision into members that ask for approval.
type MemberApproval struct {
	// user is who approved it.
	User string `json:"user" protobuf:"bytes,1,opt,name=user"`
	// time is when.
	Time metav1.Time `json:"time" protobuf:"bytes,2,opt,name=time"`
	// revision is the revision.
	Revision int64 `json:"revision" protobuf:"varint,3,opt,name=revision"`
	// clusters are the members, sorted.
	// +listType=atomic
	Clusters []string `json:"clusters" protobuf:"bytes,4,rep,name=clusters"`
}

// Emergency records who let a revision pass all soaks, checks, approvals, windows and freezes.
type Emergency struct {
	// user is who declared it.
	User string `json:"user" protobuf:"bytes,1,opt,name=user"`
	// time is when.
	Time metav1.Time `json:"time" protobuf:"bytes,2,opt,name=time"`
	// revision is the revision.
	Revision int64 `json:"revision" protobuf:"varint,3,opt,name=revision"`
	// reason is why, in their words.
	Reason string `json:"reason" protobuf:"bytes,4,opt,name=reason"`
	// clusters are the members with spec.changes that it holds for, sorted.
	// +optional
	// +listType=atomic
	Clusters []string `json:"clusters,omitempty" protobuf:"bytes,5,rep,name=clusters"`
}

// Check is a query that must pass for each member of a stage, from when that is
// Ready until the soak ends.
type Check struct {
	// name identifies the check within the stage.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// integration names one of type Prometheus that the Bundle may use.
	Integration string `json:"integration" protobuf:"bytes,2,opt,name=integration"`
	// query is PromQL. Each ${{ expression }} in it is evaluated for the member, and
	// escaped so that it can stand within quotes.
	Query string `json:"query" protobuf:"bytes,3,opt,name=query"`
	// pass is a CEL expression over `value`, which must be true of every series.
	Pass string `json:"pass" protobuf:"bytes,4,opt,name=pass"`
	// interval is the time between two samples, at least 1s. Defaults to 1m.
	// +optional
	// +default="1m"
	Interval *metav1.Duration `json:"interval,omitempty" protobuf:"bytes,5,opt,name=interval"`
	// failureLimit is how many samples may fail in a member before the rollout does.
	// +optional
	FailureLimit int32 `json:"failureLimit,omitempty" protobuf:"varint,6,opt,name=failureLimit"`
}

// CheckStatus is how a check stands in one member.
type CheckStatus struct {
	// name is that of the check.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// cluster is the member.
	Cluster string `json:"cluster" protobuf:"bytes,2,opt,name=cluster"`
	// verdict is that of the latest sample.
	Verdict CheckVerdict `json:"verdict" protobuf:"bytes,3,opt,name=verdict,casttype=CheckVerdict"`
	// since is when the samples began to have that verdict.
	Since metav1.Time `json:"since" protobuf:"bytes,4,opt,name=since"`
	// value is that of the last sample before the rollout last had news. A new value
	// alone is not written. Of several series, it is one that decided the verdict.
	// +optional
	Value string `json:"value,omitempty" protobuf:"bytes,5,opt,name=value"`
	// message says why the verdict is Unknown, or which series failed.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,6,opt,name=message"`
	// failures counts the samples that have failed.
	// +optional
	Failures int32 `json:"failures,omitempty" protobuf:"varint,7,opt,name=failures"`
}

// CheckVerdict is what a sample comes to.
// +enum
type CheckVerdict string

const (
	// CheckPassed means that there are series, and all pass.
	CheckPassed CheckVerdict = "Passed"
	// CheckFailed means that one does not.
	CheckFailed CheckVerdict = "Failed"
	// CheckUnknown means no data, NaN or an error.
	CheckUnknown CheckVerdict = "Unknown"
)
