package ui

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// approval is one that a Bundle waits for: of a stage, at the gates of some members, or of a promotion.
type approval struct {
	// revision is the one whose preview shows what the members would get.
	revision int64
	members  []string
	// stages are the one to approve, and those that the revision then enters with no other approval.
	stages []string
	// gate is set for an approval at gates, and offer for a promotion.
	gate  *v1alpha1.GateStatus
	offer *v1alpha1.Offer
	// allowed is true if the user may give it. If only having written the change prevents that, refusal says so.
	allowed bool
	refusal string
}

// stageApprovals returns the approval that a Bundle's rollout waits for, if it waits for one.
func stageApprovals(b *v1alpha1.Bundle) []approval {
	rollout := view.LatestRollout(b)
	if rollout == nil || !view.StageWaits(b) || b.DeletionTimestamp != nil {
		return nil
	}
	stages := stageSpecs(b)
	first := slices.IndexFunc(stages, func(spec v1alpha1.Stage) bool { return spec.Name == rollout.Stage })
	if first < 0 {
		return nil
	}
	a := approval{revision: rollout.Revision}
	for i, spec := range stages[first:] {
		if i > 0 && spec.Approval && approverOf(rollout, spec.Name) == "" {
			break
		}
		before := len(a.members)
		for _, entry := range b.Status.Clusters {
			if entry.Stage == spec.Name && entry.Placement == v1alpha1.PlacementPlaced {
				a.members = append(a.members, entry.Name)
			}
		}
		if i == 0 || len(a.members) > before {
			a.stages = append(a.stages, spec.Name)
		}
	}
	return []approval{a}
}

// gateApprovals returns the approvals that a Bundle's members wait for.
func gateApprovals(b *v1alpha1.Bundle) (approvals []approval) {
	for _, awaited := range view.AwaitedApprovals(b) {
		approvals = append(approvals, approval{
			revision: awaited.RevisionToPreview(b),
			members:  awaited.Members,
			gate:     &awaited.Gate,
		})
	}
	return approvals
}

// approvalsAt returns the approval that one member waits for at its gate, if it waits for one.
func approvalsAt(b *v1alpha1.Bundle, member string) []approval {
	for _, a := range gateApprovals(b) {
		if slices.Contains(a.members, member) {
			a.members = []string{member}
			return []approval{a}
		}
	}
	return nil
}

// forUser says of each approval whether the user may give it, and puts those first that the user may.
// An approval at gates is split if the user owns only some of its members.
func (s *Server) forUser(ctx context.Context, b *v1alpha1.Bundle, approvals []approval) []approval {
	if len(approvals) == 0 || !s.may(ctx, hub.RefTo(b).Right("create", "approve")) {
		return approvals
	}
	var atGates []string
	for _, a := range approvals {
		if a.gate != nil {
			atGates = append(atGates, a.members...)
		}
	}
	isOwned := map[string]bool{}
	for _, member := range s.owned(ctx, atGates) {
		isOwned[member] = true
	}
	var mine, others []approval
	for _, a := range approvals {
		if a.gate == nil {
			a.allowed = true
			mine = append(mine, a)
			continue
		}
		own, rest := a.split(isOwned)
		if len(own.members) > 0 {
			own.refusal = refusalOfAuthor(b, own, s.user(ctx))
			own.allowed = own.refusal == ""
			mine = append(mine, own)
		}
		if len(rest.members) > 0 {
			others = append(others, rest)
		}
	}
	return append(mine, others...)
}

// split returns the approval for the members that are chosen, and that for the others.
func (a approval) split(isChosen map[string]bool) (chosen, rest approval) {
	chosen = approval{revision: a.revision, gate: a.gate}
	rest = chosen
	for _, member := range a.members {
		if isChosen[member] {
			chosen.members = append(chosen.members, member)
		} else {
			rest.members = append(rest.members, member)
		}
	}
	return chosen, rest
}

// refusalOfAuthor returns what the hub would answer if an author of the change approved it, or "" for another user.
func refusalOfAuthor(b *v1alpha1.Bundle, a approval, user string) string {
	for _, member := range a.members {
		err := plan.CheckNotAuthor(&b.Status, plan.Entry(&b.Status, member), user, a.gate.Revision)
		if err != nil {
			return "You may not approve this, as " + err.Error() + "."
		}
	}
	return ""
}

// title says what waits, and where.
func (a approval) title() string {
	if a.offer != nil {
		return fmt.Sprintf("Revision %d of %s waits to be promoted", a.offer.Revision, a.offer.From)
	}
	if a.gate != nil {
		return fmt.Sprintf("At the gate of %s, %s for approval", view.Names(a.members), changepolicy.Waiting(a.gate))
	}
	return fmt.Sprintf("Revision %d waits for approval of the stage %s", a.revision, a.stages[0])
}

// actionOf returns the button that gives an approval.
func (s *Server) actionOf(b *v1alpha1.Bundle, a approval) action {
	if a.offer != nil {
		return s.promoteAction(b, a.offer)
	}
	if a.gate != nil {
		label := "Approve for " + view.Count(len(a.members), "member")
		if len(a.members) == 1 {
			label = "Approve for " + a.members[0]
		}
		return action{
			Label:    label,
			Question: fmt.Sprintf("Let %s of %s into %s?", changepolicy.Changes(a.gate), b.Name, view.Names(a.members)),
			Detail:   "You approve as the owner. The approval is recorded under your name, and covers no later change.",
			Link:     s.actionLink(b, "approve", a.gate.Revision, url.Values{"member": a.members, "id": {a.gate.ID}}),
			Primary:  true,
		}
	}
	stage := a.stages[0]
	// An edit of the placement or the stages changes who gets the revision, and makes no new one.
	parameters := asShown(b)
	parameters.Set("stage", stage)
	detail := "The approval is recorded under your name."
	if len(a.stages) > 1 {
		detail += " The revision then goes on into " + view.Names(a.stages[1:]) + " with no other approval of a stage."
	}
	return action{
		Label:    "Approve stage " + stage,
		Question: fmt.Sprintf("Let revision %d of %s into the stage %s?", a.revision, b.Name, stage),
		Detail:   detail,
		Link:     s.actionLink(b, "approve", a.revision, parameters),
		Primary:  true,
	}
}
