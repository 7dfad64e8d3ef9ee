// Package plan puts placement, rollout and replica division together: from a
// Bundle and what is known of the fleet, it decides what each member is to do
// and what the Bundle's status says. It reads no clock and talks to no cluster.
package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/delivery"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/placement"
	"github.com/flotilla-dev/flotilla/pkg/render"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// ErrUndecided says that a fact has been asked for and has not come yet.
var ErrUndecided = errors.New("waiting for an answer")

// Problem is a failure that has a reason for status.
type Problem struct {
	Reason  string
	Message string
}

// Error returns the message.
func (p *Problem) Error() string { return p.Message }

// Facts are looked up only if a decision needs them. Each may return ErrUndecided.
type Facts interface {
	// Template returns a revision of the Bundle, with its host objects. An error
	// that is no Problem fails the whole decision.
	Template(revision int64) (*render.Template, error)
	// ScalePath returns where a member keeps the replicas of a kind, or nil if it does not scale.
	ScalePath(member string, kind schema.GroupKind) (manifest.Pointer, error)
	// Usage returns what a member offers and what is requested there.
	Usage(member string) (*placement.Usage, error)
}

// Input is all that a decision rests on.
type Input struct {
	// Bundle may be a ClusterBundle, which differs in having no namespace.
	Bundle          *v1alpha1.Bundle
	NamespaceLabels map[string]string
	Fleet           *placement.Fleet
	Facts           Facts
	// Progress has the assignments of the last decision, by member.
	Progress map[string]Progress
	// Found are members that were seen to have objects of the Bundle.
	Found []string
	// Dependency returns another Bundle, or nil if there is none.
	Dependency func(manifest.Owner) *v1alpha1.Bundle

	Now time.Time
	// WatchingSince and MinFailover are as in placement.Request.
	WatchingSince time.Time
	MinFailover   time.Duration
}

// Plan is a decision.
type Plan struct {
	Assignments map[string]*Assignment
	Status      v1alpha1.BundleStatus
	// Problems stall the Bundle as a whole. Status reports the first.
	Problems []Problem
	// Ahead is true if Status must be stored before the assignments are acted on,
	// because it holds decisions that a restart could not make again.
	Ahead bool
	// Again is true if storing Status leads to another decision.
	Again bool
	// Recheck is when to decide again even if nothing changes. Zero is never.
	Recheck time.Time
}

// seat is a member on its way through one decision.
type seat struct {
	placement.Seat
	// was is the member's entry in the stored status, and entry the one being decided.
	was, entry v1alpha1.ClusterStatus
	template   *render.Template
	scale      map[schema.GroupKind]manifest.Pointer
	// blocked says why the member's revision cannot be delivered.
	blocked *Problem
	// waitingFor is a dependency that is not Ready in the member.
	waitingFor string
	// engaged is true if the member is in the inventory.
	engaged    bool
	assignment *Assignment
	// report is the one that holds for the assignment, if any does.
	report *delivery.Report
}

// decision is the state of one call of Decide.
type decision struct {
	Input
	owner  manifest.Owner
	spec   *v1alpha1.BundleSpec
	stored *v1alpha1.BundleStatus
	seats  []*seat
	// withheld is true if suspension keeps a decision from being made.
	withheld bool
	plan     Plan
}

// OwnerOf returns the name by which a Bundle's objects know it.
func OwnerOf(bundle *v1alpha1.Bundle) manifest.Owner {
	return manifest.Owner{Namespace: bundle.Namespace, Name: bundle.Name}
}

// Decide returns the plan for a Bundle. It changes none of its input.
func Decide(in Input) (*Plan, error) {
	d := &decision{Input: in, owner: OwnerOf(in.Bundle), spec: &in.Bundle.Spec, stored: &in.Bundle.Status}
	d.plan.Status = v1alpha1.BundleStatus{
		ObservedGeneration: in.Bundle.Generation,
		Revision:           d.stored.Revision,
		LastGoodRevision:   d.stored.LastGoodRevision,
		Rollout:            d.stored.Rollout,
		Withdrawals:        d.stored.Withdrawals,
	}
	var steps []func() error
	switch {
	case d.deleting():
		// Finalizing needs no revision and no render.
		steps = []func() error{d.keepSeats}
	case d.spec.Suspend:
		steps = []func() error{d.keepSeats, d.loadTemplates, d.divide, d.lookAhead}
	default:
		steps = []func() error{d.place, d.stage, d.loadTemplates, d.divide}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, err
		}
	}
	d.assign()
	d.describe()
	return &d.plan, nil
}

// lookAhead finds out whether a suspended Bundle would decide otherwise if it were resumed.
func (d *decision) lookAhead() error {
	in, resumed := d.Input, *d.Bundle
	resumed.Spec.Suspend, in.Bundle = false, &resumed
	p, err := Decide(in)
	d.withheld = err == nil && (p.Ahead || len(p.Problems) > 0)
	return err
}

func (d *decision) deleting() bool { return d.Bundle.DeletionTimestamp != nil }

func (d *decision) problem(reason, format string, arguments ...any) {
	d.plan.Problems = append(d.plan.Problems, Problem{reason, delivery.Shorten(fmt.Sprintf(format, arguments...))})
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
