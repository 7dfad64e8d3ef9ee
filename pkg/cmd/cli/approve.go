package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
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
		Short: "Let a revision into a stage or a member, or release what is held",
		Long: `Let the latest revision enter the stage that waits for approval or, if none does, the
members that wait for their owners'. With --revision and --uid, the approval is refused
if the Bundle has changed since you reviewed it.

Four things have to be spelled out: --stage to go on without members that block
a stage, --withdrawals to take the Bundle out of members, --prunes to delete
what maxPrunes or a restore holds, and --emergency to pass all gates.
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

  # Let it be withdrawn from more members than maxWithdrawals allows
  flotilla approve web -n shop --withdrawals eu-1,eu-2`,
		Args: takes(1, 1),
	}
	t, wait, flags := e.targetOf(cmd), e.waiterOf(cmd), cmd.Flags()
	wait.stopAtGates, wait.timeoutCode = true, exitTimeout
	flags.StringVar(&asked.Stage, "stage", "", "the stage to approve")
	flags.StringSliceVar(&asked.Clusters, "clusters", nil, "the members to approve it for")
	flags.Int64Var(&asked.Revision, "revision", 0, "the revision to approve")
	flags.StringVar((*string)(&asked.UID), "uid", "", "the UID that the Bundle must have, since one that is created again counts its revisions anew")
	flags.StringSliceVar(&asked.Withdrawals, "withdrawals", nil, "all members whose withdrawal is held")
	flags.BoolVar(&asked.Prunes, "prunes", false, "let the objects be deleted that maxPrunes or a restore holds")
	flags.StringVar(&asked.Emergency, "emergency", "", "why the revision must pass all gates; this is recorded and notified")
	completeFlag(cmd, "withdrawals", e.completeMembers)
	completeFlag(cmd, "clusters", e.completeMembers)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		// An empty variable in a script must not turn one kind of approval into another, or drop a check.
		for _, name := range []string{"stage", "clusters", "withdrawals", "emergency", "revision", "uid"} {
			if value := strings.TrimSpace(flags.Lookup(name).Value.String()); flags.Changed(name) && (value == "" || value == "[]" || name == "revision" && value == "0") {
				return fmt.Errorf("--%s is empty; give it a value, or leave it out", name)
			}
		}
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
		case apierrors.IsForbidden(err) && len(approval.Clusters) > 0:
			return advise(err, "That takes the right to approve the Bundle, the verb approve on each member, and somebody who is none of the authors. --clusters chooses the members.")
		case err != nil:
			return err
		}
		e.say("%s", approved(ref, &approval))
		return wait.await(cmd.Context(), ref)
	}
	return cmd
}

func approved(ref hub.Ref, approval *v1alpha1.Approval) string {
	revision := fmt.Sprintf("%s: revision %d", ref, approval.Revision)
	switch {
	case approval.Prunes:
		return revision + " may delete the objects that were held"
	case len(approval.Withdrawals) > 0:
		return fmt.Sprintf("%s may be withdrawn from %s", ref, view.Names(approval.Withdrawals))
	case approval.Emergency != "":
		return revision + " passes all gates, as an emergency"
	case len(approval.Clusters) > 0:
		return revision + " is approved for " + view.Names(approval.Clusters)
	}
	return revision + " is approved for stage " + approval.Stage
}

// completeApproval fills in from status what the flags leave out, where that destroys and skips nothing.
func (e *env) completeApproval(b *v1alpha1.Bundle, approval v1alpha1.Approval) (v1alpha1.Approval, error) {
	ref, rollout, held := hub.RefTo(b), b.Status.Rollout, view.Held(b)
	named := 0
	for _, is := range []bool{approval.Stage != "", approval.Prunes, len(approval.Withdrawals) > 0, len(approval.Clusters) > 0, approval.Emergency != ""} {
		if is {
			named++
		}
	}
	approval.UID = cmp.Or(approval.UID, b.UID)
	switch {
	case named > 1:
		return approval, errors.New("approve only one of --stage, --clusters, --withdrawals, --prunes and --emergency")
	case len(approval.Withdrawals) > 0 && approval.Revision != 0:
		return approval, errors.New("--withdrawals takes no --revision")
	case len(approval.Withdrawals) > 0:
		return approval, nil
	}
	awaited := view.AwaitedApprovals(b)
	if good := b.Status.LastGoodRevision; approval.Revision == 0 && awaited[b.Status.Revision] == nil && awaited[good] != nil &&
		(len(approval.Clusters) > 0 && slices.Contains(awaited[good], approval.Clusters[0]) || named == 0 && !view.StageWaits(b)) {
		// A newcomer waits for the revision that the others ran before this rollout.
		approval.Revision = good
	}
	approval.Revision = cmp.Or(approval.Revision, b.Status.Revision)
	switch {
	case named == 1:
	case view.StageWaits(b):
		approval.Stage = rollout.Stage
	case awaited[approval.Revision] != nil:
		approval.Clusters = awaited[approval.Revision]
	case view.PrunesHeld(b):
		return approval, advise(fmt.Errorf("no stage of %s waits, but its prunes do", ref),
			"That deletes objects, which \"%s diff %s\" lists. If you mean it:\n  %[1]s approve %[2]s --prunes", e.program, ref.Args())
	case len(held) > 0:
		return approval, advise(fmt.Errorf("no stage of %s waits, but its withdrawal from %s does", ref, view.Count(len(held), "member")),
			"That deletes its objects there. If you mean it:\n  %s approve %s --withdrawals %s", e.program, ref.Args(), strings.Join(held, ","))
	default:
		return approval, advise(fmt.Errorf("no stage of %s waits for approval, and no member does for revision %d", ref, approval.Revision),
			"To see where it stands: %s status %s", e.program, ref.Args())
	}
	return approval, nil
}
