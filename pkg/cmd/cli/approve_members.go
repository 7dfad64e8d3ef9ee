package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/plan/changepolicy"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// approveForMembers shows what some members would get, and approves exactly that. The IDs are read before the
// previews are made, so the server refuses them if anything has changed meanwhile.
func (a *approveVerb) approveForMembers(ctx context.Context, b *v1alpha1.Bundle, asked v1alpha1.Approval) error {
	groups := view.ApprovalsFor(b, asked.Clusters)
	for i := range groups {
		gate := &groups[i].Gate
		if !fits(gate, &asked) {
			// The caller has reviewed something else than what waits. The server says whether that can be approved.
			revision := cmp.Or(asked.Revision, gate.Revision)
			*gate = v1alpha1.GateStatus{Revision: revision, ID: asked.ID}
			continue
		}
		if asked.UID != b.UID {
			continue
		}
		if err := a.showWaiting(ctx, b, groups[i]); err != nil {
			return err
		}
	}
	if err := a.confirmIfAttended(a.yes, "Approve this?"); err != nil {
		return err
	}
	ref := hub.RefTo(b)
	for _, group := range groups {
		approval := asked
		approval.Clusters = group.Members
		approval.Revision = group.Gate.Revision
		approval.ID = group.Gate.ID
		changes := changepolicy.Changes(&group.Gate)
		given := fmt.Sprintf("%s: approved %s for %s", ref, changes, view.Names(group.Members))
		if err := a.send(ctx, ref, &approval, given); err != nil {
			return err
		}
	}
	return nil
}

// showWaiting prints what an approval would let into some members.
func (a *approveVerb) showWaiting(ctx context.Context, b *v1alpha1.Bundle, group view.Awaited) error {
	a.say("%s at the gate of %s.\n", changepolicy.Waiting(&group.Gate), view.Names(group.Members))
	fmt.Fprint(a.Out, a.style.SettingsDiff(b, group.Members))
	only := ""
	if len(group.Members) == 1 {
		only = group.Members[0]
	}
	preview, err := wholePreview(ctx, only, a.reviewOf(b, group.RevisionToPreview(b)))
	if apierrors.IsForbidden(err) {
		a.warn("what that changes is not shown, as you may not preview the Bundle")
		return nil
	}
	if err == nil {
		preview.Clusters = slices.DeleteFunc(preview.Clusters, func(c v1alpha1.ClusterPreview) bool {
			return !slices.Contains(group.Members, c.Name)
		})
		a.say("%s", cmp.Or(a.style.Diff(preview), "No object changes now.\n"))
		err = failureOf(preview)
	}
	if err == nil && preview.Truncated {
		err = errors.New(tooLarge + "; --clusters with one member shows more")
	}
	if err != nil {
		// It is for the approver to judge, and a script has been told what to approve.
		a.warn("%v", err)
	}
	return ctx.Err()
}
