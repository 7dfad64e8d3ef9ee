package cli

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (e *env) diff() *cobra.Command {
	var member, format string
	cmd := &cobra.Command{
		Use:   "diff NAME [-f FILE|DIR|- | -k DIR | --chart REF]",
		Short: "Show what an apply would change in the members",
		Long: `Show what apply, given the same arguments, would create, change and prune in each
member once it had rolled out. It writes nothing and shows no value of a Secret.

The input may also be the whole Bundle, as Git holds it, which needs no NAME. With no
input, the stored Bundle is compared with the members, which shows what resuming it
would do.

The exit code is 0 for no differences, 1 for some, and 2 for an error, as when a
member would refuse an object or cannot be examined.`,
		Example: `  # Before applying a folder
  flotilla diff web -n shop -f manifests/

  # Before merging a change to a Bundle in Git
  flotilla diff -f web.yaml

  # Before changing its members
  flotilla diff web -n shop --selector region=us`,
		Args: takes(0, 1),
	}
	d := e.draftOf(cmd)
	cmd.Flags().StringVar(&member, "member", "", "examine only this member")
	completeFlag(cmd, "member", e.completeMembers)
	outputFlag(cmd, &format, "print the server's answer")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		b, err := d.proposed(cmd.Context(), nameIn(args))
		if err != nil {
			return err
		}
		preview, err := wholePreview(cmd.Context(), member, func(ctx context.Context, member string) (*v1alpha1.Preview, error) {
			return d.ask(ctx, *b, member)
		})
		if err != nil {
			return err
		}
		return e.showDiff(preview, format)
	}
	return cmd
}

// wholePreview asks about one member or, with none, about all. The server examines only so many
// members for so long, so each one that it did not examine is then asked about on its own.
func wholePreview(ctx context.Context, member string, ask func(ctx context.Context, member string) (*v1alpha1.Preview, error)) (*v1alpha1.Preview, error) {
	preview, err := ask(ctx, member)
	if err != nil {
		return nil, err
	}
	if member != "" {
		cluster, err := previewOf(preview, member)
		cluster.Rendered = nil
		preview.Clusters = []v1alpha1.ClusterPreview{cluster}
		return preview, err
	}
	// The server runs few previews at once, and others may want one.
	const parallel = 2
	var truncated atomic.Bool
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for i, cluster := range preview.Clusters {
		if cluster.Error == "" || len(preview.Clusters) == 1 {
			continue
		}
		group.Go(func() error {
			one, err := wholePreview(ctx, cluster.Name, ask)
			if err != nil {
				return fmt.Errorf("examining %s: %w", cluster.Name, err)
			}
			preview.Clusters[i] = one.Clusters[0]
			truncated.CompareAndSwap(false, one.Truncated)
			return nil
		})
	}
	err = group.Wait()
	preview.Truncated = preview.Truncated || truncated.Load()
	return preview, err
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
	switch err := failureOf(preview); {
	case err != nil:
		return err
	case text != "":
		return errDifferent
	case preview.Truncated:
		return errors.New("the answer is incomplete, so there may be differences")
	}
	return nil
}

// failureOf returns an error if a preview does not show that all members would take the change.
func failureOf(preview *v1alpha1.Preview) error {
	var unexamined []string
	for _, cluster := range preview.Clusters {
		if cluster.Error != "" {
			unexamined = append(unexamined, message.Clean(cluster.Name+": "+cluster.Error))
		}
	}
	if refusals := view.Refusals(preview); len(refusals) > 0 {
		return fmt.Errorf("this would be refused:\n%s", listed(refusals))
	}
	if len(unexamined) > 0 {
		return fmt.Errorf("%s could not be examined:\n%s", view.Count(len(unexamined), "member"), listed(unexamined))
	}
	return nil
}

// previewOf picks one member from a preview, or says why it is not there.
func previewOf(preview *v1alpha1.Preview, member string) (v1alpha1.ClusterPreview, error) {
	for _, cluster := range preview.Clusters {
		if cluster.Name == member {
			return cluster, nil
		}
	}
	if caveats := view.Caveats(preview); len(caveats) > 0 {
		return v1alpha1.ClusterPreview{}, errors.New(listed(caveats))
	}
	return v1alpha1.ClusterPreview{}, fmt.Errorf("%s is not placed on %s", preview.Name, member)
}
