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
	program := programName
	args := commandLine[1:]
	switch strings.TrimSuffix(filepath.Base(commandLine[0]), ".exe") {
	case "kubectl-flotilla":
		program = pluginName
	case "kubectl_complete-flotilla":
		// kubectl runs a program of this name to complete a plugin's arguments.
		program = pluginName
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	e := newEnv(program, streams)
	root := e.root()
	root.SetArgs(args)
	verb, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code, cause := exitCodeOf(verb, err)
	if cause != nil {
		text := strings.ReplaceAll(e.explain(cause).Error(), "\t", " ")
		fmt.Fprintf(e.ErrOut, "%s %s\n", e.errStyle.Paint(view.Bad, "error:"), message.Escape(text))
	}
	return code
}

// exitCodeOf returns the exit code for a verb's error, and the error to print, which may be nil.
func exitCodeOf(verb *cobra.Command, err error) (int, error) {
	if answer, ok := errors.AsType[*exit](err); ok {
		return answer.code, answer.cause
	}
	if verb.Name() == "diff" || verb.Name() == "wait" {
		return exitError, err
	}
	return exitNo, err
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
	// The help of a verb leaves out the twenty connection flags, because they would bury its own.
	const globalFlags = "Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}"
	hint := "kubectl's flags, such as -n, --context and --kubeconfig, apply too; see \"" + e.program + " --help\"."
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(), globalFlags, hint, 1))
	e.kube.AddFlags(root.PersistentFlags())
	completeFlag(root, "context", e.completeContexts)
	completeFlag(root, "namespace", e.completeNamespaces)

	addGroup(root, "Deliver:", e.apply(), e.diff(), e.render(), e.refresh(), e.wait(), e.deleteVerb(), e.importVerb())
	addGroup(root, "Look:", e.status(), e.tree(), e.logs(), e.getCommand(), e.kubeconfigCommand(), e.ui())
	addGroup(root, "Roll out:",
		e.history(), e.versions(), e.promote(), e.approve(), e.rollback(), e.rebalance(), e.suspend(), e.resume())
	addGroup(root, "Run the fleet:",
		e.join(), e.bootstrap(), e.unjoin(), e.drain(), e.undrain(), e.backup(), e.restore(), e.uninstall())
	root.AddCommand(e.completion())
	for _, command := range append(root.Commands(), root) {
		command.Example = strings.ReplaceAll(command.Example, " "+programName+" ", " "+e.program+" ")
	}
	return root
}

// addGroup adds verbs that the help lists under one title.
func addGroup(root *cobra.Command, title string, verbs ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, verb := range verbs {
		verb.GroupID = title
		root.AddCommand(verb)
	}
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
