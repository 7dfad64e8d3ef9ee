package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// completionTimeout keeps a host that is down from freezing the shell.
const completionTimeout = 3 * time.Second

func (e *env) completion() *cobra.Command {
	return &cobra.Command{
		Use:   "completion SHELL",
		Short: "Print the completion script for bash, zsh, fish or powershell",
		Long: `Print a script that completes verbs, flags, and the names of Bundles, members,
namespaces and contexts. For the kubectl plugin, link the program as
kubectl_complete-flotilla in your PATH instead.`,
		Example: `  # In ~/.bashrc; likewise for zsh
  source <(flotilla completion bash)

  flotilla completion fish > ~/.config/fish/completions/flotilla.fish`,
		ValidArgs: []string{"bash", "zsh", "fish", "powershell"},
		Args:      cobra.MatchAll(takes(1, 1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			root := cmd.Root()
			switch args[0] {
			case "bash":
				return root.GenBashCompletionV2(e.Out, true)
			case "zsh":
				return root.GenZshCompletion(e.Out)
			case "fish":
				return root.GenFishCompletion(e.Out, true)
			default:
				return root.GenPowerShellCompletionWithDesc(e.Out)
			}
		},
	}
}

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	// Registering fails only for a flag that the program does not define.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
}

// completeFromHost offers names for the last item of a comma-separated list. An error offers none.
func (e *env) completeFromHost(
	cmd *cobra.Command, typed string, names func(context.Context) []string,
) ([]string, cobra.ShellCompDirective) {
	if e.connect() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	earlierItems := typed[:strings.LastIndex(typed, ",")+1]
	var offers []string
	for _, name := range names(ctx) {
		offer := earlierItems + name
		if strings.HasPrefix(offer, typed) {
			offers = append(offers, offer)
		}
	}
	return offers, cobra.ShellCompDirectiveNoFileComp
}

func (t *target) completeBundles(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return t.completeFromHost(cmd, typed, func(ctx context.Context) (names []string) {
		namespace, explicit, _ := t.namespace()
		if !t.clusterScoped {
			names = t.hub.Names(ctx, "bundles", namespace)
		}
		if t.clusterScoped || !explicit {
			names = append(names, t.hub.Names(ctx, "clusterbundles", "")...)
		}
		return names
	})
}

func (e *env) completeMembers(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return e.completeFromHost(cmd, typed, func(ctx context.Context) []string {
		return e.hub.Names(ctx, "memberclusters", "")
	})
}

func (e *env) completeNamespaces(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return e.completeFromHost(cmd, typed, func(ctx context.Context) (names []string) {
		namespaces, err := e.hub.Core.Namespaces().List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil
		}
		for _, namespace := range namespaces.Items {
			names = append(names, namespace.Name)
		}
		return names
	})
}

func (e *env) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := e.kube.ToRawKubeConfigLoader().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}
