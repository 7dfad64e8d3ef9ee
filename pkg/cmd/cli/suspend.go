package cli

import (
	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/hub"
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
		if err := e.hub.Suspend(cmd.Context(), b); err != nil {
			return err
		}
		e.say("%s is suspended", hub.RefTo(b))
		return nil
	}
	return cmd
}
