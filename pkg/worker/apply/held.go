package apply

import (
	"context"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/member"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const heldForHostValues = "depends on a change in the host that waits at the member's gate"

// isHeld reports whether an object must not be written, because it depends on a host value that waits at the gate.
func (d *deliverer) isHeld(t *task) bool {
	if d.Held.Has(t.want) {
		return true
	}
	// A repair is safe, since it writes what the member has had.
	return d.RestartsForHeld.Has(t.want.ID) && d.waves.isChange(t)
}

// examineHeld returns how such an object is doing. It sends only reads and dry runs.
func (d *deliverer) examineHeld(ctx context.Context, t *task, live *member.Object) (outcome, error) {
	waits := outcome{state: v1alpha1.StatePending, reason: v1alpha1.ReasonHostValuesHeld}
	switch {
	case live == nil && d.ledger.hasRun(t):
		return outcome{}, nil
	case live != nil && t.want.SharedCRD() && live.Hash != t.want.Hash:
		return outcome{}, nil
	case live == nil || live.Owner != d.Owner:
		waits.message = "is not created, as it " + heldForHostValues
		return waits, nil
	case live.Hash == t.want.Hash:
		t.memory.remember(live)
		if err := d.examiner.examine(ctx, t, live); err != nil {
			return outcome{}, err
		}
		if differences := t.memory.examined.drift; len(differences) > 0 {
			return drifted(v1alpha1.ReasonFieldsChanged,
				describeDrift(differences)+"; it is not repaired, as it "+heldForHostValues), nil
		}
		return t.health(), nil
	}
	found, err := d.healthAsItIs(ctx, t, live)
	waits.message = "is not updated, as it " + heldForHostValues
	if found.State != health.Ready && found.ReadyIf == 0 {
		waits.message = found.Message + "; it " + waits.message
	}
	if found.State == health.Failed {
		waits.state = v1alpha1.StateFailed
	}
	return waits, err
}

// healthAsItIs judges an object that has an earlier manifest than the assigned one. Nothing of that is remembered.
func (d *deliverer) healthAsItIs(ctx context.Context, t *task, live *member.Object) (health.Verdict, error) {
	kind := t.ID.GroupKind()
	if d.examiner.checks.Static(kind) {
		return health.Verdict{}, nil
	}
	content, err := d.contentOf(ctx, t, live)
	if err != nil {
		return health.Verdict{}, err
	}
	meter := d.newMeter()
	defer meter.Close()
	return d.examiner.checks.Judge(meter, kind, content), meter.Err()
}

// heldDropped returns a finding for each dropped object that may be missing only because of a held host value.
func (p *pruner) heldDropped(dropped []*task) (findings []finding) {
	for _, t := range dropped {
		if p.Held.MayHaveDropped(t.ID) {
			findings = append(findings, keptForHostValues(t.ID))
		}
	}
	return findings
}

func keptForHostValues(id manifest.ID) finding {
	return finding{id, outcome{
		state: v1alpha1.StateRemoving, reason: v1alpha1.ReasonHostValuesHeld,
		message: "is not deleted, as that " + heldForHostValues,
	}}
}
