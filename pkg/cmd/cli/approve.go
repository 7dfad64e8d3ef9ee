package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

type approveVerb struct {
	*target
	wait *waiter
	// asked is as much of the approval as the flags spell out.
	asked v1alpha1.Approval
	draws string
	yes   bool
}

var drawsChoices = map[string]v1alpha1.DrawsChoice{"": "", "keep": v1alpha1.DrawsKeep, "new": v1alpha1.DrawsNew}

func (e *env) approve() *cobra.Command {
	a := &approveVerb{}
	cmd := &cobra.Command{
		Use:   "approve NAME",
		Short: "Let a change into a stage or a member, or release what is held",
		Long: `Let the latest revision enter the stage that waits for approval or, if none does, let all
that waits at the gates of members into those. For members, it first shows what each
would get, and asks if there is a terminal. That approval covers no later change.
With --revision, --uid and --id, an approval is refused if the Bundle has changed since
you reviewed it.

These have to be spelled out: --stage to go on without members that block a stage,
--withdrawals to take the Bundle out of members, --prunes to delete the objects that
are held, --draws and --lost-record to answer a member that will not guess, and
--emergency to pass all gates.
"status NAME" prints the whole command.

With --wait, the exit code is 3 at the next gate, 4 if the time is up, and 1 for any other failure.`,
		Example: `  # Approve what waits, and see it through
  flotilla approve web -n shop --wait

  # Approve exactly what was reviewed
  flotilla approve web -n shop --stage production --revision 7

  # As the owner of one member
  flotilla approve web -n shop --clusters eu-1

  # Get a fix past soaks, checks, approvals, windows and freezes
  flotilla approve web -n shop --emergency "checkout is down"

  # A Secret of a chart has been renamed, and is to keep its password
  flotilla approve web -n shop --draws keep

  # Let it be withdrawn from more members than maxWithdrawals allows
  flotilla approve web -n shop --withdrawals eu-1,eu-2`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkApprovalFlags(cmd.Flags()); err != nil {
				return err
			}
			var known bool
			a.asked.Draws, known = drawsChoices[strings.ToLower(a.draws)]
			if !known {
				return fmt.Errorf("--draws is %q; it must be keep or new", a.draws)
			}
			return a.run(cmd.Context(), args[0])
		},
	}
	a.target = e.targetOf(cmd)
	a.wait = e.waiterOf(cmd)
	a.wait.stopAtGates = true
	a.wait.timeoutCode = exitTimeout
	flags := cmd.Flags()
	flags.StringVar(&a.asked.Stage, "stage", "", "the stage to approve")
	flags.StringSliceVar(&a.asked.Clusters, "clusters", nil, "the members to approve it for")
	flags.Int64Var(&a.asked.Revision, "revision", 0, "the revision to approve")
	flags.StringVar((*string)(&a.asked.UID), "uid", "",
		"the UID that the Bundle must have, since one that is created again counts its revisions anew")
	flags.StringVar(&a.asked.ID, "id", "", "the id that the members' gate must have in status")
	flags.BoolVarP(&a.yes, "yes", "y", false, "do not ask")
	flags.StringSliceVar(&a.asked.Withdrawals, "withdrawals", nil, "all members whose withdrawal is held")
	flags.BoolVar(&a.asked.Prunes, "prunes", false, "let the objects be deleted whose pruning is held")
	flags.StringVar(&a.draws, "draws", "",
		"keep if a chart's Secret or key has been renamed, and new if it is another that gets a new random value")
	flags.BoolVar(&a.asked.LostRecord, "lost-record", false,
		"let members whose record is lost go on, as after an adoption")
	flags.StringVar(&a.asked.Emergency, "emergency", "",
		"why the revision must pass all gates; this is recorded and notified")
	completeFlag(cmd, "withdrawals", e.completeMembers)
	completeFlag(cmd, "clusters", e.completeMembers)
	return cmd
}

// checkApprovalFlags keeps an empty variable in a script from turning one kind of approval into another,
// or from dropping a check.
func checkApprovalFlags(flags *pflag.FlagSet) error {
	if err := refuseEmpty(flags, "stage", "clusters", "withdrawals", "emergency", "draws", "uid", "id"); err != nil {
		return err
	}
	return checkRevisions(flags, "revision")
}

func (a *approveVerb) run(ctx context.Context, name string) error {
	b, err := a.find(ctx, name)
	if err != nil {
		return err
	}
	approval, err := a.completeApproval(b, a.asked)
	if err != nil {
		return err
	}
	if len(approval.Clusters) > 0 {
		err = a.approveForMembers(ctx, b, approval)
	} else {
		err = a.send(ctx, hub.RefTo(b), &approval, approved(hub.RefTo(b), &approval))
	}
	if err != nil {
		return err
	}
	if b.DeletionTimestamp != nil {
		// It will never be Ready.
		return nil
	}
	return a.wait.await(ctx, hub.RefTo(b))
}

// send posts an approval, and says in some words that it has been given.
func (a *approveVerb) send(ctx context.Context, ref hub.Ref, approval *v1alpha1.Approval, given string) error {
	_, err := a.hub.Approve(ctx, ref, approval)
	switch {
	case apierrors.IsConflict(err):
		return advise(err, "To see what waits now: %s status %s", a.program, ref.Args())
	case apierrors.IsForbidden(err) && len(approval.Clusters) > 0:
		return advise(err, "That takes the right to approve the Bundle, the verb approve on each member, "+
			"and somebody who is none of the authors. --clusters chooses the members.")
	case err != nil:
		return err
	}
	a.say("%s", given)
	return nil
}

// approved says in words what an approval has allowed.
func approved(ref hub.Ref, approval *v1alpha1.Approval) string {
	revision := fmt.Sprintf("%s: revision %d", ref, approval.Revision)
	switch {
	case approval.Prunes:
		return revision + " may delete the objects that were held"
	case approval.Draws == v1alpha1.DrawsKeep:
		return fmt.Sprintf("%s keeps its random values under their new names", ref)
	case approval.Draws == v1alpha1.DrawsNew:
		return fmt.Sprintf("%s may draw new random values", ref)
	case approval.LostRecord:
		return fmt.Sprintf("%s may go on without the records that were lost", ref)
	case len(approval.Withdrawals) > 0:
		return fmt.Sprintf("%s may be withdrawn from %s", ref, view.Names(approval.Withdrawals))
	case approval.Emergency != "":
		return revision + " passes all gates, as an emergency"
	}
	return revision + " is approved for stage " + approval.Stage
}

// completeApproval fills in from the Bundle's status what the flags leave out.
// It never fills in an approval that deletes objects or skips a gate.
func (e *env) completeApproval(b *v1alpha1.Bundle, approval v1alpha1.Approval) (v1alpha1.Approval, error) {
	kinds := countKinds(&approval)
	approval.UID = cmp.Or(approval.UID, b.UID)
	switch {
	case kinds > 1:
		return approval, errors.New(
			"approve only one of --stage, --clusters, --withdrawals, --prunes, --draws, --lost-record and --emergency")
	case len(approval.Withdrawals) > 0 && approval.Revision != 0:
		return approval, errors.New("--withdrawals takes no --revision")
	case len(approval.Withdrawals) > 0:
		return approval, nil
	}

	if kinds == 0 && (!view.StageWaits(b) || approval.ID != "") {
		for _, awaited := range view.AwaitedApprovals(b) {
			if fits(&awaited.Gate, &approval) {
				approval.Clusters = append(approval.Clusters, awaited.Members...)
			}
		}
	}
	if len(approval.Clusters) > 0 {
		// Each member's gate says which revision it waits for.
		return approval, nil
	}
	approval.Revision = cmp.Or(approval.Revision, b.Status.Revision)
	switch {
	case kinds == 1:
	case approval.ID != "":
		return approval, advise(fmt.Errorf("nothing with the id %s waits for approval", approval.ID),
			"To see what waits now: %s status %s", e.program, hub.RefTo(b).Args())
	case view.StageWaits(b):
		approval.Stage = b.Status.Rollout.Stage
	default:
		return approval, e.nothingToApprove(b, approval.Revision)
	}
	return approval, nil
}

// fits reports whether a gate has the revision and the ID that an approval names, if it names any.
func fits(gate *v1alpha1.GateStatus, approval *v1alpha1.Approval) bool {
	return cmp.Or(approval.Revision, gate.Revision) == gate.Revision && cmp.Or(approval.ID, gate.ID) == gate.ID
}

// countKinds returns how many kinds of approval are asked for at once.
func countKinds(approval *v1alpha1.Approval) int {
	count := 0
	for _, asked := range []bool{
		approval.Stage != "",
		approval.Prunes,
		approval.Draws != "",
		approval.LostRecord,
		len(approval.Withdrawals) > 0,
		len(approval.Clusters) > 0,
		approval.Emergency != "",
	} {
		if asked {
			count++
		}
	}
	return count
}

// nothingToApprove returns the error for a Bundle of which no stage and no member waits.
// If deletions are held, it gives the command that releases them.
func (e *env) nothingToApprove(b *v1alpha1.Bundle, revision int64) error {
	ref := hub.RefTo(b)
	if view.PrunesHeld(b) {
		return advise(fmt.Errorf("no stage of %s waits, but its prunes do", ref),
			"That deletes objects, which \"%s diff %s\" lists. If you mean it:\n  %[1]s approve %[2]s --prunes",
			e.program, ref.Args())
	}
	if held := view.Held(b); len(held) > 0 {
		members := view.Count(len(held), "member")
		return advise(fmt.Errorf("no stage of %s waits, but its withdrawal from %s does", ref, members),
			"That deletes its objects there. If you mean it:\n  %s approve %s --withdrawals %s",
			e.program, ref.Args(), strings.Join(held, ","))
	}
	return advise(fmt.Errorf("no stage of %s waits for approval, and no member does for revision %d", ref, revision),
		"To see where it stands: %s status %s", e.program, ref.Args())
}
