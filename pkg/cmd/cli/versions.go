package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (e *env) versions() *cobra.Command {
	var format string
	cmd := &cobra.Command{
		Use:   "versions [NAME]",
		Short: "Show which commits and versions run where, and what waits",
		Long: `For each source, image and chart, show the commit or version that each member has, a newer
one that waits, and why it does. Without NAME, show the Bundles of all namespaces, or
of the one that -n names.`,
		Example: `  # All environments side by side
  flotilla versions

  flotilla versions web -n production -o json`,
		Args: takes(0, 1),
	}
	t := e.targetOf(cmd)
	outputFlag(cmd, &format, "print a list, with whole commits and digests")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		bundles, err := t.findNamedOrAll(cmd.Context(), args)
		if err != nil {
			return err
		}
		var versions []view.Version
		for _, b := range bundles {
			versions = append(versions, view.VersionsOf(b)...)
		}
		switch {
		case format != "":
			return printAs(e.Out, format, list(versions))
		case len(versions) == 0:
			e.say("There is no source, image or chart from a repository to show.")
		}
		fmt.Fprint(e.Out, e.style.Versions(bundles), e.style.PromotionSteps(bundles))
		return nil
	}
	return cmd
}

func (t *target) findNamedOrAll(ctx context.Context, args []string) ([]*v1alpha1.Bundle, error) {
	if len(args) == 0 {
		return t.findAll(ctx)
	}
	b, err := t.find(ctx, args[0])
	return []*v1alpha1.Bundle{b}, err
}
