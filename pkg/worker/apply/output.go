package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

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

const (
	// maxObjects is how many objects a result names.
	maxObjects = 10
	// chartRetry is how soon a chart that was refused is tried again.
	// What it looks up, or a Secret that is in its way, may have changed.
	chartRetry = 30 * time.Second
	// slowRenderRetry is how soon a render that took too long is tried again. That may be due to the hub's load.
	slowRenderRetry = 5 * time.Minute
)

// Output is what a Sync did and found.
type Output struct {
	*assignment.Result
	Events []assignment.Event
	// RetryAt, unless zero, is when to sync again even if nothing is seen to change. It goes by the input's clock.
	RetryAt time.Time
	// RenewAt, unless zero, is when the rendering ends.
	RenewAt time.Time
}

// NextSync returns when to sync again even if nothing is seen to change, or zero.
func (o Output) NextSync() time.Time { return earlier(o.RetryAt, o.RenewAt) }

// allWell is the result of nearly every Bundle in every member, so they share it.
var allWell = &assignment.Result{State: v1alpha1.StateReady, Running: true, Exact: true}

// RenderFailed returns the output for an assignment that cannot be rendered.
func RenderFailed(ctx context.Context, cluster *member.Cluster, in Input, memory *Memory, err error) Output {
	p := newParts(cluster, in, memory)
	r := &p.reporter
	recordErr := p.ledger.flush(ctx)
	if recordErr != nil && r.mayWrite() == nil {
		err = recordErr
	}
	why := outcomeOfRender(err, in.now())
	if why.reason == v1alpha1.ReasonRecordLost && in.Remove {
		// A removal that has nothing left to do needs no record. It may have deleted that itself, before a restart.
		if dropped, unknown := p.inventory.dropped(ctx); len(dropped)+len(unknown) == 0 {
			return r.output(summary{applied: true})
		}
	}
	out := r.stopped(why)
	if failure, ok := errors.AsType[*template.Error](err); ok {
		out.Objects = []v1alpha1.ObjectStatus{{
			ObjectReference: failure.ID.Reference(),
			State:           out.State,
			Reason:          out.Reason,
			Message:         message.Shorten(failure.Err.Error()),
		}}
	}
	return out
}

func outcomeOfRender(err error, now time.Time) outcome {
	if refusal, ok := errors.AsType[*release.Refusal](err); ok {
		return outcome{state: refusal.State, reason: refusal.Reason, message: err.Error(), retryAt: now.Add(chartRetry)}
	}
	if _, ok := errors.AsType[*prepare.RecordError](err); ok {
		return outcomeOfError(manifest.ID{}, err)
	}
	if _, ok := errors.AsType[prepare.Interrupted](err); ok {
		return pending(v1alpha1.ReasonRequestFailed, err.Error())
	}
	result := failed(v1alpha1.ReasonRenderFailed, err.Error())
	if errors.Is(err, budget.ErrTooSlow) {
		result.retryAt = now.Add(slowRenderRetry)
	}
	return result
}

// reporter sums a sync up.
type reporter struct {
	*scope
	roster *roster
}

// summary is what a sync has found beside the outcomes of the assigned objects.
type summary struct {
	// applied is true if all of those are applied.
	applied bool
	// leftovers are the objects that are to go and have not.
	leftovers []finding
	// remarks are findings that keep nothing from being Ready.
	remarks   []finding
	jobs      []v1alpha1.JobRecord
	pruneHold *v1alpha1.PruneHold
	hookKinds []schema.GroupKind
}

// stopped returns the output of a sync that has touched no object.
func (r *reporter) stopped(why outcome) Output {
	return Output{
		Result: &assignment.Result{
			State: why.state, Reason: why.reason, Message: message.Shorten(why.message),
			Jobs: r.Had().Jobs, PruneHold: r.PruneHold, Record: r.Record.Mark(),
		},
		Events:  r.events,
		RetryAt: r.memory.scheduleRetry([]finding{{outcome: why}}, r.retrying, r.now()),
	}
}

func (r *reporter) output(sum summary) Output {
	findings := slices.Concat(sum.leftovers, sum.remarks)
	running := sum.applied
	for _, t := range r.roster.tasks {
		if !t.outcome.ok() {
			findings = append(findings, finding{t.ID, t.outcome})
			running = running && t.runs()
		}
	}
	out := Output{Result: allWell, Events: r.events, RetryAt: r.memory.scheduleRetry(findings, r.retrying, r.now())}
	out.RenewAt = r.RenewAt
	if len(findings)+len(sum.jobs)+len(r.Charts) == 0 && r.Record == nil {
		return out
	}
	if len(r.Objects) > 0 {
		// A hand-over does not keep this Bundle from being Ready, because the next owner may depend on it.
		findings = slices.DeleteFunc(findings, func(f finding) bool {
			return f.reason == v1alpha1.ReasonAwaitingHandover
		})
	}
	conceal(r.Charts, findings, out.Events)
	out.Result = summarize(findings)
	out.Running = running
	out.Exact = sum.applied && len(sum.leftovers) == 0
	out.Jobs = sum.jobs
	out.Record = r.Record.Mark()
	out.PruneHold = sum.pruneHold
	out.Kinds = slices.Clip(r.ChartKinds())
	for _, kind := range sum.hookKinds {
		out.Kinds = withKind(out.Kinds, kind)
	}
	return out
}

// finding is an object that is not Ready.
type finding struct {
	id manifest.ID
	outcome
}

// statesBySeverity has the mildest first.
var statesBySeverity = []v1alpha1.ClusterState{
	v1alpha1.StateRemoving, v1alpha1.StateProgressing, v1alpha1.StateDrifted,
	v1alpha1.StatePending, v1alpha1.StateConflict, v1alpha1.StateFailed,
}

// severity ranks what is not applied above all that is, so that the worst
// finding alone tells whether the member is applied.
func (f finding) severity() int {
	// Each state has two ranks. The lower is for an object that only waits for another.
	rankOfState := func(state v1alpha1.ClusterState) int { return 2 * slices.Index(statesBySeverity, state) }
	blocksRemoval := f.state == v1alpha1.StateRemoving && f.reason == v1alpha1.ReasonHookFailed
	var rank int
	switch {
	case f.reason == v1alpha1.ReasonPrunesHeld || blocksRemoval:
		// It needs somebody to act, which a workload that is not yet running must not hide.
		rank = rankOfState(v1alpha1.StatePending)
	case f.secondary && f.state == v1alpha1.StateFailed:
		rank = 1
	case f.secondary:
		// It ranks below its cause unless that is applied, and then tells of it.
		rank = 0
	case f.reason == v1alpha1.ReasonWaitingForObject || f.reason == v1alpha1.ReasonAwaitingHandover:
		rank = rankOfState(f.state)
	default:
		rank = rankOfState(f.state) + 1
	}
	if !f.applied() {
		rank += 2 * len(statesBySeverity)
	}
	return rank
}

func (f finding) describe() string {
	if f.isOfNoObject() {
		return message.Shorten(f.message)
	}
	return message.Shorten(f.id.String() + ": " + f.message)
}

// isOfNoObject is true of a chart's remark.
func (f finding) isOfNoObject() bool { return f.id == manifest.ID{} }

// summarize gives the member the state of its worst finding.
func summarize(findings []finding) *assignment.Result {
	if len(findings) == 0 {
		return &assignment.Result{State: v1alpha1.StateReady}
	}
	slices.SortStableFunc(findings, func(a, b finding) int {
		return cmp.Or(cmp.Compare(b.severity(), a.severity()), a.id.Compare(b.id))
	})
	worst := findings[0]
	result := &assignment.Result{State: worst.state, Reason: worst.reason, Message: worst.describe()}
	if more := len(findings) - 1; more > 0 {
		result.Message += fmt.Sprintf(" (and %d more)", more)
	}
	if worst.advice != "" {
		result.Message += ". " + worst.advice
	}
	for _, f := range findings {
		if f.state == v1alpha1.StateFailed {
			result.Failure = f.describe()
			break
		}
	}
	findings = slices.DeleteFunc(findings, finding.isOfNoObject)
	for _, f := range findings[:min(len(findings), maxObjects)] {
		result.Objects = append(result.Objects, v1alpha1.ObjectStatus{
			ObjectReference: f.id.Reference(), State: f.state, Reason: f.reason, Message: message.Shorten(f.message),
		})
	}
	return result
}
