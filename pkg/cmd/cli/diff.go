package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (e *env) diff() *cobra.Command {
	var member, format string
	var revision, from int64
	cmd := &cobra.Command{
		Use:   "diff NAME [-f FILE|DIR|- | -k DIR | --chart REF]",
		Short: "Show what an apply would change in the members",
		Long: `Show what apply, given the same arguments, would create, change and prune in each
member once it had rolled out. It writes nothing and shows no value of a Secret.

The input may also be the whole Bundle, as Git holds it, which needs no NAME. With no
input, the stored Bundle is compared with the members, which shows what resuming it
would do, and what waits at gates.

--revision takes the content of an earlier revision instead, and --from compares with what
another revision renders to, not with what the members have. Those two, and no input, need
no right to write the Bundle.

The exit code is 0 for no differences, 1 for some, and 2 for an error, as when a
member would refuse an object or cannot be examined.`,
		Example: `  # Before applying a folder
  flotilla diff web -n shop -f manifests/

  # Before merging a change to a Bundle in Git
  flotilla diff -f web.yaml

  # Before approving
  flotilla diff web -n shop --revision 7 --from 6

  # Before changing its members
  flotilla diff web -n shop --selector region=us`,
		Args: takes(0, 1),
	}
	d := e.draftOf(cmd)
	cmd.Flags().StringVar(&member, "member", "", "examine only this member")
	completeFlag(cmd, "member", e.completeMembers)
	outputFlag(cmd, &format, "print the server's answer")
	cmd.Flags().Int64Var(&revision, "revision", 0, "show what this revision of the stored Bundle would change")
	cmd.Flags().Int64Var(&from, "from", 0, "compare with this revision, and not with what the members have")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		asksForRevision := cmd.Flags().Changed("revision") || cmd.Flags().Changed("from")
		if !d.editsNothing() && asksForRevision {
			return usageError(cmd, errors.New("--revision and --from go with no input, and no flag that edits the Bundle"))
		}
		b, err := d.proposed(cmd.Context(), nameIn(args))
		if err != nil {
			return err
		}
		ask := func(ctx context.Context, member string) (*v1alpha1.Preview, error) {
			return d.ask(ctx, *b, member)
		}
		if d.editsNothing() {
			ask = e.reviewOf(b, cmp.Or(revision, b.Status.Revision))
		}
		preview, err := wholePreview(cmd.Context(), member, ask)
		if err == nil && from != 0 {
			err = compareRenders(cmd.Context(), preview, e.reviewOf(b, from), ask)
		}
		if err != nil {
			return err
		}
		if d.editsNothing() && from == 0 && format == "" {
			fmt.Fprint(e.Out, e.style.SettingsDiff(b, membersIn(preview)))
		}
		return e.showDiff(preview, format)
	}
	return cmd
}

func (e *env) showDiff(preview *v1alpha1.Preview, format string) error {
	text := e.style.Diff(preview)
	if format == "" {
		fmt.Fprint(e.Out, text)
	} else {
		preview.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("Preview"))
		if err := printAs(e.Out, format, preview); err != nil {
			return err
		}
	}
	for _, caveat := range view.Caveats(preview) {
		e.warn("%s", caveat)
	}
	if preview.Truncated {
		e.warn("the answer was too large, and some detail is left out; --member shows more of one member")
	}
	if err := failureOf(preview); err != nil {
		return err
	}
	switch {
	case text != "":
		return errDifferent
	case preview.Truncated:
		return errors.New("the answer is incomplete, so there may be differences")
	}
	return nil
}
