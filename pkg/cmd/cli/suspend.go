package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func (e *env) suspend() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "suspend NAME",
		Short:   "Stop all writes to members for a Bundle",
		Long:    `Stop delivering, repairing and pruning a Bundle until it is resumed. What runs keeps running.`,
		Example: `  flotilla suspend web -n shop`,
		Args:    takes(1, 1),
	}
	t := e.targetOf(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		b, err := t.find(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		patch := map[string]any{}
		// Suspending a restored Bundle by name keeps it out of resume --restored.
		if b.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreAwaitingResume {
			patch = restoreMarkPatch("")
		}
		patch["spec"] = map[string]any{"suspend": true}
		if _, err := e.hub.Patch(cmd.Context(), hub.RefTo(b), types.MergePatchType, patch); err != nil {
			return err
		}
		e.say("%s is suspended", hub.RefTo(b))
		return nil
	}
	return cmd
}
