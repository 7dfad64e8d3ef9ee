// Package cli is the flotilla command, with one file for each verb.
package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/version"
)

const (
	programName = "flotilla"
	pluginName  = "kubectl flotilla"
)

// Run runs a command line, whose first word is the program, and returns its exit code.
func Run(ctx context.Context, commandLine []string, streams genericiooptions.IOStreams) int {
	program, args := programName, commandLine[1:]
	switch strings.TrimSuffix(filepath.Base(commandLine[0]), ".exe") {
	case "kubectl-flotilla":
		program = pluginName
	case "kubectl_complete-flotilla":
		// kubectl runs a program of this name to complete a plugin's arguments.
		program, args = pluginName, append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	e := newEnv(program, streams)
	root := e.root()
	root.SetArgs(args)
	verb, err := root.ExecuteContextC(ctx)
	code := exitNo
	if answer, ok := errors.AsType[*exit](err); ok {
		code, err = answer.code, answer.cause
	} else if err == nil {
		return 0
	} else if verb.Name() == "diff" || verb.Name() == "wait" {
		code = exitError
	}
	if err != nil {
		fmt.Fprintf(e.ErrOut, "%s %s\n", e.errStyle.Paint(view.Bad, "error:"), message.Escape(strings.ReplaceAll(e.explain(err).Error(), "\t", " ")))
	}
	return code
}

// NewCommand returns the tree of commands, for generating their reference.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	return newEnv(programName, streams).root()
}

func (e *env) root() *cobra.Command {
	root := &cobra.Command{
		Use:   programName,
		Short: "Keep Kubernetes objects as declared across many clusters",
		Long: `Flotilla keeps Kubernetes objects as declared across many clusters.

The current context of your kubeconfig must be the host, the cluster that runs
Flotilla's server. A Bundle delivers objects into one namespace of the members;
a ClusterBundle delivers anything.`,
		Example: `  flotilla join eu-1 --member-context eu-1 --labels region=eu --tenant shop
  flotilla apply web -n shop -f manifests/ --selector region=eu --wait
  flotilla status web -n shop`,
		Version:       version.String(),
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: e.program},
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(e.In)
	root.SetOut(e.Out)
	root.SetErr(e.ErrOut)
	root.SetVersionTemplate(programName + " {{.Version}}\n")
	root.SetFlagErrorFunc(usageError)
	// Twenty connection flags under every verb would bury its own.
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), "Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}",
		"kubectl's flags, such as -n, --context and --kubeconfig, apply too; see \""+e.program+" --help\".", 1))
	e.kube.AddFlags(root.PersistentFlags())
	completeFlag(root, "context", e.completeContexts)
	completeFlag(root, "namespace", e.completeNamespaces)

	for _, group := range []struct {
		title string
		verbs []*cobra.Command
	}{
		{"Deliver:", []*cobra.Command{e.apply(), e.diff(), e.render(), e.wait(), e.deleteVerb(), e.importVerb()}},
		{"Look:", []*cobra.Command{e.status(), e.tree(), e.logs(), e.ui()}},
		{"Roll out:", []*cobra.Command{e.history(), e.approve(), e.rollback(), e.suspend(), e.resume()}},
		{"Run the fleet:", []*cobra.Command{e.join(), e.unjoin(), e.drain(), e.undrain(), e.backup(), e.restore(), e.uninstall()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, verb := range group.verbs {
			verb.GroupID = group.title
			root.AddCommand(verb)
		}
	}
	root.AddCommand(e.completion())
	for _, command := range append(root.Commands(), root) {
		command.Example = strings.ReplaceAll(command.Example, " "+programName+" ", " "+e.program+" ")
	}
	return root
}

// takes checks the number of arguments, and says how to call the verb.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, fmt.Errorf("%s is missing", strings.Fields(cmd.Use)[1]))
		case len(args) > most:
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[most]))
		}
		return nil
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return advise(err, "Usage: %s\nSee %q for examples.", cmd.UseLine(), cmd.CommandPath()+" --help")
}
