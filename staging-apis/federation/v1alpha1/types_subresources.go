package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Approval is posted to the approve subresource of a Bundle or ClusterBundle.
// It names withdrawals, or a revision and one of stage, prunes, draws, lostRecord, clusters and emergency.
// It is refused with a conflict if that is no longer what waits.
type Approval struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is that of the Bundle.
	// So is the uid, if it is set: another Bundle of that name is then not approved.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// revision is the revision to approve. It must be the latest or, with clusters,
	// the last good one or, with id, the one that their gate names.
	// +optional
	Revision int64 `json:"revision,omitempty" protobuf:"varint,2,opt,name=revision"`
	// stage is the stage that the revision may enter. If unreachable, paused, held
	// or drained members block the rollout in that stage, it goes on without them.
	// +optional
	Stage string `json:"stage,omitempty" protobuf:"bytes,3,opt,name=stage"`
	// withdrawals must name exactly the members whose placement is Held.
	// +optional
	// +listType=atomic
	Withdrawals []string `json:"withdrawals,omitempty" protobuf:"bytes,4,rep,name=withdrawals"`
	// prunes lets the revision delete the objects that spec.maxPrunes or a restore holds.
	// +optional
	Prunes bool `json:"prunes,omitempty" protobuf:"varint,5,opt,name=prunes"`
	// clusters are members that ask for approval, which the revision may enter. That
	// takes the verb approve on each MemberCluster, and none of the authors may do it.
	// +optional
	// +listType=atomic
	Clusters []string `json:"clusters,omitempty" protobuf:"bytes,6,rep,name=clusters"`
	// emergency is a reason for the revision to pass all soaks, checks, approvals,
	// windows and freezes. That takes the verb emergency on the Bundle, and on each
	// of its members that has spec.changes.
	// +optional
	Emergency string `json:"emergency,omitempty" protobuf:"bytes,7,opt,name=emergency"`
	// id, with clusters, is the gate.id of those members in status. All that waits
	// there is then approved. Without it, only the revision is.
	// +optional
	ID string `json:"id,omitempty" protobuf:"bytes,8,opt,name=id"`

	// draws says what becomes of the random values of a chart, in the members that fail
	// with WouldReplaceSecret.
	// +optional
	Draws DrawsChoice `json:"draws,omitempty" protobuf:"bytes,9,opt,name=draws,casttype=DrawsChoice"`

	// lostRecord lets the members that fail with RecordLost go on, as after an adoption.
	// +optional
	LostRecord bool `json:"lostRecord,omitempty" protobuf:"varint,10,opt,name=lostRecord"`
}

// DrawsChoice says whether a random value follows a chart to another object or key.
// +enum
type DrawsChoice string

const (
	// DrawsKeep means that the object or key has been renamed, and keeps its value.
	DrawsKeep DrawsChoice = "Keep"
	// DrawsNew means that it is another one, and gets a new value.
	DrawsNew DrawsChoice = "New"
)

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Rollback is posted to the rollback subresource of a Bundle or ClusterBundle.
// It writes the content of an earlier revision into spec, as a new revision.
// That has the earlier one's commits too, and keeps them until a source yields something newer.
type Rollback struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is that of the Bundle.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// revision is the revision to return to. If unset, it is the last good
	// revision, or the one before the latest if the latest is good. The response
	// names the one that was used.
	// +optional
	Revision int64 `json:"revision,omitempty" protobuf:"varint,2,opt,name=revision"`
}

// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object

// Preview is the answer to a Bundle or ClusterBundle that is posted to the
// preview subresource: what would change in the members once it had rolled out.
// It shows no value of a Secret.
type Preview struct {
	metav1.TypeMeta `json:",inline"`
	// metadata is the standard object metadata. The name is that of the Bundle.
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty" protobuf:"bytes,1,opt,name=metadata"`

	// clusters are the members that have or would have the Bundle, sorted by name.
	// +optional
	// +listType=atomic
	Clusters []ClusterPreview `json:"clusters,omitempty" protobuf:"bytes,2,rep,name=clusters"`
	// excluded says why members that placement names or selects would be left out.
	// +optional
	// +listType=atomic
	Excluded []Exclusion `json:"excluded,omitempty" protobuf:"bytes,3,rep,name=excluded"`
	// warnings name what would stall the Bundle, and the gates at which it would wait.
	// +optional
	// +listType=atomic
	Warnings []string `json:"warnings,omitempty" protobuf:"bytes,4,rep,name=warnings"`
	// truncated is true if detail was left out to bound the size of the answer.
	// +optional
	Truncated bool `json:"truncated,omitempty" protobuf:"varint,5,opt,name=truncated"`
	// bundles are the Bundles and ClusterBundles that this one would create or change in the hub's own
	// host. They are set only with flotilla.dev/preview-ref, and are masked as the stored ones are for the caller.
	// +optional
	// +listType=atomic
	Bundles []runtime.RawExtension `json:"bundles,omitempty" protobuf:"bytes,6,rep,name=bundles"`
}

// ClusterPreview is what would change in one member.
type ClusterPreview struct {
	// name is the name of the MemberCluster.
	Name string `json:"name" protobuf:"bytes,1,opt,name=name"`
	// change says whether the member would gain, keep or lose the Bundle.
	Change PlacementChange `json:"change" protobuf:"bytes,2,opt,name=change,casttype=PlacementChange"`
	// error says why the member's objects are not listed.
	// +optional
	Error string `json:"error,omitempty" protobuf:"bytes,3,opt,name=error"`
	// objects are those that would not stay as they are.
	// +optional
	// +listType=atomic
	Objects []ObjectPreview `json:"objects,omitempty" protobuf:"bytes,4,rep,name=objects"`
	// unchanged is the number of objects that would.
	// +optional
	Unchanged int32 `json:"unchanged,omitempty" protobuf:"varint,5,opt,name=unchanged"`
	// rendered are the member's final objects, if the posted Bundle names this
	// member in the annotation flotilla.dev/preview-member.
	// +optional
	// +listType=atomic
	Rendered []runtime.RawExtension `json:"rendered,omitempty" protobuf:"bytes,6,rep,name=rendered"`

	// notes are what the charts have to say to their users. They come with rendered.
	// +optional
	// +listType=atomic
	Notes []ChartNotes `json:"notes,omitempty" protobuf:"bytes,7,rep,name=notes"`
}

// ChartNotes are a chart's NOTES.txt, as it renders for a member with stand-ins for all that is secret.
type ChartNotes struct {
	// chart is the name of the release.
	Chart string `json:"chart" protobuf:"bytes,1,opt,name=chart"`

	// text has at most 64 KiB.
	Text string `json:"text" protobuf:"bytes,2,opt,name=text"`
}

// PlacementChange says how a member's placement would change.
// +enum
type PlacementChange string

const (
	// PlacementGain means that the member would get the Bundle.
	PlacementGain PlacementChange = "Gain"
	// PlacementKeep means that the member has the Bundle and would keep it.
	PlacementKeep PlacementChange = "Keep"
	// PlacementLose means that the Bundle would be withdrawn from the member.
	PlacementLose PlacementChange = "Lose"
)

// ObjectPreview is what would happen to one object.
type ObjectPreview struct {
	// ObjectReference names the object.
	ObjectReference `json:",inline" protobuf:"bytes,1,opt,name=objectReference"`
	// action is what Flotilla would do.
	Action PreviewAction `json:"action" protobuf:"bytes,2,opt,name=action,casttype=PreviewAction"`
	// message explains the action, where it needs explaining.
	// +optional
	Message string `json:"message,omitempty" protobuf:"bytes,3,opt,name=message"`
	// fields are the differences that a dry run in the member showed.
	// +optional
	// +listType=atomic
	Fields []FieldChange `json:"fields,omitempty" protobuf:"bytes,4,rep,name=fields"`
}

// PreviewAction is what Flotilla would do to an object.
// +enum
type PreviewAction string

const (
	// ActionCreate creates the object.
	ActionCreate PreviewAction = "Create"
	// ActionChange changes fields of the object.
	ActionChange PreviewAction = "Change"
	// ActionAdopt takes over an existing object.
	ActionAdopt PreviewAction = "Adopt"
	// ActionRecreate deletes the object and creates it again.
	ActionRecreate PreviewAction = "Recreate"
	// ActionPrune deletes the object.
	ActionPrune PreviewAction = "Prune"
	// ActionRelease leaves the object in the member, without Flotilla's marks.
	ActionRelease PreviewAction = "Release"
	// ActionConflict does nothing, because the object is somebody else's or is held.
	ActionConflict PreviewAction = "Conflict"
	// ActionFail does nothing, because the member refuses the object.
	ActionFail PreviewAction = "Fail"
)

// FieldChange is a difference in one field.
type FieldChange struct {
	// path is the JSON pointer of the field. An index is that in the live list
	// if the item is removed, and else in the new one.
	Path string `json:"path" protobuf:"bytes,1,opt,name=path"`
	// from is the live value as JSON, or empty if there is none.
	// +optional
	From string `json:"from,omitempty" protobuf:"bytes,2,opt,name=from"`
	// to is the new value as JSON, or empty if the field is removed.
	// +optional
	To string `json:"to,omitempty" protobuf:"bytes,3,opt,name=to"`
	// namedPath is set if path leads through a list. It is path with each index in
	// square brackets, or with the item's name there if it has one, as in
	// /spec/containers/[name=web]/args/[0].
	// +optional
	NamedPath string `json:"namedPath,omitempty" protobuf:"bytes,4,opt,name=namedPath"`
}
