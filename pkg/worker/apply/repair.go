package apply

import (
	"context"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// An object is repaired at once up to freeRepairs times in a row. After that
	// somebody is fighting over it, and each repair waits twice as long as the last.
	freeRepairs      = 5
	firstRepairDelay = 2 * time.Second
	lastRepairDelay  = 5 * time.Minute
	// fightOverAfter is how long an object must be left alone for a fight to count as over.
	fightOverAfter = 30 * time.Second
)

// repairs counts the repairs of an object that followed each other closely. It may be nil.
type repairs struct {
	count  int
	latest time.Time
}

// next returns the earliest time for another repair.
func (r *repairs) next() time.Time {
	if r == nil || r.count < freeRepairs {
		return time.Time{}
	}
	return r.latest.Add(doubled(firstRepairDelay, r.count-freeRepairs, lastRepairDelay))
}

// withAnother returns the count with one more repair.
func (r *repairs) withAnother(now time.Time) *repairs {
	if r == nil || r.fightIsOver(now) {
		return &repairs{count: 1, latest: now}
	}
	return &repairs{count: r.count + 1, latest: now}
}

// fightIsOver does not count the time for which Flotilla itself has held back.
func (r *repairs) fightIsOver(now time.Time) bool {
	return now.Sub(r.latest) > fightOverAfter && now.Sub(r.next()) > fightOverAfter
}

// repair undoes drift with a write, unless somebody keeps undoing that.
func (d *deliverer) repair(t *task, what string, write func() (outcome, error)) (outcome, error) {
	if next := t.memory.repairs.next(); d.now().Before(next) {
		result := drifted(v1alpha1.ReasonFieldsContested, what+" again and again; Flotilla is backing off. "+
			"Stop the other writer, or add the field to spec.drift.ignore")
		result.retryAt = next
		return result, nil
	}
	result, err := write()
	if err != nil {
		return result, err
	}
	t.memory.repairs = t.memory.repairs.withAnother(d.now())
	metrics.Drift.WithLabelValues("corrected").Inc()
	d.tell("DriftCorrected", t.ID, what)
	return result, nil
}

func describeDrift(differences []drift.Difference) string {
	if len(differences) == 0 {
		return "Flotilla's marks changed"
	}
	return drift.Describe(differences)
}

// restoreMarks lets an object whose drift is to be reported, not corrected, be watched again.
func (d *deliverer) restoreMarks(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	marked, err := d.writer.putMarksBack(ctx, t, live, false)
	if err != nil {
		return outcome{}, err
	}
	err = d.examiner.examine(ctx, t, marked)
	result := drifted(v1alpha1.ReasonFieldsChanged, describeDrift(t.memory.examined.drift))
	// With no field of ours left, the object is not cached, and only a retry sees it change.
	result.retry = !marked.Applied
	return result, err
}

// handleUndeclared reports or removes the undeclared fields of an object that is otherwise as declared.
// If there are none, it returns the result that it is given.
func (d *deliverer) handleUndeclared(
	ctx context.Context, t *task, live *member.Object, result outcome,
) (outcome, error) {
	e := &t.memory.examined
	key := d.managers.undeclaredKey()
	if key == "" {
		e.noteUndeclared("", nil)
		return result, nil
	}
	removes := d.managers.removesUndeclared() && d.Halt == ""
	leftToRemove := removes && e.undeclared != ""
	if e.undeclaredKey != key || leftToRemove {
		extras, content, err := d.managers.findUndeclared(ctx, t, live)
		if err != nil {
			return outcome{}, err
		}
		e.noteUndeclared(key, extras)
		if removes && len(extras) > 0 {
			return d.repair(t, e.undeclared, func() (outcome, error) {
				return d.writer.removeUndeclared(ctx, t, drift.Patch(content, drift.Remove(content, extras)))
			})
		}
	}
	if e.undeclared == "" || result.state == v1alpha1.StateFailed {
		return result, nil
	}
	return drifted(v1alpha1.ReasonFieldsUndeclared, e.undeclared+
		" is not in the Bundle; declare it, remove it in the member, or add it to spec.drift.ignore"), nil
}
