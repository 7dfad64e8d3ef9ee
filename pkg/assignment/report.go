package assignment

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Report is what a member's worker tells the controllers: a Synced, Strays, Searched,
// Probed or Answer. The reports of one member arrive in the order in which they were made.
type Report interface{ report() }

func (Synced) report()   {}
func (Strays) report()   {}
func (Searched) report() {}
func (Probed) report()   {}
func (Answer) report()   {}

// Synced reports on an assignment.
type Synced struct {
	Assignment *Assignment
	// Result is nil while it is not known, as after the connection was lost.
	Result *Result
	// Events are what the sync did that people may want to know.
	Events []Event
	// NeedsBacklog is true if a hand-over could turn out differently with a later Backlog.
	NeedsBacklog bool
}

// Result is the state of a Bundle in a member. Equal situations give equal results.
type Result struct {
	State   v1alpha1.ClusterState
	Reason  string
	Message string
	// Objects are the worst few that are not Ready.
	Objects []v1alpha1.ObjectStatus
	// Failure tells of an object that has failed, also if Message is about one that is not applied.
	Failure string
	// Running is true if every object is applied and healthy, whether or not it has drifted.
	Running bool
	// Exact is true if the Bundle is known to have nothing in the member but what is assigned.
	Exact bool
	// Jobs are the assigned self-removing Jobs that the member has had.
	Jobs []v1alpha1.JobRecord
	// Kinds are those of the revision if it has charts. Nothing is written until the inventory has them.
	Kinds []schema.GroupKind
	// Record identifies the state of the record that the member has, if it has one.
	Record *v1alpha1.RecordMark
	// UnusedImages are the entries of spec.images that match nothing which the charts render for the member.
	UnusedImages []string
	// PruneHold is set while maxPrunes holds pruning.
	PruneHold *v1alpha1.PruneHold
}

// Applied reports whether a state and its reason mean that all objects were written as declared.
func Applied(state v1alpha1.ClusterState, reason string) bool {
	switch state {
	case v1alpha1.StateReady, v1alpha1.StateProgressing, v1alpha1.StateRemoving:
		return true
	case v1alpha1.StateDrifted:
		return reason != v1alpha1.ReasonHeld
	default:
		return reason == v1alpha1.ReasonUnhealthy
	}
}

// Event is something that happened and is worth a Kubernetes Event.
type Event struct {
	Warning bool
	Reason  string
	Message string
}

// Strays reports whether a member has objects of a Bundle that no assignment looks after.
type Strays struct {
	Member string
	Owner  manifest.Owner
	// Present is false once they are gone, or looked after.
	Present bool
}

// Searched reports how far the search of a member for strays has come. The strays that it found were
// reported before. It starts from nothing with each connection.
type Searched struct {
	Member string
	UID    types.UID
	// Complete is true once every kind has been searched. Until then, Failure may say what is in the way.
	Complete bool
	Failure  string
	// Kinds are those that a decision asked for and that have been tried, each with its failure or "".
	Kinds map[schema.GroupKind]string
}

// Probed reports whether a member answers, and what it says of itself.
type Probed struct {
	Member string
	// Serial is that of the member's settings with which it was probed.
	Serial uint64
	// First is true of the first report on a member that was Ready when the server started.
	First bool
	// Reason and Message say why the member cannot be used. They are empty if it answers.
	Reason, Message string
	// ID tells which cluster answered, and TokenSecret to which credential.
	ID, TokenSecret string
	// KubernetesVersion is empty, and Allocatable is nil, until they could be read.
	KubernetesVersion string
	Nodes             int32
	Allocatable       corev1.ResourceList
	// Credential, if set, is to replace the stored one, which is ageing. RenewalFailure says why there is none.
	Credential     []byte
	RenewalFailure string
}
