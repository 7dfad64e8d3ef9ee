package hub

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/template"
)

// maxDecisionWork bounds the estimated work of one decision, because that cannot be stopped once it has begun.
const maxDecisionWork = 2 << 30

var errTooMuchWork = budget.Exceeded("deciding on the Bundle takes too much work; " +
	"use smaller selectors, fewer weights or fewer dependencies, or split it")

// Decide is plan.Decide within a namespace's share. It charges the meter for the whole decision first, which may
// wait for a turn, and makes the renders that the decision needs.
func Decide(meter *budget.Meter, in plan.Input) (*plan.Plan, error) {
	var total int64
	for work := range plan.Work(&in) {
		total += int64(work)
		if total > maxDecisionWork {
			return nil, errTooMuchWork
		}
		if err := meter.Charge(work); err != nil {
			return nil, err
		}
	}
	in.Changed = changedObjects(meter, &in)
	// A render that the meter has ended tells nothing of what has changed.
	if err := meter.Err(); err != nil {
		return nil, err
	}
	in.PodsOf = func(t *template.Template, id manifest.ID) template.PodsIn { return t.PodsOf(meter, id) }
	decided, err := plan.Decide(in)
	if meter.Err() != nil {
		return nil, meter.Err()
	}
	return decided, err
}

// changedObjects returns the value for plan.Input.Changed.
func changedObjects(meter *budget.Meter, in *plan.Input) map[string]sets.Set[manifest.ID] {
	assignments := plan.ToCompare(in)
	if len(assignments) == 0 {
		return nil
	}
	status := &in.Bundle.Status
	lastGood, latest := in.Revisions[status.LastGoodRevision].Template, in.Revisions[status.Revision].Template
	changed := map[string]sets.Set[manifest.ID]{}
	for _, a := range assignments {
		division := a.Divided()
		changed[a.Member.Name] = latest.ChangedSince(lastGood, meter, a.Variables(), division.Shares, division.Scale)
	}
	return changed
}
