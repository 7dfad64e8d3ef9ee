// Package rollout decides which revision each member runs now. It reads no
// clock and talks to no cluster: all that it remembers is in the Bundle's status.
package rollout

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/plan/analysis"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Health is how a member is doing on the revision that it was assigned.
type Health int

const (
	// Unreported means that nothing is known yet, as after a restart. It neither
	// advances a rollout, nor fails it, nor resets its soak clock.
	Unreported Health = iota
	// Progressing means that the revision is not running yet.
	Progressing
	// Ready means that it runs.
	Ready
	// Failed means that it will not run.
	Failed
)

// Member is a member that the Bundle is placed on.
type Member struct {
	Name   string
	Labels map[string]string
	// Revision is the one assigned so far. Zero is none.
	Revision         int64
	ProgressingSince *metav1.Time
	// Relapsed is true if ProgressingSince began anew after the revision was assigned.
	Relapsed bool
	Health   Health
	// Detail says why the member failed, or what it is still waiting for.
	Detail string
	// Reachable is true if the member is Ready and not paused.
	Reachable bool
	// Held is the reason of a hold that keeps the member from finishing the latest revision.
	// A held member waits for a person, and so has no deadline.
	Held string
	// Same is true if the member's revision is the last good one, and the latest has the same content.
	Same bool
	// Waiting is true while a Bundle of dependsOn is not Ready in the member, or the latest revision is unresolved.
	Waiting bool
	// Gate and GoodGate are why the member's owner keeps out the latest and the last good revision, if they do.
	Gate, GoodGate *Gate
	// Maintenance is true if the member is to be left out of its stage.
	Maintenance bool
	// Untried names the workloads that the latest revision changes and of which the member runs no replica.
	Untried []string
}

// Gate is why a member may not move to a revision yet.
type Gate struct {
	v1alpha1.GateStatus
	// Message says the same in words that follow the member's name.
	Message string
}

// Input is all that Decide knows of a Bundle.
type Input struct {
	Policy   *v1alpha1.Rollout
	Revision int64
	LastGood int64
	Status   *v1alpha1.RolloutStatus
	Members  []Member
	// Emergency is true if the latest revision passes approvals, soaks and checks.
	Emergency bool
	// Samples has the tallies of the checks that earlier decisions asked for.
	Samples map[analysis.Key]analysis.Tally
	Now     time.Time
}

// Assignment is what one member is to run.
type Assignment struct {
	Revision         int64
	Stage            string
	ProgressingSince *metav1.Time
	Relapsed         bool
	// Gate is set if only the member's gate keeps it from getting another revision.
	Gate *Gate
}

// Decision is the next state of a rollout.
type Decision struct {
	// Assignments has an entry for each member, in their order.
	Assignments []Assignment
	// Status is nil if there is no policy.
	Status   *v1alpha1.RolloutStatus
	LastGood int64
	// Checks are those to sample from now on.
	Checks []analysis.Request
	// Recheck is when to decide again even if nothing changes. Zero is never.
	Recheck time.Time
}

// Decide takes a rollout as far as it can go now. It changes none of its input.
func Decide(in Input) (Decision, error) {
	if in.Policy == nil {
		return allAtOnce(in), nil
	}
	in.Members = slices.Clone(in.Members)
	for i := range in.Members {
		m := &in.Members[i]
		if !m.Reachable || m.Maintenance {
			m.Held = ""
			m.Reachable = false
		} else if m.Held != "" {
			m.Reachable = false
		}
	}
	r := &run{Input: in, closed: map[string]*Gate{}}
	if in.Status != nil && in.Status.Revision == in.Revision {
		r.Status = in.Status.DeepCopy()
	} else {
		r.Status = &v1alpha1.RolloutStatus{Revision: in.Revision}
	}
	stages, err := sortIntoStages(in.Policy, r.Members)
	if err != nil {
		return Decision{}, err
	}
	if r.Revision == r.LastGood {
		r.complete()
	}
	if r.running() {
		r.watch()
	}
	if r.running() {
		r.advance(stages)
	}
	for _, s := range stages {
		r.stopDeadlines(s)
	}
	r.settle()
	r.showValues(in.Status)

	d := Decision{
		Assignments: make([]Assignment, len(r.Members)),
		Status:      r.Status,
		LastGood:    r.LastGood,
		Checks:      r.requests,
		Recheck:     r.recheck,
	}
	for _, s := range stages {
		for _, i := range s.members {
			m := &r.Members[i]
			d.Assignments[i] = Assignment{
				Revision:         m.Revision,
				Stage:            s.Name,
				ProgressingSince: m.ProgressingSince,
				Relapsed:         m.Relapsed,
				Gate:             r.closed[m.Name],
			}
		}
	}
	return d, nil
}

// allAtOnce decides for a Bundle that has no rollout policy.
func allAtOnce(in Input) Decision {
	d := Decision{Assignments: make([]Assignment, len(in.Members)), LastGood: in.LastGood}
	allInMaintenance := !slices.ContainsFunc(in.Members, func(m Member) bool { return !m.Maintenance })
	good := len(in.Members) > 0
	for i, m := range in.Members {
		a := &d.Assignments[i]
		switch {
		case m.Waiting:
			a.Revision = m.Revision
		case m.Gate == nil:
			a.Revision = in.Revision
		case m.Revision == 0 && m.GoodGate == nil:
			// This member stands in for one that has failed over, so it gets the last good revision meanwhile.
			a.Revision = in.LastGood
			a.Gate = m.Gate
		default:
			a.Revision = m.Revision
			a.Gate = m.Gate
		}
		ready := m.Revision == in.Revision && m.Health == Ready
		excused := m.Maintenance && !allInMaintenance
		good = good && (ready || excused)
	}
	if good {
		d.LastGood = in.Revision
	}
	return d
}

// run is one decision in the making. It owns its Members and its Status.
type run struct {
	Input
	recheck  time.Time
	requests []analysis.Request
	// closed has, by member, the gates that have kept a revision out.
	closed map[string]*Gate
}

// admits reports whether a member's owner lets it move to a revision, and notes the gate if not.
func (r *run) admits(m *Member, revision int64) bool {
	gate := m.GoodGate
	if revision == r.Revision {
		gate = m.Gate
	}
	if gate == nil || revision == 0 || revision == m.Revision {
		return true
	}
	if r.closed[m.Name] == nil {
		r.closed[m.Name] = gate
	}
	return false
}

func (r *run) running() bool {
	phase := r.Status.Phase
	return phase != v1alpha1.RolloutComplete && phase != v1alpha1.RolloutPaused && phase != v1alpha1.RolloutRolledBack
}

func (r *run) fail(m *Member, reason, message, detail string) {
	r.Status.Cluster = m.Name
	r.requests = nil
	clear(r.closed)
	if detail != "" {
		message += ": " + detail
	}
	switch {
	case r.Policy.OnFailure != v1alpha1.FailureRollback:
		r.report(v1alpha1.RolloutPaused, reason, message)
	case r.LastGood == 0:
		r.report(v1alpha1.RolloutPaused, reason, message+"; there is no good revision to return to")
	default:
		r.report(v1alpha1.RolloutRolledBack, reason, fmt.Sprintf("%s; returned to revision %d", message, r.LastGood))
	}
}

func (r *run) complete() {
	r.report(v1alpha1.RolloutComplete, "", "")
	r.enter("")
}

func (r *run) enter(stage string) {
	r.Status.Stage = stage
	r.Status.SoakStartedAt = nil
	r.Status.Checks = nil
	r.Status.Cluster = ""
}

func (r *run) report(phase v1alpha1.RolloutPhase, reason, message string) {
	r.Status.Phase = phase
	r.Status.Reason = reason
	r.Status.Message = message
	if phase != v1alpha1.RolloutSoaking && phase != v1alpha1.RolloutChecking {
		r.Status.SoakStartedAt = nil
	}
}

// settle gives each member what the phase implies for it.
func (r *run) settle() {
	if r.Status.Phase == v1alpha1.RolloutComplete {
		r.LastGood = r.Revision
	}
	for i := range r.Members {
		m := &r.Members[i]
		// A rollback does not wait for dependencies.
		rollsBack := r.Status.Phase == v1alpha1.RolloutRolledBack && m.Revision != 0
		catchesUp := !m.Waiting && (m.Revision == 0 || r.Status.Phase == v1alpha1.RolloutComplete)
		if (rollsBack || catchesUp) && r.admits(m, r.LastGood) {
			m.Revision = r.LastGood
		}
		if !r.running() {
			m.stopDeadline()
		} else if m.ProgressingSince != nil && m.Health != Ready {
			r.recheckAt(m.ProgressingSince.Add(r.deadline()))
		}
	}
}

func (r *run) recheckAt(t time.Time) {
	if t.After(r.Now) && (r.recheck.IsZero() || t.Before(r.recheck)) {
		r.recheck = t
	}
}

// stamp returns the time in whole seconds, as status stores it. It rounds up, so that no wait is cut short.
func (r *run) stamp() *metav1.Time {
	return &metav1.Time{Time: r.Now.Add(time.Second - 1).Truncate(time.Second)}
}
