package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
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

// GateText is short enough for a cell, and needs no message, which status leaves out when it has many.
func GateText(g *v1alpha1.GateStatus) string {
	return fmt.Sprintf("%s: revision %d waits, as the member %s", g.Reason, g.Revision, changepolicy.Describe(g, ""))
}

// SoakEnd returns when the soak of the current stage ends, or zero.
func SoakEnd(b *v1alpha1.Bundle) time.Time {
	if r := b.Status.Rollout; r.Phase == v1alpha1.RolloutSoaking && r.SoakStartedAt != nil && b.Spec.Rollout != nil {
		for _, stage := range b.Spec.Rollout.Stages {
			if stage.Name == r.Stage && stage.Soak != nil {
				return r.SoakStartedAt.Add(stage.Soak.Duration)
			}
		}
	}
	return time.Time{}
}

func (s Style) checks(b *v1alpha1.Bundle) string {
	if b.Status.Rollout == nil {
		return ""
	}
	tones := map[v1alpha1.CheckVerdict]Tone{v1alpha1.CheckPassed: Good, v1alpha1.CheckFailed: Bad, v1alpha1.CheckUnknown: Busy}
	var rows [][]cell
	for _, c := range b.Status.Rollout.Checks {
		rows = append(rows, []cell{plain(c.Name), plain(c.Cluster), {string(c.Verdict), tones[c.Verdict]}, plain(c.Value), unlessZero(int64(c.Failures)), plain(c.Message)})
	}
	return s.table([]string{"CHECK", "MEMBER", "VERDICT", "VALUE", "FAILURES", "REASON"}, rows)
}

// EmergencyLine says who declared an emergency for the latest revision, if anybody did.
func EmergencyLine(b *v1alpha1.Bundle) string {
	if !plan.InEmergency(&b.Status, b.Status.Revision) {
		return ""
	}
	e := b.Status.Emergency
	return oneLine(fmt.Sprintf("Emergency: %s let revision %d pass all gates at %s: %s", e.User, e.Revision, e.Time.UTC().Format(time.RFC3339), e.Reason)) + "\n"
}

// gateSteps says what ends each wait at a member's gate.
func (s Style) gateSteps(b *v1alpha1.Bundle) (text string) {
	args, awaited := hub.RefTo(b).Args(), AwaitedApprovals(b)
	for _, revision := range slices.Sorted(maps.Keys(awaited)) {
		text += fmt.Sprintf("To let revision %d in, an owner of the members who is none of its authors runs:\n  %s approve %s --clusters %s --revision %[1]d --uid %[5]s\n",
			revision, s.Program, args, strings.Join(awaited[revision], ","), b.UID)
	}
	var drained, timed []string
	for _, c := range b.Status.Clusters {
		switch {
		case c.Gate == nil:
		case c.Gate.Reason == v1alpha1.ReasonMaintenance:
			drained = append(drained, c.Name)
		case c.Gate.Reason != v1alpha1.ReasonAwaitingMemberApproval && c.Gate.Revision == b.Status.Revision:
			timed = append(timed, c.Name)
		}
	}
	if len(drained) > 0 {
		text += fmt.Sprintf("To end the maintenance of %s, the fleet's administrator runs:\n  %s undrain %s\n", Names(drained), s.Program, drained[0])
	}
	if len(timed) > 0 {
		text += fmt.Sprintf("It enters %s by itself when the time comes. If it cannot wait, somebody who may declare an emergency runs:\n  %s approve %s --revision %d --emergency REASON\n",
			Names(timed), s.Program, args, b.Status.Revision)
	}
	return text
}

// Changes sums up what a member's owner asks of a change.
func Changes(policy *v1alpha1.ChangePolicy) string {
	var asked []string
	if policy == nil {
		return ""
	}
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
