package delivery

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/drift"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// attempts is how often a pass reads an object again after finding it changed under a write.
const attempts = 4

// settled gives a task its outcome from memory, if nothing has changed that could alter it.
func (p *pass) settled(t *task) bool {
	live := p.cluster.Lookup(t.ID)
	if t.memo.stuck != nil && !p.retrying && t.memo.stuckAt == resourceVersionOf(live) {
		t.outcome = *t.memo.stuck
		return true
	}
	if live == nil || live.Hash != t.want.Hash || t.memo.stuck != nil || !p.examined(t, live) || len(t.memo.examined.drift) > 0 {
		return false
	}
	t.outcome = outcomeOf(t.memo.examined.verdict)
	return true
}

func resourceVersionOf(live *member.Object) string {
	if live == nil {
		return ""
	}
	return live.ResourceVersion
}

// deliver brings one ordered object to its manifest.
func (p *pass) deliver(ctx context.Context, t *task) {
	record := p.cluster.Lookup(t.ID)
	var err error
	if t.outcome, err = p.withFreshest(ctx, t, record, record == nil && t.memo.foreign, p.converge); err != nil {
		t.outcome = outcomeOfError(t.ID, err)
		// An API server takes a moment to use the schema of a CRD that just changed.
		if crd := p.definition(t); t.outcome.state == v1alpha1.StateFailed && crd != nil && crd.wrote {
			t.outcome = pending(v1alpha1.ReasonWaitingForObject, t.outcome.message)
		}
	}
	t.memo.stuck = nil
	if stuck := t.outcome; stuck.retry && stuck.reason != v1alpha1.ReasonWaitingForObject {
		t.memo.stuck, t.memo.stuckAt = &stuck, resourceVersionOf(record)
	}
}

// withFreshest runs a step on what is known of an object. If a precondition shows
// that to be out of date, it reads the object and runs the step again.
func (p *pass) withFreshest(ctx context.Context, t *task, live *member.Object, readFirst bool,
	step func(context.Context, *task, *member.Object) (outcome, error),
) (result outcome, err error) {
	for attempt := range attempts {
		if readFirst || attempt > 0 {
			if live, err = p.read(ctx, t, live); err != nil {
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
func (p *pass) read(ctx context.Context, t *task, known *member.Object) (*member.Object, error) {
	live, err := t.Get(ctx)
	if err != nil {
		return nil, err
	}
	if live != nil {
		p.cluster.Observe(live)
	} else if known != nil {
		p.cluster.Forget(known)
	}
	return live, nil
}

func (p *pass) converge(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	if live == nil {
		return p.convergeAbsent(ctx, t)
	}
	title, conflict := p.claimant(t).title(live, p.Peers.Claim)
	if title == titleOwned {
		return p.convergeOwned(ctx, t, live)
	}
	t.memo.uid, t.memo.hash, t.memo.unsure, t.memo.foreign = "", "", false, true
	switch {
	case title == titleNone:
		return conflict, nil
	case live.Terminating:
		return terminating, nil
	case live.Held:
		return held, nil
	case title == titleAdoptableIfIdentical:
		if changes, err := p.changes(ctx, t, live); err != nil || len(changes) > 0 {
			return notIdentical(changes), err
		}
	}
	return p.take(ctx, t, live, title != titleInherited)
}

var terminating = pending(v1alpha1.ReasonTerminating, "is being deleted in the member; it is created again once it is gone")

func notIdentical(changes []v1alpha1.FieldChange) outcome {
	path := ""
	if len(changes) > 0 {
		path = changes[0].Path
	}
	return conflict(v1alpha1.ReasonAlreadyExists, "exists and differs in "+path+"; make it match, or set spec.adoption to Always")
}

func (p *pass) convergeAbsent(ctx context.Context, t *task) (outcome, error) {
	t.memo.foreign = false
	if job, had := p.job(t); had {
		return outcomeOfExpired(job), nil
	}
	if first := p.prerequisite(t); first != nil {
		return pending(v1alpha1.ReasonWaitingForObject, "waiting for "+first.ID.String()), nil
	}
	if t.memo.hash != t.want.Hash {
		return p.create(ctx, t)
	}
	// It was deleted, or it only lost its label: the create finds out which.
	return p.repair(t, "deleted", func() (outcome, error) { return p.create(ctx, t) })
}

func (p *pass) convergeOwned(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	t.memo.remember(live)
	switch {
	case live.Terminating && t.want.Expires && t.memo.hash == t.want.Hash:
		// Its last state says how it ended.
		err := p.examine(ctx, t, live)
		job, _ := p.job(t)
		return outcomeOfExpired(job), err
	case live.Terminating:
		return terminating, nil
	case live.Held:
		return held, nil
	case t.memo.hash != t.want.Hash:
		return p.update(ctx, t, live)
	}

	known := len(t.memo.examined.drift)
	if err := p.examine(ctx, t, live); err != nil {
		return outcome{}, err
	}
	differences := t.memo.examined.drift
	unmarked := !live.Applied || live.Hub == "" || live.Owner != p.Owner || live.Hash == "" || live.Adopted != t.memo.adopted
	switch {
	case len(differences) == 0 && !unmarked:
		return outcomeOf(t.memo.examined.verdict), nil
	case p.Drift == v1alpha1.DriftReport && unmarked && p.Halt == "" && hasContentDrift(differences):
		return p.remark(ctx, t, live)
	case p.Halt != "" || p.Drift == v1alpha1.DriftReport && !unmarked:
		if known == 0 {
			metrics.Drift.WithLabelValues("reported").Inc()
		}
		return outcome{state: v1alpha1.StateDrifted, reason: v1alpha1.ReasonFieldsChanged, message: describeDrift(differences)}, nil
	}
	return p.repair(t, describeDrift(differences), func() (outcome, error) { return p.update(ctx, t, live) })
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
func (p *pass) repair(t *task, what string, write func() (outcome, error)) (outcome, error) {
	if next := t.memo.nextRepair(); time.Now().Before(next) {
		return outcome{
			state: v1alpha1.StateDrifted, reason: v1alpha1.ReasonFieldsContested, retryAt: next,
			message: what + " again and again; Flotilla is backing off. Stop the other writer, or add the field to spec.drift.ignore",
		}, nil
	}
	result, err := write()
	if err == nil {
		t.memo.countRepair(time.Now())
		metrics.Drift.WithLabelValues("corrected").Inc()
		p.note(false, "DriftCorrected", t.ID, what)
	}
	return result, err
}
