package cli

import (
	"time"

	"github.com/spf13/cobra"
)

func (e *env) unjoin() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "unjoin NAME",
		Short: "Take a cluster out of the fleet, and leave its workloads running",
		Long: `Remove a member, the Secret that join stored, and the hub's account in the member.
Nothing that was delivered is deleted, whatever the member's deletionPolicy: the
objects only lose Flotilla's marks. To empty the member first, give it a NoExecute taint.

The hub removes its own account or agent from the member. Your way into the member
is needed only if the hub cannot. A member that is down leaves all the same.`,
		Example: `  flotilla unjoin eu-1

  # Remove the hub's account from a member that was down when it left
  flotilla unjoin eu-1 --member-context eu-1`,
		Args:              takes(1, 1),
		ValidArgsFunction: e.completeMembers,
	}
	own := e.memberFlagsOf(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 2*time.Minute,
		"how long to wait for the objects to be released; 0 is for ever")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := e.connect(); err != nil {
			return err
		}
		ctx, cancel := withTimeout(cmd.Context(), timeout)
		defer cancel()
		d := departure{env: e, name: args[0]}
		var err error
		if own.given() {
			d.own, _, err = own.config()
			if err != nil {
				return err
			}
		}
		d.identity, err = e.hub.Identity(ctx)
		if err != nil {
			return err
		}
		return d.run(ctx)
	}
	return cmd
}
