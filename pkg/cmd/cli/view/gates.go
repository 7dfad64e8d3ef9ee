package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Waits reports whether all that a Bundle has left to do waits for a person or for its time.
func Waits(b *v1alpha1.Bundle) bool {
	return b.Status.ObservedGeneration >= b.Generation && plan.WaitsAtGate(&b.Status)
}

// StageWaits reports whether a stage waits for approval.
func StageWaits(b *v1alpha1.Bundle) bool {
	return b.Status.Rollout != nil && b.Status.Rollout.Phase == v1alpha1.RolloutAwaitingApproval
}

// AwaitedApprovals returns, by revision, the members that wait for their owners' approval.
func AwaitedApprovals(b *v1alpha1.Bundle) map[int64][]string {
	members := map[int64][]string{}
	for _, c := range b.Status.Clusters {
		if c.Gate != nil && c.Gate.Reason == v1alpha1.ReasonAwaitingMemberApproval {
			members[c.Gate.Revision] = append(members[c.Gate.Revision], c.Name)
		}
	}
	return members
}

// GateText says why a revision waits at a member's gate, briefly enough for a cell.
// It does not use the member's message, because a status that has many messages leaves them out.
func GateText(g *v1alpha1.GateStatus) string {
	return fmt.Sprintf("%s: revision %d waits, as the member %s", g.Reason, g.Revision, changepolicy.Describe(g, ""))
}

// SoakEnd returns when the soak of the current stage ends, or zero.
func SoakEnd(b *v1alpha1.Bundle) time.Time {
	rollout := b.Status.Rollout
	isSoaking := rollout.Phase == v1alpha1.RolloutSoaking && rollout.SoakStartedAt != nil
	if !isSoaking || b.Spec.Rollout == nil {
		return time.Time{}
	}
	for _, stage := range b.Spec.Rollout.Stages {
		if stage.Name == rollout.Stage && stage.Soak != nil {
			return rollout.SoakStartedAt.Add(stage.Soak.Duration)
		}
	}
	return time.Time{}
}

func (s Style) checks(b *v1alpha1.Bundle) string {
	if b.Status.Rollout == nil {
		return ""
	}
	tones := map[v1alpha1.CheckVerdict]Tone{
		v1alpha1.CheckPassed:  Good,
		v1alpha1.CheckFailed:  Bad,
		v1alpha1.CheckUnknown: Busy,
	}
	var rows [][]cell
	for _, c := range b.Status.Rollout.Checks {
		rows = append(rows, []cell{
			plain(c.Name),
			plain(c.Cluster),
			{string(c.Verdict), tones[c.Verdict]},
			plain(c.Value),
			unlessZero(int64(c.Failures)),
			plain(c.Message),
		})
	}
	return s.table([]string{"CHECK", "MEMBER", "VERDICT", "VALUE", "FAILURES", "REASON"}, rows)
}

// EmergencyLine says who declared an emergency for the latest revision, if anybody did.
func EmergencyLine(b *v1alpha1.Bundle) string {
	if !plan.InEmergency(&b.Status, b.Status.Revision) {
		return ""
	}
	e := b.Status.Emergency
	at := e.Time.UTC().Format(time.RFC3339)
	line := fmt.Sprintf("Emergency: %s let revision %d pass all gates at %s: %s", e.User, e.Revision, at, e.Reason)
	return oneLine(line) + "\n"
}

// Changes sums up what a member's owner asks of a change.
func Changes(policy *v1alpha1.ChangePolicy) string {
	if policy == nil {
		return ""
	}
	var asked []string
	if policy.Approval {
		asked = append(asked, "approval")
	}
	if n := len(policy.Windows); n > 0 {
		asked = append(asked, Count(n, "window"))
	}
	if n := len(policy.Freezes); n > 0 {
		asked = append(asked, Count(n, "freeze"))
	}
	return strings.Join(asked, ", ")
}
