package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/reach"
	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
)

// hostUser names the one user of a kubeconfig that stands alone.
const hostUser = "flotilla-host"

type kubeconfigVerb struct {
	*proxiedMembers
	prefix, output string
	merge          bool
}

func (e *env) kubeconfigCommand() *cobra.Command {
	k := &kubeconfigVerb{}
	cmd := &cobra.Command{
		Use:   "kubeconfig",
		Short: "Write contexts with which kubectl reaches members through the hub",
		Long: `Print a kubeconfig with a context for each member whose proxy is on. With it,
kubectl, Helm and k9s reach the member through the hub, as you. It holds your
credential for the host, and none of a member.

With --merge, the contexts are added to your own kubeconfig instead, and share its
entry for the host's user. No context that leads anywhere else is replaced.`,
		Example: `  flotilla kubeconfig --output fleet.yaml
  kubectl --kubeconfig fleet.yaml --context eu-1 get pods -n shop

  # Add the contexts fleet-eu-1, fleet-eu-2 and so on to your own kubeconfig
  flotilla kubeconfig --selector region=eu --merge --prefix fleet-`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return k.run(cmd.Context()) },
	}
	k.proxiedMembers = e.proxiedMembersOf(cmd, "selector", "l")
	cmd.Flags().StringVar(&k.prefix, "prefix", "", "what to put before a member's name to name its context")
	cmd.Flags().StringVarP(&k.output, "output", "o", "-", "the file to write, which only you can read")
	cmd.Flags().BoolVar(&k.merge, "merge", false, "add the contexts to your own kubeconfig")
	cmd.MarkFlagsMutuallyExclusive("output", "merge")
	return cmd
}

func (k *kubeconfigVerb) run(ctx context.Context) error {
	if err := cmp.Or(refuseEmpty(k.cmd.Flags(), "output"), checkOutputFile(k.output)); err != nil {
		return err
	}
	members, err := k.choose(ctx)
	if err != nil {
		return err
	}
	// This reads the files anew, because a plugin for logging in may have just stored a token in them.
	own, err := k.kube.ToRawKubeConfigLoader().ConfigAccess().GetStartingConfig()
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	host := cmp.Or(own.Contexts[cmp.Or(*k.kube.Context, own.CurrentContext)], &clientcmdapi.Context{})
	contexts := reach.Contexts{
		Members:          members,
		Prefix:           k.prefix,
		Host:             reach.ClusterOf(k.hostConfig),
		User:             cmp.Or(*k.kube.AuthInfoName, host.AuthInfo),
		Namespace:        cmp.Or(*k.kube.Namespace, host.Namespace),
		ReplaceNamespace: *k.kube.Namespace != "",
	}
	if cluster := own.Clusters[cmp.Or(*k.kube.ClusterName, host.Cluster)]; cluster != nil {
		contexts.Host.ProxyURL = cluster.ProxyURL
		contexts.Host.Extensions = cluster.Extensions
	}
	if k.merge {
		return k.mergeInto(own, contexts)
	}
	return k.writeAlone(contexts)
}

func (k *kubeconfigVerb) mergeInto(own *clientcmdapi.Config, contexts reach.Contexts) error {
	if own.AuthInfos[contexts.User] == nil {
		return advise(errors.New("your kubeconfig has no user for the host, which the contexts would share"),
			"Leave out --merge to get a kubeconfig that has the credential of your flags.")
	}
	if err := contexts.AddTo(own); err != nil {
		return advise(err, "Nothing was changed. Give the new contexts other names, as with --prefix fleet-.")
	}
	files := k.kube.ToRawKubeConfigLoader().ConfigAccess()
	if err := clientcmd.ModifyConfig(files, *own, true); err != nil {
		return fmt.Errorf("writing the kubeconfig: %w", err)
	}
	k.say("Your kubeconfig has contexts for %s. Try:\n  kubectl --context %s get pods",
		view.Names(contexts.Members), k.prefix+contexts.Members[0])
	return nil
}

func (k *kubeconfigVerb) writeAlone(contexts reach.Contexts) error {
	config := clientcmdapi.NewConfig()
	contexts.User = hostUser
	config.AuthInfos[hostUser] = reach.UserOf(k.hostConfig)
	if err := contexts.AddTo(config); err != nil {
		return err
	}
	first := k.prefix + contexts.Members[0]
	// Among several, none is current, so that a command without --context reaches none by mistake.
	if len(contexts.Members) == 1 {
		config.CurrentContext = first
	}
	text, err := clientcmd.Write(*config)
	if err != nil {
		return fmt.Errorf("encoding the kubeconfig: %w", err)
	}
	if k.output == "-" {
		_, err = k.Out.Write(text)
		return err
	}
	if err := replaceKubeconfig(k.output, text); err != nil {
		return err
	}
	k.say("%s has contexts for %s. Try:\n  kubectl --kubeconfig %[1]s --context %[3]s get pods",
		k.output, view.Names(contexts.Members), first)
	return nil
}

// replaceKubeconfig writes a file that only its owner can read. It replaces none but one that this verb wrote.
func replaceKubeconfig(path string, text []byte) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return os.WriteFile(path, text, 0o600)
	}
	if err != nil {
		return err
	}
	old, err := clientcmd.Load(data)
	isOurs := err == nil && old.AuthInfos[hostUser] != nil && len(old.AuthInfos) == 1 && reach.HasOnlyMembers(old)
	if len(data) > 0 && !isOurs {
		return advise(fmt.Errorf("%s exists, and holds something else than contexts for members", path),
			"Name another file, or add the contexts to your own kubeconfig with --merge.")
	}
	if err := os.Chmod(path, 0o600); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}
