package apply

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/pkg/worker/verdict"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// deliverer carries out the verdicts on the assigned objects.
type deliverer struct {
	*scope
	roster   *roster
	ledger   *ledger
	waves    *waves
	tenants  *tenantGuard
	judge    *judge
	examiner *examiner
	managers *managers
	writer   *writer
}

// deliverAll gives each task of a step its outcome.
func (d *deliverer) deliverAll(ctx context.Context, tasks []*task) {
	var due []*task
	for _, t := range tasks {
		t.held = d.isHeld(t)
		if t.held || !d.waves.holdBack(t) && !d.unchanged(t) {
			d.seekUncached(t)
			due = append(due, t)
		}
	}
	d.each(due, func(t *task) {
		if t.held {
			d.attempt(ctx, t, d.examineHeld)
		} else {
			d.attempt(ctx, t, d.deliver)
		}
	})
}

// seekUncached has an object read that may be in the member without the hub's label, where the usual way would
// not find it or would try to create it.
func (d *deliverer) seekUncached(t *task) {
	if d.cluster.Lookup(t.ID) != nil {
		return
	}
	// A Job that has run is not created, so only a read finds out that it was released and is to be taken back.
	isJob := t.want.Once || t.want.Expires
	if isJob && slices.Contains(d.Record.Get().LeftBehind, t.ID) && !slices.Contains(d.memory.sought(), t.ID) {
		d.memory.noteSought(t.ID)
		t.memory.foreign = true
	}
	if t.want.SharedCRD() && d.Routine {
		t.memory.foreign = true
	}
}

// unchanged gives a task its outcome from memory, if nothing has happened that could alter it.
func (d *deliverer) unchanged(t *task) bool {
	live := d.cluster.Lookup(t.ID)
	if d.failedBefore(t, live) {
		return true
	}
	if live == nil && t.memory.sharing.isFresh(t, d.now()) {
		return true
	}
	if live == nil || live.Hash != t.want.Hash || t.memory.failed != nil {
		return false
	}
	e := &t.memory.examined
	if !d.examiner.isExamined(t, live) || len(e.drift) > 0 {
		return false
	}
	if e.undeclaredKey != d.managers.undeclaredKey() || e.undeclared != "" {
		return false
	}
	t.outcome = t.health()
	return true
}

// failedBefore gives a task the outcome of its last failure, unless the object has changed or a retry is due.
func (d *deliverer) failedBefore(t *task, live *member.Object) bool {
	last := t.memory.failed
	if last == nil || d.retrying || last.resourceVersion != resourceVersionOf(live) {
		return false
	}
	t.outcome = last.outcome
	t.refusal = last.refusal
	return true
}

func resourceVersionOf(live *member.Object) string {
	if live == nil {
		return ""
	}
	return live.ResourceVersion
}

// attempt brings one assigned object, or a hook, to its manifest, and remembers a failure.
func (d *deliverer) attempt(ctx context.Context, t *task, act action) {
	failingSince := d.now()
	last := t.memory.failed
	if last != nil && last.hash == t.want.Hash && last.refusal != nil {
		failingSince = last.since
	}
	cached := d.cluster.Lookup(t.ID)
	// The cache lacks an object that is somebody else's, and creating it would only fail again.
	readFirst := cached == nil && t.memory.foreign
	var err error
	t.outcome, err = d.withFreshest(ctx, t, cached, readFirst, act)
	if err != nil {
		d.noteError(ctx, t, err, failingSince)
	}
	t.memory.failed = nil
	if t.outcome.retry && t.outcome.reason != v1alpha1.ReasonWaitingForObject {
		t.memory.failed = &failedAttempt{
			outcome: t.outcome, resourceVersion: resourceVersionOf(cached), hash: t.want.Hash, since: failingSince,
			refusal: t.refusal, noWay: t.noWay,
		}
	}
}

// noteError gives a task the outcome of an error. A refusal that may pass by itself is not a failure at first.
func (d *deliverer) noteError(ctx context.Context, t *task, err error, failingSince time.Time) {
	t.outcome = d.outcomeOfWrite(ctx, t, err)
	if t.outcome.state != v1alpha1.StateFailed {
		return
	}
	t.refusal = err
	crd := d.roster.definition(t)
	switch {
	case crd != nil && crd.wrote:
		// An API server takes a moment to use the schema of a CRD that just changed.
		t.outcome = pending(v1alpha1.ReasonWaitingForObject, t.outcome.message)
	case mayPass(err) && d.now().Sub(failingSince) < refusalGrace:
		t.outcome.state = v1alpha1.StatePending
	}
}

// deliver carries out the verdict on an object, and then sees to the fields that its manifest does not have.
func (d *deliverer) deliver(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	t.latest = nil
	refusal, err := d.tenants.check(ctx, t, live)
	if err != nil || !refusal.ok() {
		return refusal, err
	}
	r, err := d.judge.listed(ctx, t, live)
	if err != nil {
		return outcome{}, err
	}
	var result outcome
	if d.ledger.mustWithholdTTL(t) {
		result, err = d.carryOutWithoutTTL(ctx, t, live, r)
	} else {
		result, err = d.carryOut(ctx, t, live, r)
	}
	if err != nil || !result.applied() || result.state == v1alpha1.StateDrifted {
		return result, err
	}
	live = cmp.Or(t.latest, live)
	leftAsItIs := r.Action == verdict.Share || r.Action == verdict.Inherit || r.Action == verdict.NoteVersion
	if live == nil || live.Terminating || leftAsItIs {
		return result, nil
	}
	return d.handleUndeclared(ctx, t, live, result)
}

// carryOut does what a verdict says.
func (d *deliverer) carryOut(ctx context.Context, t *task, live *member.Object, r ruling) (outcome, error) {
	switch r.Action {
	case verdict.Create, verdict.Restore:
		return d.create(ctx, t, r)
	case verdict.Update:
		return d.update(ctx, t, live, r)
	case verdict.Repair:
		what := describeDrift(t.memory.examined.drift)
		return d.repair(t, what, func() (outcome, error) { return d.update(ctx, t, live, r) })
	case verdict.Adopt, verdict.TakeOver:
		return d.take(ctx, t, live, r)
	case verdict.Share:
		return d.share(t, live, r), nil
	case verdict.Inherit, verdict.NoteVersion:
		return d.markShared(ctx, t, live, r)
	case verdict.ReplaceJob:
		return d.replaceJob(ctx, t, live)
	case verdict.RestoreMarks:
		return d.restoreMarks(ctx, t, live)
	case verdict.RestoreHold:
		_, err := d.writer.putMarksBack(ctx, t, live, true)
		return held, err
	case verdict.ReportDrift:
		if !r.knownDrift {
			metrics.Drift.WithLabelValues("reported").Inc()
		}
		return drifted(v1alpha1.ReasonFieldsChanged, describeDrift(t.memory.examined.drift)), nil
	case verdict.Expire:
		return d.expire(ctx, t, live)
	case verdict.Leave:
		return t.health(), nil
	}
	return outcomeOfListed(r.Verdict), nil
}

func (d *deliverer) create(ctx context.Context, t *task, r ruling) (outcome, error) {
	if first := d.roster.prerequisite(t); first != nil {
		return waitingFor(first.ID.String()), nil
	}
	if r.Action == verdict.Create {
		return d.writer.create(ctx, t)
	}
	// While a repair is put off, the health that the object once had must not count.
	t.memory.examined.resourceVersion = ""
	t.memory.examined.health = health.Verdict{State: health.Progressing}
	// The object was deleted, or it only lost its label. The create finds out which, by failing in the second case.
	return d.repair(t, "deleted", func() (outcome, error) { return d.writer.create(ctx, t) })
}

// update applies an object that is ours.
func (d *deliverer) update(ctx context.Context, t *task, live *member.Object, r ruling) (outcome, error) {
	if live.Shared && !t.hadManifest() && d.mayWrite() == nil {
		// Earlier managers may still have claims that would keep what this manifest drops.
		var err error
		live, err = d.managers.disown(ctx, t, live)
		if err != nil {
			return outcome{}, err
		}
	}
	// Whoever erased the marks replaced the whole object, and so became a manager of its fields.
	disown := t.memory.Adopted || live.Hash == ""
	result, err := d.writer.overwrite(ctx, t, live, overwriting{adopted: t.memory.Adopted, disown: disown})
	switch r.afterRefusal(err) {
	case verdict.ReplaceJob:
		return d.replaceJob(ctx, t, live)
	case verdict.Recreate:
		if err := d.ledger.noteDeletion(ctx, t, live); err != nil {
			return outcome{}, err
		}
		return d.writer.recreate(ctx, t, live, "to change an immutable field")
	}
	return result, err
}

// take applies an object that was not ours. It stays adopted if it ever was.
func (d *deliverer) take(ctx context.Context, t *task, live *member.Object, r ruling) (outcome, error) {
	adopts := r.Action == verdict.Adopt
	release, err := d.helmReleaseOf(ctx, t, live, r)
	if err != nil {
		return outcome{}, err
	}
	t.memory.HelmRelease = release
	result, err := d.writer.overwrite(ctx, t, live, overwriting{adopted: adopts || live.Adopted, disown: true})
	if r.afterRefusal(err) == verdict.ReplaceJob {
		return d.replaceJob(ctx, t, live)
	}
	if err != nil {
		return result, err
	}
	d.writer.countGain()
	if adopts {
		text := "taken over"
		if undeclared := d.managers.describeUndeclared(ctx, t, t.latest); undeclared != "" {
			text += "; " + undeclared
		}
		d.tell("Adopted", t.ID, text)
	}
	return result, nil
}
