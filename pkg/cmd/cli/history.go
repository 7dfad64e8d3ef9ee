package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (e *env) history() *cobra.Command {
	var number int64
	var format string
	cmd := &cobra.Command{
		Use:   "history NAME",
		Short: "List a Bundle's revisions",
		Long: `List the revisions that are kept of a Bundle: who wrote each, the members that run it,
the objects that it added (+), changed (~) or dropped (-), and its cause, which is
the annotation kubernetes.io/change-cause that the Bundle had then. For a source it
shows each new commit, with the subject and the author that the commit itself names.`,
		Example: `  flotilla history web -n shop

  # Print the content of one
  flotilla history web -n shop --revision 3`,
		Args: takes(1, 1),
	}
	t := e.targetOf(cmd)
	cmd.Flags().Int64Var(&number, "revision", 0, "print this revision")
	outputFlag(cmd, &format, "print the revisions")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		b, err := t.find(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		revisions, err := e.hub.Revisions(cmd.Context(), b)
		if err != nil {
			return err
		}
		for _, revision := range revisions {
			revision.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind(hub.RefTo(b).Kind() + "Revision"))
			revision.ManagedFields = nil
		}
		i := slices.IndexFunc(revisions, func(r *v1alpha1.BundleRevision) bool { return r.Revision == number })
		switch {
		case i >= 0:
			return printAs(e.Out, format, revisions[i])
		case cmd.Flags().Changed("revision"):
			return advise(fmt.Errorf("%s has no revision %d", hub.RefTo(b), number),
				"Leave out --revision to list those that are kept.")
		case format != "":
			return printAs(e.Out, format, list(revisions))
		case len(revisions) == 0:
			e.say("%s has no revisions yet.", hub.RefTo(b))
		}
		fmt.Fprint(e.Out, e.style.History(b, revisions, time.Now()))
		return nil
	}
	return cmd
}
