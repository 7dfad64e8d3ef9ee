package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// ChangePolicy is what a member's owner asks of each change.
type ChangePolicy struct {
	// approval makes each change wait for somebody who has the verb approve on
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
	// except names the Bundles to which the gate does not apply.
	// +optional
	Except *GateExceptions `json:"except,omitempty" protobuf:"bytes,4,opt,name=except"`
	// allow lists what passes while the gate is closed. If it is empty, none of these does.
	// +optional
	// +listType=set
	Allow []AllowedChange `json:"allow,omitempty" protobuf:"bytes,5,rep,name=allow,casttype=AllowedChange"`
}

// GateExceptions names Bundles. It has no selector, because an author can set labels.
type GateExceptions struct {
	// namespaces are those of Bundles. "*" stands for all. At most 64.
	// +optional
	// +listType=set
	Namespaces []string `json:"namespaces,omitempty" protobuf:"bytes,1,rep,name=namespaces"`
	// clusterBundles are the names of ClusterBundles. "*" stands for all. At most 64.
	// +optional
	// +listType=set
	ClusterBundles []string `json:"clusterBundles,omitempty" protobuf:"bytes,2,rep,name=clusterBundles"`
}

// AllowedChange is a kind of change that a member's owner can let pass a closed gate.
// +enum
type AllowedChange string

const (
	// AllowHostValues lets the content of fromHost and valuesFrom change, and what a selector finds.
	AllowHostValues AllowedChange = "HostValues"
	// AllowScaling lets the member's shares of divided replicas change.
	AllowScaling AllowedChange = "Scaling"
	// AllowRemoval lets a Bundle be withdrawn from the member, or deleted.
	AllowRemoval AllowedChange = "Removal"
)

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

// GateStatus says what waits at a member's gate, and why.
type GateStatus struct {
	// reason is AwaitingMemberApproval, OutsideWindow, Frozen or Maintenance.
	Reason string `json:"reason" protobuf:"bytes,1,opt,name=reason"`
	// revision is the one that the member is to run once the change has passed.
	Revision int64 `json:"revision" protobuf:"varint,2,opt,name=revision"`
	// until is when the member's windows and freezes next let a change begin.
	// +optional
	Until *metav1.Time `json:"until,omitempty" protobuf:"bytes,3,opt,name=until"`
	// id identifies all that waits. An approval that names it covers that, and no later change.
	// +optional
	ID string `json:"id,omitempty" protobuf:"bytes,4,opt,name=id"`
	// changes says which kinds of change wait.
	// +optional
	Changes GateChanges `json:"changes,omitempty,omitzero" protobuf:"bytes,5,opt,name=changes"`
	// notReadySince is set while what the member runs is not Ready. Once that has
	// lasted for the progress deadline, the Bundle is Stalled.
	// +optional
	NotReadySince *metav1.Time `json:"notReadySince,omitempty" protobuf:"bytes,6,opt,name=notReadySince"`
}

// GateChanges are the kinds of change that wait at a gate.
type GateChanges struct {
	// revision is true if the member is to move to another revision, or get its first.
	// +optional
	Revision bool `json:"revision,omitempty" protobuf:"varint,1,opt,name=revision"`
	// settings is true if the Bundle's settings differ from those in the member's terms.
	// +optional
	Settings bool `json:"settings,omitempty" protobuf:"varint,2,opt,name=settings"`
	// hostValues is true if what the Bundle takes from the host has changed.
	// +optional
	HostValues bool `json:"hostValues,omitempty" protobuf:"varint,3,opt,name=hostValues"`
	// scaling is true if the member is to have other shares of divided replicas.
	// +optional
	Scaling bool `json:"scaling,omitempty" protobuf:"varint,4,opt,name=scaling"`
	// removal is true if the Bundle is to be taken out of the member.
	// +optional
	Removal bool `json:"removal,omitempty" protobuf:"varint,5,opt,name=removal"`
	// restore is true if the Bundle is back from a backup, and the member differs from it.
	// +optional
	Restore bool `json:"restore,omitempty" protobuf:"varint,6,opt,name=restore"`
}

// Terms are what a member's gate has let in, besides a revision and shares of replicas.
// The member keeps them while its gate is closed.
type Terms struct {
	// generation is the latest of the Bundle's at which nothing waited at the gate.
	// +optional
	Generation int64 `json:"generation,omitempty" protobuf:"varint,1,opt,name=generation"`
	// settings are those that the member has. They are unset while that is not known,
	// and the member is then only examined.
	// +optional
	Settings *Settings `json:"settings,omitempty" protobuf:"bytes,2,opt,name=settings"`
	// hostValues identify what the member may have of the host's objects.
	// +optional
	// +listType=atomic
	HostValues []HostDigests `json:"hostValues,omitempty" protobuf:"bytes,3,rep,name=hostValues"`
	// placement is a digest of spec.placement and of the labels of the Bundle's namespace.
	// While those stay the same, a withdrawal is not the doing of an author.
	// +optional
	Placement string `json:"placement,omitempty" protobuf:"bytes,4,opt,name=placement"`
	// replicas is a digest of the same and of spec.replicas, if there are any rules.
	// +optional
	Replicas string `json:"replicas,omitempty" protobuf:"bytes,5,opt,name=replicas"`
	// base, if set, is the number of another entry, counted from 1. This entry then has
	// only the host values that differ by member, and the other has all the rest.
	// +optional
	Base int32 `json:"base,omitempty" protobuf:"varint,6,opt,name=base"`
}

// Settings are the parts of a Bundle that act in members, and belong to no revision.
type Settings struct {
	// adoption is as in the spec.
	Adoption AdoptionPolicy `json:"adoption" protobuf:"bytes,1,opt,name=adoption,casttype=AdoptionPolicy"`
	// drift is as in the spec.
	Drift DriftPolicy `json:"drift" protobuf:"bytes,2,opt,name=drift"`
	// maxPrunes is as in the spec.
	// +optional
	MaxPrunes *intstr.IntOrString `json:"maxPrunes,omitempty" protobuf:"bytes,3,opt,name=maxPrunes"`
	// skipDeleteHooks is true if the Bundle has the annotation flotilla.dev/skip-delete-hooks.
	// +optional
	SkipDeleteHooks bool `json:"skipDeleteHooks,omitempty" protobuf:"varint,4,opt,name=skipDeleteHooks"`
}

// HostDigests identify what one reference to the host yielded.
type HostDigests struct {
	// reference is a digest of what was referred to.
	Reference string `json:"reference" protobuf:"bytes,1,opt,name=reference"`
	// digests has one for each object or value, sorted. They are made with a key of
	// the hub's, so no guess at a value can be checked against them.
	// +optional
	// +listType=atomic
	Digests []string `json:"digests,omitempty" protobuf:"bytes,2,rep,name=digests"`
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

// Author is somebody who has changed or deleted a Bundle.
type Author struct {
	// user is their name.
	User string `json:"user" protobuf:"bytes,1,opt,name=user"`
	// revision is the latest that they wrote, or 0.
	Revision int64 `json:"revision" protobuf:"varint,2,opt,name=revision"`
	// generation is the latest of the Bundle's that they made.
	// +optional
	Generation int64 `json:"generation,omitempty" protobuf:"varint,3,opt,name=generation"`
}

// MemberApproval records who let a change into members that ask for approval.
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
	// id is that of the members' gate. Without one, only the revision is approved.
	// +optional
	ID string `json:"id,omitempty" protobuf:"bytes,5,opt,name=id"`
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
	// generation is the Bundle's at that time. While it is set, all that waited then
	// passes with the revision. It is cleared once that has passed, or has changed.
	// +optional
	Generation int64 `json:"generation,omitempty" protobuf:"varint,6,opt,name=generation"`
	// hostValues is a digest of what the revision took from the host then.
	// +optional
	HostValues string `json:"hostValues,omitempty" protobuf:"bytes,7,opt,name=hostValues"`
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
