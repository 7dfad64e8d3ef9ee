package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/assignment"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/worker/prepare"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// outcome is how one object fared. The zero value means that nothing is wrong.
// The result of a sync sums up the outcomes of its objects.
type outcome struct {
	state   v1alpha1.ClusterState
	reason  string
	message string
	// advice is put after the message, however long that is.
	advice string
	// secondary is true if the outcome only follows from that of another object.
	secondary bool
	// retry asks for another sync, because no watch will tell when things change.
	retry bool
	// retryAt asks for one at a certain time.
	retryAt time.Time
	// leaveAlone is how long the member has asked the retry to wait.
	leaveAlone time.Duration
}

func (o outcome) ok() bool { return o.state == "" }

func (o outcome) applied() bool { return o.ok() || assignment.Applied(o.state, o.reason) }

// lacking reports whether the object is yet to be written, and not because somebody else has or holds it.
func (o outcome) lacking() bool {
	return !o.applied() && (o.state == v1alpha1.StatePending || o.state == v1alpha1.StateFailed)
}

// retryBy asks for another sync no later than at a time.
func (o *outcome) retryBy(at time.Time) { o.retryAt = earlier(o.retryAt, at) }

func pending(reason, message string) outcome {
	return outcome{state: v1alpha1.StatePending, reason: reason, message: message, retry: true}
}

func waitingFor(what string) outcome {
	return pending(v1alpha1.ReasonWaitingForObject, "waiting for "+what)
}

func failed(reason, message string) outcome {
	return outcome{state: v1alpha1.StateFailed, reason: reason, message: message}
}

func drifted(reason, message string) outcome {
	return outcome{state: v1alpha1.StateDrifted, reason: reason, message: message}
}

func removing(reason, message string) outcome {
	return outcome{state: v1alpha1.StateRemoving, reason: reason, message: message, retry: true}
}

var held = outcome{state: v1alpha1.StateDrifted, reason: v1alpha1.ReasonHeld, message: verdict.HeldMessage, retry: true}

// outcomeOfListed returns the outcome of a verdict that keeps a listed object from being written. Any other is ok.
func outcomeOfListed(v verdict.Verdict) outcome {
	switch v.Action {
	case verdict.Hold:
		return held
	case verdict.Wait:
		return pending(v.Reason, v.Message)
	case verdict.Conflict:
		return outcome{state: v1alpha1.StateConflict, reason: v.Reason, message: v.Message, retry: true}
	}
	return outcome{}
}

// outcomeOfDropped returns the outcome of a verdict that keeps a dropped object from going. Any other is ok.
func outcomeOfDropped(v verdict.Verdict) outcome {
	if v.Action == verdict.Wait || v.Action == verdict.Hold {
		return removing(v.Reason, v.Message)
	}
	return outcome{}
}

func outcomeOfHealth(found health.Verdict) outcome {
	switch found.State {
	case health.Progressing:
		return outcome{
			state: v1alpha1.StateProgressing, reason: v1alpha1.ReasonNotReady, message: found.Message,
			retry: found.ReadyIf == health.ClassBindsLate,
		}
	case health.Failed:
		return failed(v1alpha1.ReasonUnhealthy, found.Message)
	}
	return outcome{}
}

// haltError stops a write that the assignment does not allow. It holds the reason.
type haltError string

func (e haltError) Error() string { return "not written: " + string(e) }

func halted(err error) bool {
	_, is := errors.AsType[haltError](err)
	return is
}

// outcomeOfError sorts a failure into what needs somebody to act and what may pass by itself.
func outcomeOfError(id manifest.ID, err error) outcome {
	if halt, ok := errors.AsType[haltError](err); ok {
		return outcome{state: v1alpha1.StatePending, reason: string(halt), message: "a change is waiting"}
	}
	if failure, ok := errors.AsType[*prepare.RecordError](err); ok {
		result := pending(v1alpha1.ReasonRecordUnavailable, failure.Error())
		if failure.Lasting {
			result.state = v1alpha1.StateFailed
		}
		if failure.Lost {
			result.reason = v1alpha1.ReasonRecordLost
		}
		return result
	}
	switch {
	case errors.Is(err, member.ErrNotServed):
		return pending(v1alpha1.ReasonKindNotServed, err.Error())
	case immutable(err):
		return outcome{
			state: v1alpha1.StateFailed, reason: v1alpha1.ReasonImmutableField, retry: true,
			message: describeImmutable(id, err) + "; " + adviseOnImmutable(id),
		}
	case refused(err):
		return outcome{
			state: v1alpha1.StateFailed, reason: v1alpha1.ReasonRefused, retry: true,
			message: describe(id, err),
		}
	}
	result := pending(v1alpha1.ReasonRequestFailed, describe(id, err))
	result.leaveAlone = member.RetryAfter(err)
	return result
}

// outcomeOfWrite is outcomeOfError for a request that carried a manifest. What a member says of one with confidential
// fields may quote them, so the message is the one that the member gives for the same object with stand-ins.
func (s *scope) outcomeOfWrite(ctx context.Context, t *task, err error) outcome {
	result := outcomeOfError(t.ID, err)
	code := member.StatusOf(err).Code
	quotesNoValue := t.ID.GroupKind() == manifest.Secret || result.reason == v1alpha1.ReasonImmutableField
	if len(t.want.Confidential()) == 0 || code == 0 || quotesNoValue {
		return result
	}
	result.message = describeWithheld(err, "a secret value")
	meter := s.newMeter()
	shown, _ := s.Shown(meter) // Without stand-ins, the message stays withheld.
	meter.Close()
	i := slices.IndexFunc(shown, func(o *manifest.Object) bool { return o.ID == t.want.ID })
	if i < 0 {
		return result
	}
	refusal := t.TryCreate(ctx, shown[i].Body)
	if member.StatusOf(refusal).Code == code {
		result.message = refusal.Error()
	}
	return result
}

// outcomeOfRemoval is outcomeOfError for a step of a removal.
func outcomeOfRemoval(id manifest.ID, err error) outcome {
	if halt, ok := errors.AsType[haltError](err); ok {
		return outcome{state: v1alpha1.StateRemoving, reason: string(halt), message: "is to be removed"}
	}
	if failure, ok := errors.AsType[*prepare.RecordError](err); ok {
		return removing(v1alpha1.ReasonRecordUnavailable, failure.Err.Error())
	}
	return removing(v1alpha1.ReasonDeleteFailed, describe(id, err))
}
