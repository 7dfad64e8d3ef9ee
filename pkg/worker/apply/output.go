package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare/release"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// maxObjects is how many objects a result names.
const maxObjects = 10

// Output is what a Sync did and found.
type Output struct {
	*assignment.Result
	Events []assignment.Event
	// RetryAt, unless zero, is when to sync again even if nothing is seen to change.
	RetryAt time.Time
}

// allWell is the result of nearly every Bundle in every member, so they share it.
var allWell = &assignment.Result{State: v1alpha1.StateReady, Running: true, Exact: true}

// chartRetry is how soon a chart that was refused is tried again. What it looks up, or a Secret that is in its way, may have changed.
const chartRetry = 30 * time.Second

// RenderFailed returns the output for an assignment that cannot be rendered.
func RenderFailed(ctx context.Context, cluster *member.Cluster, in Input, memory *Memory, err error) Output {
	s := newSyncer(cluster, in, memory)
	if _, failure := s.Record.Flush(ctx, s.mayWrite); failure != nil && s.mayWrite() == nil {
		err = failure
	}
	result := outcome{state: v1alpha1.StateFailed, reason: v1alpha1.ReasonRenderFailed, message: err.Error()}
	if refusal, ok := errors.AsType[*release.Refusal](err); ok {
		result.state, result.reason, result.retryAt = refusal.State, refusal.Reason, time.Now().Add(chartRetry)
	} else if _, ok := errors.AsType[*prepare.RecordError](err); ok {
		result = outcomeOfError(manifest.ID{}, err)
	} else if _, ok := errors.AsType[prepare.Interrupted](err); ok {
		result = pending(v1alpha1.ReasonRequestFailed, err.Error())
	} else if errors.Is(err, budget.ErrTooSlow) {
		// That may be due to the hub's load.
		result.retryAt = time.Now().Add(lastRepairDelay)
	}
	out := s.stop(result)
	if failure, ok := errors.AsType[*template.Error](err); ok {
		out.Objects = []v1alpha1.ObjectStatus{{
			ObjectReference: failure.ID.Reference(), State: out.State, Reason: out.Reason, Message: message.Shorten(failure.Err.Error()),
		}}
	}
	return out
}

// stop returns the output of a sync that has touched no object.
func (s *syncer) stop(why outcome) Output {
	result := &assignment.Result{State: why.state, Reason: why.reason, Message: message.Shorten(why.message), Jobs: s.Jobs, PruneHold: s.PruneHold}
	return Output{Result: result, RetryAt: s.scheduleRetry([]finding{{outcome: why}})}
}

// output sums up the sync. Remarks are findings that keep nothing from being Ready.
func (s *syncer) output(applied bool, leftovers, remarks []finding) Output {
	findings, running := slices.Concat(leftovers, remarks), applied
	for _, t := range s.tasks {
		if !t.outcome.ok() {
			findings = append(findings, finding{t.ID, t.outcome})
			running = running && t.runs()
		}
	}
	out, jobs := Output{Result: allWell, Events: s.events, RetryAt: s.scheduleRetry(findings)}, s.jobs()
	if len(findings)+len(jobs)+len(s.Charts) == 0 {
		return out
	}
	if len(s.Objects) > 0 {
		// A hand-over does not keep this Bundle from being Ready, because the next owner may depend on it.
		findings = slices.DeleteFunc(findings, func(f finding) bool { return f.reason == v1alpha1.ReasonAwaitingHandover })
	}
	conceal(s.Charts, findings, out.Events)
	out.Result = summarize(findings)
	out.Running, out.Exact, out.Jobs, out.PruneHold = running, applied && len(leftovers) == 0, jobs, s.hold
	out.Kinds = slices.Clip(s.ChartKinds())
	for _, kind := range s.hookKinds {
		if !slices.Contains(out.Kinds, kind) {
			out.Kinds = append(out.Kinds, kind)
		}
	}
	return out
}

// scheduleRetry backs off from what keeps failing, and returns when the next sync is due.
func (s *syncer) scheduleRetry(findings []finding) (earliest time.Time) {
	m := s.memory
	if !slices.ContainsFunc(findings, func(f finding) bool { return f.retry }) {
		m.RetryNow()
	} else if s.retrying || m.retry == nil {
		pause := doubled(firstRetry, m.failures(), lastRetry)
		for _, f := range findings {
			pause = max(pause, f.leaveAlone)
		}
		m.retry = &retry{failures: m.failures() + 1, at: time.Now().Add(pause)}
	}
	if m.retry != nil {
		earliest = m.retry.at
	}
	for _, f := range findings {
		if !f.retryAt.IsZero() && (earliest.IsZero() || f.retryAt.Before(earliest)) {
			earliest = f.retryAt
		}
	}
	return earliest
}

// finding is an object that is not Ready.
type finding struct {
	id manifest.ID
	outcome
}

// severity ranks what is not applied above all that is, so that the worst
// finding alone tells whether the member is applied.
func (f finding) severity() int {
	ranks := []v1alpha1.ClusterState{v1alpha1.StateRemoving, v1alpha1.StateProgressing, v1alpha1.StateDrifted, v1alpha1.StatePending, v1alpha1.StateConflict, v1alpha1.StateFailed}
	severity := 2 * slices.Index(ranks, f.state)
	if f.reason != v1alpha1.ReasonWaitingForObject && f.reason != v1alpha1.ReasonAwaitingHandover {
		severity++
	}
	if f.secondary {
		// It ranks below its cause unless that is applied, and then tells of it.
		if severity = 0; f.state == v1alpha1.StateFailed {
			severity = 1
		}
	}
	if f.reason == v1alpha1.ReasonPrunesHeld || f.state == v1alpha1.StateRemoving && f.reason == v1alpha1.ReasonHookFailed {
		// It needs somebody to act, which a workload that is not yet running must not hide.
		severity = 2*slices.Index(ranks, v1alpha1.StateDrifted) + 2
	}
	if !f.applied() {
		severity += 2 * len(ranks)
	}
	return severity
}

// summarize gives the member the state of its worst finding.
func summarize(findings []finding) *assignment.Result {
	if len(findings) == 0 {
		return &assignment.Result{State: v1alpha1.StateReady}
	}
	slices.SortFunc(findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(b.severity(), a.severity()), a.id.Compare(b.id))
	})
	worst := findings[0]
	result := &assignment.Result{State: worst.state, Reason: worst.reason, Message: message.Shorten(worst.id.String() + ": " + worst.message)}
	if more := len(findings) - 1; more > 0 {
		result.Message += fmt.Sprintf(" (and %d more)", more)
	}
	if worst.advice != "" {
		result.Message += ". " + worst.advice
	}
	if i := slices.IndexFunc(findings, func(f finding) bool { return f.state == v1alpha1.StateFailed }); i >= 0 {
		result.Failure = message.Shorten(findings[i].id.String() + ": " + findings[i].message)
	}
	for _, f := range findings[:min(len(findings), maxObjects)] {
		result.Objects = append(result.Objects, v1alpha1.ObjectStatus{
			ObjectReference: f.id.Reference(), State: f.state, Reason: f.reason, Message: message.Shorten(f.message),
		})
	}
	return result
}
