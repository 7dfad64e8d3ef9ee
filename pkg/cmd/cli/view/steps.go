package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// NextSteps says what the user can do about a Bundle, with the commands.
func (s Style) NextSteps(b *v1alpha1.Bundle) string {
	return s.resumeSteps(b) + s.removalSteps(b) + s.rolloutStep(b) + s.gateSteps(b) +
		s.faultSteps(b) + s.refusalSteps(b) + s.chartSteps(b) + s.sourceSteps(b) + s.promotionSteps(b) +
		s.tenantSteps(b)
}

// suggest returns a purpose, and below it the command that achieves it. flags is empty or begins with a space.
func (s Style) suggest(b *v1alpha1.Bundle, purpose, verb, flags string) string {
	if slices.Contains(s.Denied, verb) {
		purpose += ", ask somebody who may " + verb + " to run"
	}
	return fmt.Sprintf("To %s:\n  %s %s %s%s\n", purpose, s.Program, verb, hub.RefTo(b).Args(), flags)
}

// resumeSteps says how to resume a Bundle that is suspended.
func (s Style) resumeSteps(b *v1alpha1.Bundle) (text string) {
	if !b.Spec.Suspend {
		return ""
	}
	if b.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreAwaitingResume {
		text += "It is back from a backup or an older copy of the hub's data, and the members may have moved on.\n"
	}
	text += s.suggest(b, "see what resuming would change", "diff", "")
	text += s.suggest(b, "resume", "resume", "")
	return text
}

// removalSteps says how to approve the withdrawals and the prunes that are held.
func (s Style) removalSteps(b *v1alpha1.Bundle) (text string) {
	if held := Held(b); len(held) > 0 {
		flags := " --withdrawals " + strings.Join(held, ",")
		text += s.suggest(b, "withdraw it from "+Count(len(held), "member"), "approve", flags)
	}
	if PrunesHeld(b) {
		text += s.suggest(b, "see all that would be deleted", "diff", "")
		text += s.suggest(b, "let it be deleted", "approve", fmt.Sprintf(" --prunes --revision %d", b.Status.Revision))
	}
	return text
}

// rolloutStep says what gets a rollout that has stopped going again.
func (s Style) rolloutStep(b *v1alpha1.Bundle) string {
	rollout := LatestRollout(b)
	if rollout == nil {
		return ""
	}
	stage := fmt.Sprintf(" --stage %s --revision %d", rollout.Stage, rollout.Revision)
	switch {
	case rollout.Phase == v1alpha1.RolloutAwaitingApproval:
		return s.suggest(b, "let the stage begin", "approve", stage)
	case isHeldUpByMembers(rollout):
		return s.suggest(b, "go on without the members that block the stage", "approve", stage)
	case rollout.Phase == v1alpha1.RolloutPaused && b.Status.LastGoodRevision > 0:
		return s.suggest(b, fmt.Sprintf("return to revision %d", b.Status.LastGoodRevision), "rollback", "")
	}
	return ""
}

// isHeldUpByMembers reports whether a rollout could go on without some members of its stage.
func isHeldUpByMembers(rollout *v1alpha1.RolloutStatus) bool {
	switch rollout.Phase {
	case v1alpha1.RolloutBlocked:
		otherCauses := []string{v1alpha1.ReasonEmptyStage, v1alpha1.ReasonPrunesHeld, v1alpha1.ReasonStatusTooLarge}
		return !slices.Contains(otherCauses, rollout.Reason)
	case v1alpha1.RolloutWaiting:
		return rollout.Reason == v1alpha1.ReasonMaintenance
	}
	return false
}

// faultSteps says what to do about objects that are not healthy, or that exist already.
func (s Style) faultSteps(b *v1alpha1.Bundle) (text string) {
	unwell := firstWithReason(b, v1alpha1.ReasonNotReady, v1alpha1.ReasonUnhealthy, v1alpha1.ReasonHookFailed)
	if unwell != nil {
		text += s.suggest(b, "see its pods and their Events", "tree", " --member "+unwell.Name)
	}
	if firstWithReason(b, v1alpha1.ReasonAlreadyExists) != nil {
		text += "To take over objects that already exist, apply again with --adopt.\n"
	}
	return text
}

// refusalSteps says how to answer the members that will not guess.
func (s Style) refusalSteps(b *v1alpha1.Bundle) (text string) {
	if c := firstWithReason(b, v1alpha1.ReasonWouldReplaceSecret); c != nil {
		revision := fmt.Sprintf(" --revision %d", c.Revision)
		const keep = "keep the value, if its Secret or key was only renamed"
		text += s.suggest(b, keep, "approve", " --draws keep"+revision)
		text += s.suggest(b, "draw a new value, if it is for another account", "approve", " --draws new"+revision)
	}
	if firstWithReason(b, v1alpha1.ReasonRecordLost) != nil {
		flags := fmt.Sprintf(" --lost-record --revision %d", b.Status.Revision)
		text += s.suggest(b, "go on without the record, if it cannot be put back", "approve", flags)
	}
	return text
}

// chartSteps says what to do about the members that are Ready, but whose charts are due to be rendered again.
func (s Style) chartSteps(b *v1alpha1.Bundle) (text string) {
	for _, remark := range []struct{ reason, purpose string }{
		{v1alpha1.ReasonCapabilitiesChanged, "upgrade the chart for the present version and APIs of "},
		{v1alpha1.ReasonCertificateDue, "upgrade the chart, which renews its certificates in "},
	} {
		var members []string
		for _, c := range b.Status.Clusters {
			if c.Reason == remark.reason {
				members = append(members, c.Name)
			}
		}
		if len(members) > 0 {
			text += s.suggest(b, remark.purpose+Names(members), "apply", " --rerender")
		}
	}
	return text
}

// tenantSteps says how a member that does not admit the Bundle's namespace can be made to.
func (s Style) tenantSteps(b *v1alpha1.Bundle) (text string) {
	who := ""
	if slices.Contains(s.Denied, "join") {
		who = ", ask the fleet's administrator to run"
	}
	for _, exclusion := range b.Status.Excluded {
		if exclusion.Reason == v1alpha1.ReasonTenantNotAdmitted && len(exclusion.Clusters) > 0 {
			text += fmt.Sprintf("To admit the namespace to a member%s:\n"+
				"  %s join %s --member-context CONTEXT --tenant %s\n",
				who, s.Program, exclusion.Clusters[0], b.Namespace)
		}
	}
	return text
}

// gateSteps says what ends each wait at a member's gate.
func (s Style) gateSteps(b *v1alpha1.Bundle) (text string) {
	args := hub.RefTo(b).Args()
	// Members with Secrets of their own each wait for something else, and there may be thousands of them.
	const spelledOut = 5
	groups := AwaitedApprovals(b)
	for _, awaited := range groups[:min(len(groups), spelledOut)] {
		gate := &awaited.Gate
		text += fmt.Sprintf("To see %s and let that in, an owner of the members who is none of the authors runs:\n"+
			"  %s approve %s --clusters %s --revision %d --uid %s --id %s\n", changepolicy.Changes(gate),
			s.Program, args, strings.Join(awaited.Members, ","), gate.Revision, b.UID, gate.ID)
	}
	if len(groups) > spelledOut {
		var others []string
		for _, awaited := range groups[spelledOut:] {
			others = append(others, awaited.Members...)
		}
		text += fmt.Sprintf("To see what waits for %s and let that in:\n  %s approve %s --clusters MEMBERS\n",
			Names(others), s.Program, args)
	}
	var drained, timed []string
	for _, c := range b.Status.Clusters {
		switch {
		case c.Gate == nil:
		case c.Gate.Reason == v1alpha1.ReasonMaintenance:
			drained = append(drained, c.Name)
		case c.Gate.Reason == v1alpha1.ReasonAwaitingMemberApproval:
		case c.Gate.Revision == b.Status.Revision || !c.Gate.Changes.Revision:
			timed = append(timed, c.Name)
		}
	}
	if len(drained) > 0 {
		text += fmt.Sprintf("To end the maintenance of %s, the fleet's administrator runs:\n  %s undrain %s\n",
			Names(drained), s.Program, drained[0])
	}
	if len(timed) > 0 {
		text += fmt.Sprintf("The change enters %s by itself when the time comes. "+
			"If it cannot wait, somebody who may declare an emergency runs:\n"+
			"  %s approve %s --revision %d --emergency REASON\n",
			Names(timed), s.Program, args, b.Status.Revision)
	}
	return text
}
