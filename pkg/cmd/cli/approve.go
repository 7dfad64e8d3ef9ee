package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (e *env) approve() *cobra.Command {
	var asked v1alpha1.Approval
	cmd := &cobra.Command{
		Use:   "approve NAME",
		Short: "Let a rollout enter a stage, or release held withdrawals or prunes",
		Long: `Let the latest revision enter the stage that waits for approval. With --revision,
the approval is refused if the Bundle has changed since you reviewed it.

Three things have to be spelled out: --stage to go on without members that block
a stage, --withdrawals to take the Bundle out of members, and --prunes to delete
more objects than maxPrunes allows. "status NAME" prints the whole command.`,
		Example: `  # Approve the stage that waits
  flotilla approve web -n shop

  # Approve exactly what was reviewed
  flotilla approve web -n shop --stage production --revision 7

  # Let it be withdrawn from more members than maxWithdrawals allows
  flotilla approve web -n shop --withdrawals eu-1,eu-2`,
		Args: takes(1, 1),
	}
	t := e.targetOf(cmd)
	cmd.Flags().StringVar(&asked.Stage, "stage", "", "the stage to approve")
	cmd.Flags().Int64Var(&asked.Revision, "revision", 0, "the revision to approve")
	cmd.Flags().StringSliceVar(&asked.Withdrawals, "withdrawals", nil, "all members whose withdrawal is held")
	cmd.Flags().BoolVar(&asked.Prunes, "prunes", false, "let the objects be deleted that maxPrunes holds")
	completeFlag(cmd, "withdrawals", e.completeMembers)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		b, err := t.find(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		ref := hub.RefTo(b)
		approval, err := e.completeApproval(b, asked)
		if err != nil {
			return err
		}
		switch _, err := e.hub.Approve(cmd.Context(), ref, &approval); {
		case apierrors.IsConflict(err):
			return advise(err, "To see what waits now: %s status %s", e.program, ref.Args())
		case err != nil:
			return err
		case approval.Prunes:
			e.say("%s: revision %d may delete the objects that were held", ref, approval.Revision)
		case len(approval.Withdrawals) > 0:
			e.say("%s may be withdrawn from %s", ref, view.Names(approval.Withdrawals))
		default:
			e.say("%s: revision %d is approved for stage %s", ref, approval.Revision, approval.Stage)
		}
		return nil
	}
	return cmd
}

// completeApproval fills in from status what the flags leave out, where that destroys and skips nothing.
func (e *env) completeApproval(b *v1alpha1.Bundle, approval v1alpha1.Approval) (v1alpha1.Approval, error) {
	ref, rollout, held := hub.RefTo(b), b.Status.Rollout, view.Held(b)
	if approval.Prunes && (approval.Stage != "" || len(approval.Withdrawals) > 0) {
		return approval, errors.New("approve --prunes on its own, or with --revision")
	}
	if len(approval.Withdrawals) > 0 {
		if approval.Stage != "" || approval.Revision != 0 {
			return approval, errors.New("approve either --withdrawals, or a --stage and --revision")
		}
		return approval, nil
	}
	if approval.Revision == 0 {
		approval.Revision = b.Status.Revision
	}
	switch {
	case approval.Stage != "" || approval.Prunes:
	case rollout != nil && rollout.Phase == v1alpha1.RolloutAwaitingApproval:
		approval.Stage = rollout.Stage
	case view.PrunesHeld(b):
		return approval, advise(fmt.Errorf("no stage of %s waits, but its prunes do", ref),
			"That deletes objects, which \"%s diff %s\" lists. If you mean it:\n  %[1]s approve %[2]s --prunes", e.program, ref.Args())
	case len(held) > 0:
		return approval, advise(fmt.Errorf("no stage of %s waits, but its withdrawal from %s does", ref, view.Count(len(held), "member")),
			"That deletes its objects there. If you mean it:\n  %s approve %s --withdrawals %s", e.program, ref.Args(), strings.Join(held, ","))
	default:
		return approval, advise(fmt.Errorf("no stage of %s waits for approval", ref), "To see where it stands: %s status %s", e.program, ref.Args())
	}
	return approval, nil
}
