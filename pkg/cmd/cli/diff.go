package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// tooLarge is said of a preview that the server has cut short.
const tooLarge = "the answer was too large, and some detail is left out"

// errIncomplete is the failure of such a preview if what is left of it shows no change.
var errIncomplete = errors.New("the answer is incomplete, so there may be differences")

type diffVerb struct {
	*draft
	member, format, repository string
	revision, from             int64
}

func (e *env) diff() *cobra.Command {
	v := &diffVerb{}
	cmd := &cobra.Command{
		Use:   "diff (NAME [-f FILE|DIR|- | -k DIR | --chart REF] | --repository URL --ref REF)",
		Short: "Show what an apply or a pull request would change in the members",
		Long: `Show what apply, given the same arguments, would create, change and prune in each
member once it had rolled out. It writes nothing and shows no value of a Secret.

The input may also be whole Bundles, one or a folder of them, which need no NAME. With
no input, the stored Bundle is compared with the members, which shows what resuming it
would do, and what waits at gates. With no NAME either, --selector chooses such Bundles.

--repository and --ref show one plan for a pull request: what each Bundle that reads the
repository, or is defined in it, would change at that ref. It takes only the rights to
list and preview Bundles. One whose definition changes takes the rights to write it.

--revision takes the content of an earlier revision instead, and --from compares with what
another revision renders to, not with what the members have. Those two, and no input, need
no right to write the Bundle.

The exit code is 0 for no differences, 1 for some, and 2 for an error, as when a
member would refuse an object or cannot be examined.`,
		Example: `  # Before applying a folder
  flotilla diff web -n shop -f manifests/

  # Before merging a change to a Bundle in Git
  flotilla diff -f web.yaml

  # For the reviewers of a pull request
  flotilla diff --repository https://git.example.com/shop/web.git --ref refs/pull/7/merge -o markdown

  # Before approving
  flotilla diff web -n shop --revision 7 --from 6

  # Before changing its members
  flotilla diff web -n shop --selector region=us`,
		Args: takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error { return v.run(cmd.Context(), nameIn(args)) },
	}
	v.draft = e.draftOf(cmd)
	flags := cmd.Flags()
	flags.StringVar(&v.member, "member", "", "examine only this member")
	completeFlag(cmd, "member", e.completeMembers)
	choiceFlag(cmd, &v.format, "output", "o", "", "print the server's answer, or a plan for a pull request",
		formatJSON, formatYAML, formatMarkdown)
	flags.StringVar(&v.repository, "repository", "", "preview all Bundles that read the repository at this URL")
	flags.Int64Var(&v.revision, "revision", 0, "show what this revision of the stored Bundle would change")
	flags.Int64Var(&v.from, "from", 0, "compare with this revision, and not with what the members have")
	return cmd
}

func (v *diffVerb) run(ctx context.Context, name string) error {
	flags := v.cmd.Flags()
	if err := checkRevisions(flags, "revision", "from"); err != nil {
		return err
	}
	asksForRevision := flags.Changed("revision") || flags.Changed("from")
	switch {
	case asksForRevision && !v.editsNothing():
		return usageError(v.cmd,
			errors.New("--revision and --from go with no input, and no flag that edits the Bundle"))
	case flags.Changed("repository") && name != "":
		return usageError(v.cmd, errors.New("--repository takes the place of NAME"))
	case flags.Changed("repository"):
		return v.runRepository(ctx)
	case name == "" && flags.Changed("selector") && v.editFlagBeside("selector") == "":
		return v.runSelected(ctx)
	}
	if err := v.read(name); err != nil {
		return err
	}
	if v.several != nil {
		return v.runSeveral(ctx)
	}
	return v.runOne(ctx, name)
}

func (v *diffVerb) runOne(ctx context.Context, name string) error {
	b, err := v.proposed(ctx, name)
	if err != nil {
		return err
	}
	ask := v.previewsOfEdit(b)
	if v.editsNothing() {
		ask = v.reviewOf(b, cmp.Or(v.revision, b.Status.Revision))
	}
	preview, err := wholePreview(ctx, v.member, ask)
	if err == nil && v.from != 0 {
		err = compareRenders(ctx, preview, v.reviewOf(b, v.from), ask)
	}
	if err != nil {
		return err
	}
	var settingsWait []string
	if v.editsNothing() && v.from == 0 {
		settingsWait = view.WithWaitingSettings(b, membersIn(preview))
	}
	switch v.format {
	case formatMarkdown:
		return v.showPlan([]view.Planned{{Ref: hub.RefTo(b), Preview: preview, SettingsWait: settingsWait}})
	case "":
		fmt.Fprint(v.Out, v.style.SettingsDiff(b, settingsWait))
	}
	err = v.showDiff(preview, v.format)
	if err == nil && len(settingsWait) > 0 {
		return errDifferent
	}
	return err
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
		e.warn("%s; --member shows more of one member", tooLarge)
	}
	if err := failureOf(preview); err != nil {
		return err
	}
	switch {
	case text != "":
		return errDifferent
	case preview.Truncated:
		return errIncomplete
	}
	return nil
}
