package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (e *env) resume() *cobra.Command {
	var restored bool
	cmd := &cobra.Command{
		Use:   "resume (NAME | --restored)",
		Short: "Let a suspended Bundle write to members again",
		Long:  `Resume a Bundle. "diff NAME" shows beforehand what that will change.`,
		Example: `  flotilla resume web -n shop --wait

  # After a restore, resume all that ran when the backup was taken
  flotilla resume --restored`,
		Args: takes(0, 1),
	}
	t := e.targetOf(cmd)
	wait := e.waiterOf(cmd)
	cmd.Flags().BoolVar(&restored, "restored", false,
		"resume every Bundle that restore suspended, or those of the namespace that -n names")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		hasName := len(args) == 1
		if restored == hasName {
			return usageError(cmd, errors.New("give either NAME or --restored"))
		}
		ctx := cmd.Context()
		bundles, err := t.toResume(ctx, args)
		if err != nil {
			return err
		}
		if len(bundles) == 0 {
			e.say("No restored Bundle waits to be resumed.")
		}
		for _, b := range bundles {
			err := e.hub.Resume(ctx, b)
			if errors.Is(err, hub.ErrPartlyRestored) {
				return advise(err, "Run %s restore again first.", e.program)
			}
			if err != nil {
				return err
			}
			e.say("%s is resumed", hub.RefTo(b))
		}
		for _, b := range bundles {
			if err := wait.await(ctx, hub.RefTo(b)); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}

// toResume returns the Bundle that is named or, with no name, those that restore has suspended.
func (t *target) toResume(ctx context.Context, names []string) ([]*v1alpha1.Bundle, error) {
	if len(names) == 1 {
		b, err := t.find(ctx, names[0])
		return []*v1alpha1.Bundle{b}, err
	}
	bundles, err := t.findAll(ctx)
	var restored []*v1alpha1.Bundle
	for _, b := range bundles {
		if b.Annotations[v1alpha1.AnnotationRestore] != v1alpha1.RestoreAwaitingResume {
			continue
		}
		if b.DeletionTimestamp != nil {
			// The Bundle may have been created again since the copy of the data was made.
			t.warn("%s stays suspended, because it is being deleted. To let its objects go: %s resume %s",
				hub.RefTo(b), t.program, hub.RefTo(b).Args())
			continue
		}
		restored = append(restored, b)
	}
	return restored, err
}
