package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (e *env) render() *cobra.Command {
	var member string
	var revision int64
	var notes bool
	format := formatYAML
	cmd := &cobra.Command{
		Use:   "render NAME --member MEMBER",
		Short: "Print the final objects for one member",
		Long: `Print the objects that one member gets from a Bundle's latest content, after
overrides, variables and replica division. The values of Secrets are left out, and
what a chart draws at random or takes from a Secret is shown as a stand-in.
It takes the flags of apply, to render a change before it is made. With none of
those, it needs no right to write the Bundle, and --revision renders an earlier one.`,
		Example: `  flotilla render web -n shop --member eu-1

  # What revision 6 gave it, and what its charts have to say
  flotilla render web -n shop --member eu-1 --revision 6
  flotilla render web -n shop --member eu-1 --notes

  # Compare what two members get
  diff <(flotilla render web -n shop --member eu-1) <(flotilla render web -n shop --member us-1)`,
		Args: takes(1, 1),
	}
	d := e.draftOf(cmd)
	cmd.Flags().StringVar(&member, "member", "", "the member to render for")
	completeFlag(cmd, "member", e.completeMembers)
	cmd.Flags().Int64Var(&revision, "revision", 0, "render this revision of the stored Bundle, and not the latest")
	cmd.Flags().BoolVar(&notes, "notes", false, "print the notes of the charts, and not the objects")
	outputFlag(cmd, &format, "the format")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if member == "" {
			return usageError(cmd, errors.New("name a member with --member"))
		}
		if err := checkRevisions(cmd.Flags(), "revision"); err != nil {
			return err
		}
		if cmd.Flags().Changed("revision") && !d.editsNothing() {
			return usageError(cmd, errors.New("--revision goes with no input, and no flag that edits the Bundle"))
		}
		preview, err := d.previewForRender(cmd.Context(), args[0], member, revision)
		if err != nil {
			return err
		}
		cluster, err := previewOf(preview, member)
		switch {
		case err != nil:
			return err
		case cluster.Change == v1alpha1.PlacementLose:
			return fmt.Errorf("%s is to be withdrawn from %s, which so gets nothing", args[0], member)
		case len(cluster.Rendered) == 0 && cluster.Error != "":
			return fmt.Errorf("rendering for %s: %s", member, cluster.Error)
		case notes:
			e.showNotes(cluster)
			return nil
		}
		return e.showRendered(cluster, format)
	}
	return cmd
}

// previewForRender previews the draft in a member or, if it edits nothing, a revision of the stored Bundle.
// Revision 0 is the latest.
func (d *draft) previewForRender(ctx context.Context, name, member string, revision int64) (*v1alpha1.Preview, error) {
	if err := d.read(name); err != nil {
		return nil, err
	}
	b, err := d.proposed(ctx, name)
	if err != nil {
		return nil, err
	}
	if d.editsNothing() {
		return d.reviewOf(b, cmp.Or(revision, b.Status.Revision))(ctx, member)
	}
	return d.previewsOfEdit(b)(ctx, member)
}

func (e *env) showRendered(cluster v1alpha1.ClusterPreview, format string) error {
	var objects []map[string]any
	for _, rendered := range cluster.Rendered {
		object, err := manifest.Decode(rendered.Raw)
		if err != nil {
			return fmt.Errorf("reading the server's answer: %w", err)
		}
		if object["apiVersion"] == "v1" && object["kind"] == manifest.Secret.Kind {
			e.warn("the values of Secrets are left out, so do not apply this output")
		}
		objects = append(objects, object)
	}
	if format == formatJSON {
		return printAs(e.Out, format, list(objects))
	}
	for _, object := range objects {
		e.say("---")
		if err := printAs(e.Out, format, object); err != nil {
			return err
		}
	}
	return nil
}
