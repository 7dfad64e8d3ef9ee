package cli

import (
	"errors"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
)

func (e *env) rollback() *cobra.Command {
	var revision int64
	cmd := &cobra.Command{
		Use:   "rollback NAME",
		Short: "Return a Bundle to an earlier revision",
		Long: `Write the content of an earlier revision into the Bundle, where it becomes a new
revision and rolls out like any other. By default that is the last revision that
was Ready everywhere, or the one before the latest if the latest is.

If a GitOps tool manages the Bundle, revert in Git: the tool would undo this.`,
		Example: `  flotilla rollback web -n shop --wait
  flotilla rollback web -n shop --to-revision 3`,
		Args: takes(1, 1),
	}
	t := e.targetOf(cmd)
	wait := e.waiterOf(cmd)
	cmd.Flags().Int64Var(&revision, "to-revision", 0, "the revision to return to")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if revision < 0 {
			return errors.New("--to-revision takes a number that history lists")
		}
		b, err := t.find(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		ref := hub.RefTo(b)
		done, err := e.hub.Rollback(cmd.Context(), ref, revision)
		badRevision := apierrors.IsNotFound(err) || apierrors.IsBadRequest(err) ||
			apierrors.IsInvalid(err) || apierrors.IsConflict(err)
		if badRevision {
			return advise(err, "To list the revisions: %s history %s", e.program, ref.Args())
		}
		if err != nil {
			return err
		}
		e.say("%s has the content of revision %d again", ref, done.Revision)
		e.warnIfDelivered(ref.String(), b)
		return wait.await(cmd.Context(), ref)
	}
	return cmd
}
