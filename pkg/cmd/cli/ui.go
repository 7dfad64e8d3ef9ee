package cli

import (
	"fmt"
	"net"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/ui"
)

func (e *env) ui() *cobra.Command {
	var port uint16
	var others []string
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Show the fleet in a web browser",
		Long: `Serve a live page of the fleet on this machine, with your own credentials, until Ctrl-C.
The address that is printed holds a secret of this run. Whoever is on this machine and
has it can do in the page what you can.

It shows all that you may list. Without the right to list the whole fleet, that is the
namespace of your context, those of --also, and any other that you can find and read.`,
		Example: `  flotilla ui

  # Only one namespace
  flotilla ui -n shop

  # As a tenant of three
  flotilla ui -n shop --also billing,search`,
		Args: takes(0, 0),
	}
	cmd.Flags().Uint16Var(&port, "port", 0, "the port on 127.0.0.1; by default a free one")
	cmd.Flags().StringSliceVar(&others, "also", nil, "more namespaces to show")
	completeFlag(cmd, "also", e.completeNamespaces)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := e.connect(); err != nil {
			return err
		}
		namespace, explicit, err := e.namespace()
		if err != nil {
			return err
		}
		listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
		if err != nil {
			return advise(fmt.Errorf("serving the page: %w", err), "Choose another --port, or none.")
		}
		page := ui.New(listener, ui.Options{
			Hub:        e.hub,
			Host:       e.host,
			Program:    e.program,
			Namespaces: append(others, namespace),
			OnlyThose:  explicit,
		})
		e.say("Open %s\nCtrl-C stops it.", page.URL())
		return page.Serve(cmd.Context())
	}
	return cmd
}
