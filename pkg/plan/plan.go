package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/analysis"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Problem is a failure that has a reason for status.
type Problem struct {
	Reason  string
	Message string
}

// Error returns the message.
func (p *Problem) Error() string { return p.Message }

// RenderFailed returns the problem of a revision that cannot be compiled.
func RenderFailed(err error) error {
	return &Problem{v1alpha1.ReasonRenderFailed, message.Shorten(err.Error())}
}

// Unresolved returns the problem of a revision that lacks an artifact.
func Unresolved(err error) error {
	return &Problem{v1alpha1.ReasonChartUnavailable, message.Shorten(err.Error())}
}

// Plan is a decision.
type Plan struct {
	// Assignments are sorted by member. One that has not changed is the same pointer as before.
	Assignments []*assignment.Assignment
	// Templates are those that the assignments name.
	Templates []*template.Template
	Status    v1alpha1.BundleStatus
	// Problems stall the Bundle as a whole. Status reports the first.
	Problems []Problem
	// Questions are those whose answers the decision used.
	Questions []assignment.Question
	// Claims are the counted room that the decision gives to new replicas.
	Claims []Claim
	// Checks are those to sample until the next decision.
	Checks []analysis.Request
	// Gated is true if some member may stay on its revision when the spec moves on.
	Gated bool
	// Gates are those that Input.Ungated has passed.
	Gates []Problem
	// StoreFirst is true if Status must be stored before the assignments are acted on,
	// because it holds decisions that a restart could not make again.
	StoreFirst bool
	// DecideAgain is true if storing Status leads to another decision.
	DecideAgain bool
	// Recheck is when to decide again even if nothing changes. Zero is never.
	Recheck time.Time
}

// memberPlan is the part of a decision that concerns one member.
type memberPlan struct {
	placement.Choice
	// was is the member's entry in the stored status, or an empty one, and entry is the one being decided.
	was   *v1alpha1.ClusterStatus
	entry v1alpha1.ClusterStatus
	// last is the delivery of the last decision, or zero.
	last     Delivery
	template *template.Template
	scale    map[schema.GroupKind]manifest.Pointer
	// blocked says why the member's revision cannot be delivered.
	blocked *Problem
	// waitingFor is a dependency that is not Ready in the member or, in a withdrawal, a
	// dependent that is to leave first.
	waitingFor  string
	inInventory bool
	// gate is nil unless the member has one that applies to the Bundle.
	gate *gate
	// whyClosed explains the gate in the entry, in words that follow the member's name.
	whyClosed string
	// fixedShares is true if the gate keeps the entry's shares as they are, and newTerms if it has let in other terms.
	fixedShares, newTerms bool
	// offered are the shares that the member would get if no gate were closed.
	offered []v1alpha1.ReplicaShare
	// moved is true if those differ from what it has by a failback, a rescheduling or a rebalance.
	moved bool
	// gains is true once a division has given the member more replicas of some workload than it has.
	gains bool
	// awaitsScaleDown is true if it keeps replicas only because its gate has closed since it gave them up.
	awaitsScaleDown bool
	// takesRevisions is true if it gives way in a failback, and is updated like a placed member until it is replaced.
	takesRevisions bool
	// handingOver is true while a member in maintenance keeps replicas until others run them.
	handingOver bool
	// routine is true if the stored status says that the member has had the assignment already.
	routine    bool
	assignment *assignment.Assignment
	// result is the one that holds for the assignment, if any does.
	result *assignment.Result
}

// decision is the state of one call of Decide.
type decision struct {
	Input
	owner  manifest.Owner
	spec   *v1alpha1.BundleSpec
	stored *v1alpha1.BundleStatus
	// storedIsDecided is what StatusIsDecided says of the Bundle.
	storedIsDecided bool
	members         []*memberPlan
	// rollback is the latest revision that a rollback made, or 0.
	rollback int64
	// changesOnResume is true if the Bundle is suspended, and would be decided otherwise if it were not.
	changesOnResume bool
	// failingOver is true if a member that has the last good revision has failed over, so that others are to stand in.
	failingOver bool
	// compared has the answers of sameContent.
	compared map[[2]int64]bool
	// workloads has the answers of workloadsOf.
	workloads map[*template.Template][]placement.Workload
	offer     offer
	moves     moves
	plan      Plan
}

// OwnerOf returns the name by which a Bundle's objects know it.
func OwnerOf(bundle *v1alpha1.Bundle) manifest.Owner {
	return manifest.Owner{Namespace: bundle.Namespace, Name: bundle.Name}
}

// LastRollback returns the number of the latest revision that a rollback of charts made, or 0.
func LastRollback(bundle *v1alpha1.Bundle) (number int64) {
	if text := bundle.Annotations[v1alpha1.AnnotationRollback]; text != "" {
		number, _ = strconv.ParseInt(text, 10, 64) // Anything else counts as none.
	}
	return number
}

// Decide returns the plan for a Bundle. It changes none of its input.
// An error is a *Wait if the decision needs answers or objects that have yet to come.
func Decide(in Input) (*Plan, error) {
	d := &decision{
		Input: in, owner: OwnerOf(in.Bundle), spec: &in.Bundle.Spec, stored: &in.Bundle.Status,
		storedIsDecided: StatusIsDecided(in.Bundle), rollback: LastRollback(in.Bundle),
	}
	d.plan.Status = v1alpha1.BundleStatus{
		ChartPins:          in.ChartPins,
		SourcePins:         in.SourcePins,
		Sources:            d.stored.Sources,
		Refresh:            d.stored.Refresh,
		ObservedGeneration: in.Bundle.Generation,
		Revision:           d.stored.Revision,
		LastGoodRevision:   d.stored.LastGoodRevision,
		Rollout:            d.stored.Rollout,
		Withdrawals:        d.stored.Withdrawals,
		Placement:          d.stored.Placement,
		Authors:            d.stored.Authors,
		Emergency:          d.stored.Emergency,
	}
	d.carryFollowed()
	d.reportSources()
	for _, step := range d.steps() {
		if err := step(); err != nil {
			return nil, err
		}
	}
	d.buildAssignments()
	d.carryApprovals()
	d.buildStatus()
	d.chronicle()
	return &d.plan, nil
}

func (d *decision) steps() []func() error {
	switch {
	case d.deleting():
		// Leaving the members needs no revision, so a broken one cannot block a deletion.
		return []func() error{
			d.keepPlacement, d.findGates, d.gateRemovals, d.loadTemplates, d.divide, d.gateTerms, d.storeTerms,
		}
	case d.spec.Suspend:
		return []func() error{
			d.keepPlacement, d.findGates, d.gateRemovals, d.loadTemplates, d.divide, d.gateTerms, d.storeTerms,
			d.lookAhead,
		}
	}
	return []func() error{
		d.findMoves, d.place, d.findGates, d.gateRemovals, d.chooseRevisions, d.loadTemplates, d.divide, d.gateTerms,
		d.detailShares, d.keepWhileClosed, d.claimRoom, d.storeMoves, d.storeTerms,
	}
}

// lookAhead finds out whether a suspended Bundle would decide otherwise if it were resumed.
func (d *decision) lookAhead() error {
	in, resumed := d.Input, *d.Bundle
	resumed.Spec.Suspend = false
	in.Bundle = &resumed
	p, err := Decide(in)
	d.changesOnResume = err == nil && (p.StoreFirst || len(p.Problems) > 0)
	return err
}

func (d *decision) deleting() bool { return d.Bundle.DeletionTimestamp != nil }

func (d *decision) problem(reason, format string, arguments ...any) {
	problem := Problem{reason, message.Shorten(fmt.Sprintf(format, arguments...))}
	if !slices.Contains(d.plan.Problems, problem) {
		d.plan.Problems = append(d.plan.Problems, problem)
	}
}

func (d *decision) recheck(at time.Time) {
	if !at.IsZero() && (d.plan.Recheck.IsZero() || at.Before(d.plan.Recheck)) {
		d.plan.Recheck = at
	}
}

// Entry returns a member's entry in a status, or nil.
func Entry(status *v1alpha1.BundleStatus, member string) *v1alpha1.ClusterStatus {
	if i, ok := slices.BinarySearchFunc(status.Clusters, member, byName); ok {
		return &status.Clusters[i]
	}
	return nil
}

func byName(entry v1alpha1.ClusterStatus, name string) int { return cmp.Compare(entry.Name, name) }
