package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BundleStatus says how far delivery has come.
type BundleStatus struct {
	// observedGeneration is the generation of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty" protobuf:"varint,1,opt,name=observedGeneration"`
	// conditions are Applied, Ready, Reconciling and Stalled, and with sources, images or ranges also SourcesReady.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +patchStrategy=merge
	// +patchMergeKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty" patchStrategy:"merge" patchMergeKey:"type" protobuf:"bytes,2,rep,name=conditions"`
	// summary counts the members.
	// +optional
	Summary Summary `json:"summary,omitempty" protobuf:"bytes,3,opt,name=summary"`
	// inventory is where the Bundle may have objects. It is written before they are.
	// +optional
	Inventory Inventory `json:"inventory,omitempty" protobuf:"bytes,4,opt,name=inventory"`
	// clusters has an entry for each member that has, or is to have, the Bundle,
	// sorted by name.
	// +optional
	// +listType=atomic
	Clusters []ClusterStatus `json:"clusters,omitempty" protobuf:"bytes,5,rep,name=clusters"`
	// excluded says why members that placement names or selects were left out.
	// +optional
	// +listType=atomic
	Excluded []Exclusion `json:"excluded,omitempty" protobuf:"bytes,6,rep,name=excluded"`
	// revision is the number of the content that is now in spec, with what its sources have given it.
	// +optional
	Revision int64 `json:"revision,omitempty" protobuf:"varint,7,opt,name=revision"`
	// lastGoodRevision is the latest revision that became Ready in all members.
	// +optional
	LastGoodRevision int64 `json:"lastGoodRevision,omitempty" protobuf:"varint,8,opt,name=lastGoodRevision"`
	// rollout is the progress of spec.rollout.
	// +optional
	Rollout *RolloutStatus `json:"rollout,omitempty" protobuf:"bytes,9,opt,name=rollout"`
	// withdrawals is the account that placement.maxWithdrawals is checked against.
	// +optional
	Withdrawals *WithdrawalStatus `json:"withdrawals,omitempty" protobuf:"bytes,10,opt,name=withdrawals"`
	// pruneApproval is the approval of held prunes, until all members have used it.
	// +optional
	PruneApproval *PruneApproval `json:"pruneApproval,omitempty" protobuf:"bytes,11,opt,name=pruneApproval"`
	// chartPins are the archives of the charts that the Bundle's revisions name.
	// +optional
	// +listType=atomic
	ChartPins []ChartPin `json:"chartPins,omitempty" protobuf:"bytes,12,rep,name=chartPins"`
	// authors are the last 100 users who changed or deleted the Bundle, the latest last.
	// +optional
	// +listType=atomic
	Authors []Author `json:"authors,omitempty" protobuf:"bytes,13,rep,name=authors"`
	// memberApprovals are those of the latest and of the last good revision, and
	// for each member the last one that names an id.
	// +optional
	// +listType=atomic
	MemberApprovals []MemberApproval `json:"memberApprovals,omitempty" protobuf:"bytes,14,rep,name=memberApprovals"`
	// emergency is the latest that was declared.
	// +optional
	Emergency *Emergency `json:"emergency,omitempty" protobuf:"bytes,15,opt,name=emergency"`
	// restoredRevision is the latest revision that the Bundle had when it came back
	// from a backup, or from an older copy of the hub's data.
	// +optional
	RestoredRevision int64 `json:"restoredRevision,omitempty" protobuf:"varint,16,opt,name=restoredRevision"`
	// terms are what the gates of members have let in. Members with the same terms share an entry.
	// +optional
	// +listType=atomic
	Terms []Terms `json:"terms,omitempty" protobuf:"bytes,17,rep,name=terms"`

	// drawsApproval says what becomes of a chart's random values, until all members have used it.
	// +optional
	DrawsApproval *DrawsApproval `json:"drawsApproval,omitempty" protobuf:"bytes,18,opt,name=drawsApproval"`

	// lostRecordApproval lets members go on without their records, until they have done so.
	// +optional
	LostRecordApproval *LostRecordApproval `json:"lostRecordApproval,omitempty" protobuf:"bytes,19,opt,name=lostRecordApproval"`

	// sources says how far each of spec.sources has been followed.
	// +optional
	// +listType=atomic
	Sources []SourceStatus `json:"sources,omitempty" protobuf:"bytes,20,rep,name=sources"`

	// sourcePins are the commits and artifacts that the Bundle's revisions have of their sources, oldest first.
	// +optional
	// +listType=atomic
	SourcePins []SourcePin `json:"sourcePins,omitempty" protobuf:"bytes,21,rep,name=sourcePins"`

	// refresh is set once the refresh subresource has been called.
	// +optional
	Refresh *RefreshStatus `json:"refresh,omitempty" protobuf:"bytes,22,opt,name=refresh"`

	// versions says how far each image, and each chart with a range, has been followed.
	// +optional
	// +listType=atomic
	Versions []VersionStatus `json:"versions,omitempty" protobuf:"bytes,23,rep,name=versions"`

	// versionPins are the versions that the Bundle's revisions have of those, oldest first.
	// +optional
	// +listType=atomic
	VersionPins []VersionPin `json:"versionPins,omitempty" protobuf:"bytes,24,rep,name=versionPins"`

	// promotion is set if the Bundle has promoteFrom.
	// +optional
	Promotion *PromotionStatus `json:"promotion,omitempty" protobuf:"bytes,25,opt,name=promotion"`

	// goodRevisions are those that other Bundles can promote, oldest first.
	// +optional
	// +listType=atomic
	GoodRevisions []GoodRevision `json:"goodRevisions,omitempty" protobuf:"bytes,26,rep,name=goodRevisions"`

	// events are the latest of the revisions' stories. Each stays here until its revision has it.
	// +optional
	// +listType=atomic
	Events []RevisionEvent `json:"events,omitempty" protobuf:"bytes,27,rep,name=events"`

	// placement is what placement remembers between decisions, besides the entries of clusters.
	// +optional
	Placement *PlacementStatus `json:"placement,omitempty" protobuf:"bytes,30,opt,name=placement"`
}

// Summary counts the members of a Bundle.
type Summary struct {
	// placed is the number of members that are to have the Bundle.
	// +optional
	Placed int32 `json:"placed" protobuf:"varint,1,opt,name=placed"`
	// applied is how many of them have every object of the latest revision.
	// +optional
	Applied int32 `json:"applied" protobuf:"varint,2,opt,name=applied"`
	// ready is how many of those also run it.
	// +optional
	Ready int32 `json:"ready" protobuf:"varint,3,opt,name=ready"`
}

// Inventory bounds where a Bundle's objects can be. The members themselves hold
// the list of objects.
type Inventory struct {
	// kinds are the kinds of which the Bundle may have objects.
	// +optional
	// +listType=atomic
	Kinds []metav1.GroupKind `json:"kinds,omitempty" protobuf:"bytes,1,rep,name=kinds"`
	// clusters are the members in which it may have them.
	// +optional
	// +listType=atomic
	Clusters []string `json:"clusters,omitempty" protobuf:"bytes,2,rep,name=clusters"`
	// record is true if those members may have a record of the Bundle: a Secret
	// that says which Jobs and hooks have run, and what its charts drew.
	// +optional
	Record bool `json:"record,omitempty" protobuf:"varint,3,opt,name=record"`
}

// ClusterStatus is the state of a Bundle in one member. Only the first 50
// members that are not Ready carry a message and objects.
type ClusterStatus struct {
	// name is the name of the MemberCluster.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// state is how far delivery has come.
	State ClusterState `json:"state" protobuf:"bytes,2,opt,name=state,casttype=ClusterState"`
	// reason says in one word why the state is not Ready.
	// +optional
	Reason string `json:"reason,omitempty" protobuf:"bytes,3,opt,name=reason"`
	// message explains the reason.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,4,opt,name=message"`
	// objects are the first few that are not Ready.
	// +optional
	// +listType=atomic
	Objects []ObjectStatus `json:"objects,omitempty" protobuf:"bytes,5,rep,name=objects"`
	// placement says whether the member is to keep the Bundle.
	// +optional
	Placement PlacementState `json:"placement,omitempty" protobuf:"bytes,6,opt,name=placement,casttype=PlacementState"`
	// revision is the revision that the member is to run. Zero is none yet.
	// +optional
	Revision int64 `json:"revision,omitempty" protobuf:"varint,7,opt,name=revision"`
	// stage is the rollout stage that the member belongs to.
	// +optional
	Stage string `json:"stage,omitempty" protobuf:"bytes,8,opt,name=stage"`
	// progressingSince is when rollout.progressDeadline began to count for this member.
	// +optional
	ProgressingSince *metav1.Time `json:"progressingSince,omitempty" protobuf:"bytes,9,opt,name=progressingSince"`
	// replicas are the member's shares of the divided workloads.
	// +optional
	// +listType=atomic
	Replicas []ReplicaShare `json:"replicas,omitempty" protobuf:"bytes,10,rep,name=replicas"`
	// serviceAccountName is the tenant ServiceAccount that writes in this member.
	// It is kept so that it also does the deleting, once the tenant is no longer admitted.
	// +optional
	ServiceAccountName string `json:"serviceAccountName,omitempty" protobuf:"bytes,11,opt,name=serviceAccountName"`
	// jobs are the delivered Jobs that have ttlSecondsAfterFinished, so that one
	// that has removed itself is not run again.
	// +optional
	// +listType=atomic
	Jobs []JobRecord `json:"jobs,omitempty" protobuf:"bytes,12,rep,name=jobs"`
	// pruneHold is set while spec.maxPrunes or a restore holds pruning in the member.
	// +optional
	PruneHold *PruneHold `json:"pruneHold,omitempty" protobuf:"bytes,13,opt,name=pruneHold"`
	// withdrawnAt is when a withdrawal began to wait for Bundles that depend on this one.
	// +optional
	WithdrawnAt *metav1.Time `json:"withdrawnAt,omitempty" protobuf:"bytes,14,opt,name=withdrawnAt"`
	// gate is set while a change is due in the member, and its owner does not let it in.
	// +optional
	Gate *GateStatus `json:"gate,omitempty" protobuf:"bytes,15,opt,name=gate"`
	// maintenance is set while the member is in maintenance.
	// +optional
	Maintenance MaintenanceState `json:"maintenance,omitempty" protobuf:"bytes,16,opt,name=maintenance,casttype=MaintenanceState"`
	// returnRevision is the last good revision, if the member has had it and moved on.
	// An automatic rollback to it waits at no gate.
	// +optional
	ReturnRevision int64 `json:"returnRevision,omitempty" protobuf:"varint,17,opt,name=returnRevision"`
	// relapsed is true if progressingSince began anew, as when the member ceased to be
	// Ready. It then goes on counting until the member has stayed Ready through the soak.
	// +optional
	Relapsed bool `json:"relapsed,omitempty" protobuf:"varint,18,opt,name=relapsed"`
	// mayBeAhead is true if the member may have objects that the Bundle gained after
	// the backup that it is restored from. Deleting any of them needs an approval.
	// +optional
	MayBeAhead bool `json:"mayBeAhead,omitempty" protobuf:"varint,19,opt,name=mayBeAhead"`
	// terms is the number of the member's entry in status.terms, counted from 1. It is
	// set if the member has a gate.
	// +optional
	Terms int32 `json:"terms,omitempty" protobuf:"varint,20,opt,name=terms"`

	// record identifies the latest state of the Bundle's record that the member is known to have had.
	// +optional
	Record *RecordMark `json:"record,omitempty" protobuf:"bytes,21,opt,name=record"`

	// preference is the name of the member's group in spec.placement.preferences.
	// +optional
	Preference string `json:"preference,omitempty" protobuf:"bytes,30,opt,name=preference"`

	// givesWay is true if the member loses its place to one of an earlier group.
	// +optional
	GivesWay bool `json:"givesWay,omitempty" protobuf:"varint,31,opt,name=givesWay"`
}

// RecordMark tells one state of a record from a lost, an older and another one.
type RecordMark struct {
	// cluster is a digest of the ID of the cluster that has the record.
	Cluster string `json:"cluster" protobuf:"bytes,1,opt,name=cluster"`

	// id is the same for as long as the record lasts.
	ID string `json:"id" protobuf:"bytes,2,opt,name=id"`

	// serial grows as the record changes.
	// +optional
	Serial int64 `json:"serial,omitempty" protobuf:"varint,3,opt,name=serial"`
}

// ClusterState is how far delivery has come in a member, or for one object.
// +enum
type ClusterState string

const (
	// StatePending means that not everything is applied yet.
	StatePending ClusterState = "Pending"
	// StateProgressing means that everything is applied, but not yet running.
	StateProgressing ClusterState = "Progressing"
	// StateReady means that everything is applied and running.
	StateReady ClusterState = "Ready"
	// StateDrifted means that the member differs and is being left so.
	StateDrifted ClusterState = "Drifted"
	// StateConflict means that an object exists and is somebody else's.
	StateConflict ClusterState = "Conflict"
	// StateFailed means that an object cannot be rendered, was refused, or failed.
	StateFailed ClusterState = "Failed"
	// StateUnknown means that the member cannot be reached.
	StateUnknown ClusterState = "Unknown"
	// StateRemoving means that objects are being taken out of the member.
	StateRemoving ClusterState = "Removing"
)

// PlacementState says whether a member is to keep a Bundle.
// +enum
type PlacementState string

const (
	// PlacementPlaced means that the member is to have the Bundle.
	PlacementPlaced PlacementState = "Placed"
	// PlacementFailedOver means that the member is unreachable and others took its place.
	PlacementFailedOver PlacementState = "FailedOver"
	// PlacementDraining means that the member keeps its copy until the others are Ready.
	PlacementDraining PlacementState = "Draining"
	// PlacementHeld means that the member keeps its copy until its withdrawal is approved.
	PlacementHeld PlacementState = "Held"
	// PlacementGated means that the member keeps its copy until its gate lets the removal pass.
	PlacementGated PlacementState = "Gated"
	// PlacementWithdrawn means that the Bundle is being taken out of the member.
	PlacementWithdrawn PlacementState = "Withdrawn"
)

// ObjectReference is the identity of an object in a member.
type ObjectReference struct {
	// group is the API group. "" is the core group.
	// +optional
	Group string `json:"group,omitempty" protobuf:"bytes,1,opt,name=group"`
	// kind is the kind.
	Kind string `json:"kind" protobuf:"bytes,2,opt,name=kind"`
	// namespace is the namespace, for a namespaced object.
	// +optional
	Namespace string `json:"namespace,omitempty" protobuf:"bytes,3,opt,name=namespace"`
	// name is the name.
	Name string `json:"name" protobuf:"bytes,4,opt,name=name"`
}

// ObjectStatus says why an object is not Ready.
type ObjectStatus struct {
	// ObjectReference names the object.
	ObjectReference `json:",inline" protobuf:"bytes,1,opt,name=objectReference"`
	// state is how far the object has come.
	State ClusterState `json:"state" protobuf:"bytes,2,opt,name=state,casttype=ClusterState"`
	// reason says why in one word.
	Reason string `json:"reason" protobuf:"bytes,3,opt,name=reason"`
	// message explains the reason.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,4,opt,name=message"`
}

// ReplicaShare is one member's part of a divided workload.
type ReplicaShare struct {
	// ObjectReference names the workload.
	ObjectReference `json:",inline" protobuf:"bytes,1,opt,name=objectReference"`
	// replicas is the member's share: of the autoscaler's minimum, if there is one.
	Replicas int32 `json:"replicas" protobuf:"varint,2,opt,name=replicas"`
	// maxReplicas is the member's share of the autoscaler's maximum.
	// +optional
	MaxReplicas *int32 `json:"maxReplicas,omitempty" protobuf:"varint,3,opt,name=maxReplicas"`

	// detail says how the share came about, and what is about to happen to it.
	// +optional
	Detail *ShareDetail `json:"detail,omitempty" protobuf:"bytes,4,opt,name=detail"`
}

// JobRecord remembers a Job that removes itself when it has finished.
type JobRecord struct {
	// hash is a digest of the Job's identity and manifest.
	Hash string `json:"hash" protobuf:"bytes,1,opt,name=hash"`
	// failed is true if the Job was seen to fail.
	// +optional
	Failed bool `json:"failed,omitempty" protobuf:"varint,2,opt,name=failed"`
	// cluster is a digest of the ID of the cluster that had the Job. If it is
	// empty, the record holds for whichever cluster the member is.
	// +optional
	Cluster string `json:"cluster,omitempty" protobuf:"bytes,3,opt,name=cluster"`
}

// Exclusion counts the members that were left out for one reason.
type Exclusion struct {
	// reason says why in one word.
	Reason string `json:"reason" protobuf:"bytes,1,opt,name=reason"`
	// message explains the reason and what to do about it.
	Message string `json:"message" protobuf:"bytes,2,opt,name=message"`
	// count is the number of members.
	Count int32 `json:"count" protobuf:"varint,3,opt,name=count"`
	// clusters names the first few of them.
	// +optional
	// +listType=atomic
	Clusters []string `json:"clusters,omitempty" protobuf:"bytes,4,rep,name=clusters"`
}

// WithdrawalStatus is the account of withdrawals from members.
type WithdrawalStatus struct {
	// recent counts the withdrawals that began within ten minutes of the latest.
	// +optional
	// +listType=atomic
	Recent []WithdrawalCount `json:"recent,omitempty" protobuf:"bytes,1,rep,name=recent"`
	// approval is the latest approval of held withdrawals.
	// +optional
	Approval *WithdrawalApproval `json:"approval,omitempty" protobuf:"bytes,2,opt,name=approval"`
}

// WithdrawalCount is the number of withdrawals that began at about one time.
type WithdrawalCount struct {
	// time is when the last of them began.
	Time metav1.Time `json:"time" protobuf:"bytes,1,opt,name=time"`
	// count is the number of members.
	Count int32 `json:"count" protobuf:"varint,2,opt,name=count"`
}

// WithdrawalApproval records who released held withdrawals.
type WithdrawalApproval struct {
	// user is who approved them.
	User string `json:"user" protobuf:"bytes,1,opt,name=user"`
	// time is when.
	Time metav1.Time `json:"time" protobuf:"bytes,2,opt,name=time"`
	// clusters are the approved members whose withdrawal has not begun yet.
	// +optional
	// +listType=atomic
	Clusters []string `json:"clusters,omitempty" protobuf:"bytes,3,rep,name=clusters"`
}

// PruneHold describes the deletions that are held in a member.
type PruneHold struct {
	// objects is how many objects would be deleted.
	Objects int32 `json:"objects" protobuf:"varint,1,opt,name=objects"`
	// allowed is how many spec.maxPrunes allowed when the hold began.
	Allowed int32 `json:"allowed" protobuf:"varint,2,opt,name=allowed"`
	// sample has digests of the names of a few of the objects. While one of those
	// is still to be deleted, allowed stays as it is.
	// +optional
	// +listType=atomic
	Sample []string `json:"sample,omitempty" protobuf:"bytes,3,rep,name=sample"`
}

// PruneApproval records who let held prunes go ahead.
type PruneApproval struct {
	// user is who approved them.
	User string `json:"user" protobuf:"bytes,1,opt,name=user"`
	// time is when.
	Time metav1.Time `json:"time" protobuf:"bytes,2,opt,name=time"`
	// revision is the revision whose prunes are approved.
	Revision int64 `json:"revision" protobuf:"varint,3,opt,name=revision"`
	// objects is how many each member may lose: the most that were held in one.
	Objects int32 `json:"objects" protobuf:"varint,4,opt,name=objects"`
}

// DrawsApproval records who said what becomes of a chart's random values.
type DrawsApproval struct {
	// user is who said it.
	User string `json:"user" protobuf:"bytes,1,opt,name=user"`

	// time is when.
	Time metav1.Time `json:"time" protobuf:"bytes,2,opt,name=time"`

	// revision is the revision that it holds for, in all members.
	Revision int64 `json:"revision" protobuf:"varint,3,opt,name=revision"`

	// draws is Keep or New.
	Draws DrawsChoice `json:"draws" protobuf:"bytes,4,opt,name=draws,casttype=DrawsChoice"`
}

// LostRecordApproval records who let members go on without their records.
type LostRecordApproval struct {
	// user is who approved it.
	User string `json:"user" protobuf:"bytes,1,opt,name=user"`

	// time is when.
	Time metav1.Time `json:"time" protobuf:"bytes,2,opt,name=time"`

	// clusters are the approved members that have not gone on yet, sorted.
	// +listType=atomic
	Clusters []string `json:"clusters" protobuf:"bytes,3,rep,name=clusters"`
}
