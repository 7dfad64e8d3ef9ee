package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/pkg/cmd/cli/view"
)

// memberTimeout bounds each request to a member, which may accept connections and never answer.
const memberTimeout = 20 * time.Second

// memberFlags are the caller's own way into a member.
type memberFlags struct {
	*env
	kubeconfig string
	context    string
	// isHost is true if the member is the host itself, which needs no flag.
	isHost bool
}

func (e *env) memberFlagsOf(cmd *cobra.Command) *memberFlags {
	m := &memberFlags{env: e}
	cmd.Flags().StringVar(&m.kubeconfig, "member-kubeconfig", "",
		"the kubeconfig of the member; by default the same as the host's")
	cmd.Flags().StringVar(&m.context, "member-context", "",
		"the member's context; by default the current one of --member-kubeconfig")
	completeFlag(cmd, "member-context", m.completeMemberContexts)
	return m
}

func (m *memberFlags) completeMemberContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, err := m.load()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}

func (m *memberFlags) given() bool { return m.kubeconfig != "" || m.context != "" }

func (m *memberFlags) load() (*clientcmdapi.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = cmp.Or(m.kubeconfig, *m.kube.KubeConfig)
	return rules.Load()
}

// config returns how to reach the member, and its address with the CA read in.
func (m *memberFlags) config() (*rest.Config, *clientcmdapi.Cluster, error) {
	if m.isHost {
		return m.hostAsMemberConfig()
	}
	// The current context of the host's kubeconfig is the host, so it cannot be the default for a member.
	if !m.given() {
		return nil, nil, errors.New("name the member's cluster with --member-context or --member-kubeconfig")
	}
	file, err := m.load()
	if err != nil {
		return nil, nil, fmt.Errorf("reading the member's kubeconfig: %w", err)
	}
	if m.context != "" {
		file.CurrentContext = m.context
	}
	chosen := file.Contexts[file.CurrentContext]
	if chosen == nil || file.Clusters[chosen.Cluster] == nil {
		return nil, nil, advise(fmt.Errorf("the member's kubeconfig has no usable context %q", file.CurrentContext),
			"Choose one with --member-context. It has: %s", view.Names(slices.Sorted(maps.Keys(file.Contexts))))
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("reading the member's kubeconfig: %w", err)
	}
	cluster := file.Clusters[chosen.Cluster]
	err = clientcmdapi.FlattenContent(&cluster.CertificateAuthority, &cluster.CertificateAuthorityData, "")
	if err != nil {
		return nil, nil, fmt.Errorf("reading the member's certificate authority: %w", err)
	}
	return m.tuneForMember(config), cluster, nil
}

// hostAsMemberConfig is config for the host, as kubectl's flags have chosen it.
func (e *env) hostAsMemberConfig() (*rest.Config, *clientcmdapi.Cluster, error) {
	if err := e.connect(); err != nil {
		return nil, nil, err
	}
	config := e.tuneForMember(e.hostConfig)
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, nil, fmt.Errorf("reading the host's certificate authority: %w", err)
	}
	return config, &clientcmdapi.Cluster{
		Server:                   config.Host,
		TLSServerName:            config.ServerName,
		InsecureSkipTLSVerify:    config.Insecure,
		CertificateAuthorityData: config.CAData,
	}, nil
}

func (e *env) tuneForMember(config *rest.Config) *rest.Config {
	config = e.tune(config)
	config.Timeout = memberTimeout
	return config
}
