package assignment

import (
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
)

// Question asks for something that a decision needs and only a member knows.
type Question struct {
	Member string
	// ScaleOf asks where objects of this kind keep their replicas. All Bundles share that question.
	ScaleOf schema.GroupKind

	// If ScaleOf is empty, the question is how these pods of this Bundle are doing.
	Owner manifest.Owner
	Pods  room.Pods
	// Room also asks how many of them fit, which takes a pass over all nodes and pods of the member.
	Room bool
	// Ready and Shares say what the member was doing when the question arose: whether the Bundle was Ready there, and
	// a hash of its shares. A count from before either has changed answers another question.
	Ready  bool
	Shares uint32
	// Account is set for a Bundle that is delivered as a ServiceAccount. As a handle, it keeps a Question small.
	Account unique.Handle[Account]
	// Rebalance is the number of the request that asks, if one does. No earlier count answers such a question.
	Rebalance int64
}

// Account is a user of a member who must be allowed to create a kind of workload before its pods are counted.
type Account struct {
	User string
	Kind schema.GroupKind
}

// Answer reports what a member replied to a Question.
type Answer struct {
	Question Question
	// ScalePath is nil for a kind that does not scale.
	ScalePath manifest.Pointer
	Count     room.Count
	// Failure, if set, is why there is no reply.
	Failure string
	// Stale is set by the controller on a count that is due to be made again.
	Stale bool
	// AskedAt is set by the controller too. A count may lack any pod that got its node after that.
	AskedAt time.Time
}
