package apply

import (
	"cmp"
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// attempts is how often a sync reads an object again after finding it changed under a write.
const attempts = 4

// unchanged gives a task its outcome from memory, if nothing has happened that could alter it.
func (s *syncer) unchanged(t *task) bool {
	live := s.cluster.Lookup(t.ID)
	if s.failedBefore(t, live) {
		return true
	}
	if live == nil || live.Hash != t.want.Hash || t.memory.failed != nil || !s.examined(t, live) || len(t.memory.examined.drift) > 0 {
		return false
	}
	if e := &t.memory.examined; e.undeclaredKey != s.undeclaredKey() || e.undeclared != "" {
		return false
	}
	t.outcome = outcomeOf(t.memory.examined.verdict)
	return true
}

// failedBefore gives a task the outcome of its last failure, unless the object has changed or it is time to try again.
func (s *syncer) failedBefore(t *task, live *member.Object) bool {
	failed := t.memory.failed
	if failed == nil || s.retrying || failed.resourceVersion != resourceVersionOf(live) {
		return false
	}
	t.outcome, t.refusal = failed.outcome, failed.refusal
	return true
}

func resourceVersionOf(live *member.Object) string {
	if live == nil {
		return ""
	}
	return live.ResourceVersion
}

// attempt brings one assigned object, or a hook, to its manifest, and remembers a failure.
func (s *syncer) attempt(ctx context.Context, t *task, step func(context.Context, *task, *member.Object) (outcome, error)) {
	cached := s.cluster.Lookup(t.ID)
	since := time.Now()
	if failed := t.memory.failed; failed != nil && failed.hash == t.want.Hash && failed.refusal != nil {
		since = failed.since
	}
	var err error
	if t.outcome, err = s.withFreshest(ctx, t, cached, cached == nil && t.memory.foreign, step); err != nil {
		if t.outcome = s.outcomeOfWrite(ctx, t, err); t.outcome.state == v1alpha1.StateFailed {
			t.refusal = err
		}
		switch crd := s.definition(t); {
		case t.refusal == nil:
		case crd != nil && crd.wrote:
			// An API server takes a moment to use the schema of a CRD that just changed.
			t.outcome = pending(v1alpha1.ReasonWaitingForObject, t.outcome.message)
		case mayPass(err) && time.Since(since) < refusalPatience:
			t.outcome.state = v1alpha1.StatePending
		}
	}
	t.memory.failed = nil
	if t.outcome.retry && t.outcome.reason != v1alpha1.ReasonWaitingForObject {
		t.memory.failed = &failedAttempt{t.outcome, resourceVersionOf(cached), t.want.Hash, since, t.refusal, t.noWay}
	}
}

// deliver converges an object, and then sees to the fields that its manifest does not have.
func (s *syncer) deliver(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	t.latest = nil
	if refusal, err := s.checkTenancy(ctx, t, live); err != nil || !refusal.ok() {
		return refusal, err
	}
	result, err := s.converge(ctx, t, live)
	if live = cmp.Or(t.latest, live); err != nil || live == nil || live.Terminating || !result.applied() || result.state == v1alpha1.StateDrifted {
		return result, err
	}
	return s.handleUndeclared(ctx, t, live, result)
}

// withFreshest runs a step on what is known of an object. If a precondition shows
// that to be out of date, it reads the object and runs the step again.
func (s *syncer) withFreshest(ctx context.Context, t *task, live *member.Object, readFirst bool,
	step func(context.Context, *task, *member.Object) (outcome, error),
) (result outcome, err error) {
	for attempt := range attempts {
		if readFirst || attempt > 0 {
			if live, err = s.read(ctx, t, live); err != nil {
				return outcome{}, err
			}
		}
		if result, err = step(ctx, t, live); !stale(err) {
			break
		}
	}
	return result, err
}

// read gets the object from the member, and corrects what was known of it.
func (s *syncer) read(ctx context.Context, t *task, known *member.Object) (*member.Object, error) {
	live, err := t.Get(ctx)
	if err != nil {
		return nil, err
	}
	if live != nil {
		s.cluster.Observe(live)
	} else if known != nil {
		s.cluster.Forget(known)
	}
	return live, nil
}

// converge creates, updates, adopts or leaves alone one object, depending on whether it exists and whose it is.
func (s *syncer) converge(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if live == nil {
		return s.convergeAbsent(ctx, t)
	}
	ownership, conflict := s.claimant(t).ownership(live, s.askHandOver)
	if ownership == ownershipOurs {
		return s.convergeOwned(ctx, t, live)
	}
	t.memory.uid, t.memory.hash, t.memory.unsure, t.memory.foreign = "", "", false, true
	switch {
	case ownership == ownershipConflict:
		return conflict, nil
	case live.Terminating:
		return terminating, nil
	case live.Held:
		return held, nil
	case ownership == ownershipAdoptableIfIdentical:
		if changes, err := s.changes(ctx, t, live); err != nil || len(changes) > 0 {
			return notIdentical(changes), err
		}
	}
	return s.take(ctx, t, live, ownership != ownershipHandedOver)
}

var terminating = pending(v1alpha1.ReasonTerminating, "is being deleted in the member; it is created again once it is gone")

func notIdentical(changes []v1alpha1.FieldChange) outcome {
	path := ""
	if len(changes) > 0 {
		path = changes[0].Path
	}
	return conflict(v1alpha1.ReasonAlreadyExists, "exists and differs in "+path+"; make it match, or set spec.adoption to Always")
}

func (s *syncer) convergeAbsent(ctx context.Context, t *task) (outcome, error) {
	t.memory.foreign = false
	if job, had := s.job(t); had {
		return outcomeOfExpired(job), nil
	}
	if s.hasRun(t) {
		return outcome{}, nil
	}
	if first := s.prerequisite(t); first != nil {
		return pending(v1alpha1.ReasonWaitingForObject, "waiting for "+first.ID.String()), nil
	}
	if t.memory.hash != t.want.Hash {
		return s.create(ctx, t)
	}
	// While a repair is put off, the health that the object once had must not count.
	t.memory.examined.resourceVersion, t.memory.examined.verdict = "", health.Verdict{State: health.Progressing}
	// The object was deleted, or it only lost its label. The create finds out which, by failing in the second case.
	return s.repair(t, "deleted", func() (outcome, error) { return s.create(ctx, t) })
}

func (s *syncer) convergeOwned(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	t.memory.remember(live)
	if live.Reverted && t.memory.hash == "" && s.Routine {
		// It was reverted while the server was down, and status says that it had this manifest before.
		t.memory.hash = t.want.Hash
	}
	if live.Reverted && !live.Held && t.memory.held && !live.Terminating {
		// `kubectl rollout undo` puts back all annotations of an earlier day, and so drops the hold by accident.
		_, err := s.mark(ctx, t, live, true)
		return held, err
	}
	t.memory.held = live.Held && !live.Reverted
	switch {
	case live.Terminating && t.want.Expires && t.memory.hash == t.want.Hash:
		// A Job is removing itself, and this last state of it says how it ended.
		err := s.examine(ctx, t, live)
		job, _ := s.job(t)
		return outcomeOfExpired(job), err
	case live.Terminating && s.hasRun(t):
		return outcome{}, nil
	case live.Terminating:
		return terminating, nil
	case live.Held:
		return held, nil
	case t.want.Once && t.memory.hash != t.want.Hash && t.memory.hash != "":
		return s.replaceJob(ctx, t, live)
	case t.memory.hash != t.want.Hash:
		return s.update(ctx, t, live)
	}

	known := len(t.memory.examined.drift)
	if err := s.examine(ctx, t, live); err != nil {
		return outcome{}, err
	}
	differences := t.memory.examined.drift
	unmarked := !live.Applied || live.Hub == "" || live.Owner != s.Owner || live.Hash == "" || live.Adopted != t.memory.adopted
	switch {
	case len(differences) == 0 && !unmarked:
		return outcomeOf(t.memory.examined.verdict), nil
	case s.Drift == v1alpha1.DriftReport && unmarked && s.Halt == "" && hasContentDrift(differences):
		return s.restoreMarks(ctx, t, live)
	case s.Halt != "" || s.Drift == v1alpha1.DriftReport && !unmarked:
		if known == 0 {
			metrics.Drift.WithLabelValues("reported").Inc()
		}
		return outcome{state: v1alpha1.StateDrifted, reason: v1alpha1.ReasonFieldsChanged, message: describeDrift(differences)}, nil
	}
	return s.repair(t, describeDrift(differences), func() (outcome, error) { return s.update(ctx, t, live) })
}

func describeDrift(differences []drift.Difference) string {
	if len(differences) == 0 {
		return "Flotilla's marks changed"
	}
	return drift.Describe(differences)
}

var markPaths = map[string]bool{
	manifest.Pointer{"metadata", "labels", v1alpha1.LabelHub}.String():             true,
	manifest.Pointer{"metadata", "annotations", v1alpha1.AnnotationOwner}.String(): true,
	manifest.Pointer{"metadata", "annotations", v1alpha1.AnnotationHash}.String():  true,
}

func hasContentDrift(differences []drift.Difference) bool {
	for _, d := range differences {
		if !markPaths[d.Path] {
			return true
		}
	}
	return false
}

// repair undoes drift with a write, unless somebody keeps undoing that.
func (s *syncer) repair(t *task, what string, write func() (outcome, error)) (outcome, error) {
	if next := t.memory.nextRepair(); time.Now().Before(next) {
		return outcome{
			state: v1alpha1.StateDrifted, reason: v1alpha1.ReasonFieldsContested, retryAt: next,
			message: what + " again and again; Flotilla is backing off. Stop the other writer, or add the field to spec.drift.ignore",
		}, nil
	}
	result, err := write()
	if err == nil {
		t.memory.countRepair(time.Now())
		metrics.Drift.WithLabelValues("corrected").Inc()
		s.event(false, "DriftCorrected", t.ID, what)
	}
	return result, err
}
