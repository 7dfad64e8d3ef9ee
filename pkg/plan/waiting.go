package plan

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/plan/rollout"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// This file judges a member that waits at its gate by what it runs. A workload whose pods crash is only ever
// Progressing, and its fix may be the very change that waits, so somebody has to be told after a while.

// waitsAndDoesNotRun reports whether a member waits at its gate while what it has is not running.
func waitsAndDoesNotRun(m *memberPlan) bool {
	return m.entry.Gate != nil && m.entry.State == v1alpha1.StateProgressing
}

// isHeldByGate reports whether a reason says that part of a member's revision waits at its gate. That is no fault.
func isHeldByGate(reason string) bool {
	return reason == v1alpha1.ReasonHostValuesHeld || reason == v1alpha1.ReasonGateClosed
}

// timeWaitingMember notes since when a member that waits has not been running.
func (d *decision) timeWaitingMember(m *memberPlan) {
	if !waitsAndDoesNotRun(m) {
		return
	}
	// Other members may share the gate's status.
	gate := *m.entry.Gate
	gate.NotReadySince = new(metav1.NewTime(d.Now).Rfc3339Copy())
	if was := m.was.Gate; was != nil && was.NotReadySince != nil && m.was.Revision == m.entry.Revision {
		gate.NotReadySince = was.NotReadySince
	}
	m.entry.Gate = &gate
	if !d.failsWhileWaiting(m) {
		d.recheck(gate.NotReadySince.Add(rollout.Deadline(d.spec.Rollout)))
	}
}

// failsWhileWaiting reports whether a member that waits has not been running for the whole progress deadline.
func (d *decision) failsWhileWaiting(m *memberPlan) bool {
	if !waitsAndDoesNotRun(m) {
		return false
	}
	return !d.Now.Before(m.entry.Gate.NotReadySince.Add(rollout.Deadline(d.spec.Rollout)))
}

func (d *decision) explainFailureWhileWaiting(m *memberPlan) Problem {
	text := fmt.Sprintf("revision %d has not been Ready for %s in %s",
		m.entry.Revision, rollout.Deadline(d.spec.Rollout), explain(m).Message)
	return Problem{v1alpha1.ReasonProgressDeadlineExceeded, text}
}
