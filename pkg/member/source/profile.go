package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/flotilla-dev/flotilla/pkg/telemetry/message"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// A ClusterProfile can offer arguments and variables to a plugin, in these extensions of its cluster.
const (
	extensionArguments = "clusterprofiles.multicluster.x-k8s.io/exec/additional-args"
	extensionVariables = "clusterprofiles.multicluster.x-k8s.io/exec/additional-envs"
)

// Provider is a credential plugin for the ClusterProfiles that offer an access provider of its name.
type Provider struct {
	Name string                  `json:"name"`
	Exec *clientcmdv1.ExecConfig `json:"execConfig"`
	// Arguments and Variables say whether a profile may add those.
	Arguments string `json:"profileSourcedCLIArgsPolicy"`
	Variables string `json:"profileSourcedEnvVarsPolicy"`
}

// ParseProviders reads the file that the cluster inventory API defines.
func ParseProviders(file []byte) ([]Provider, error) {
	var content struct{ Providers []Provider }
	if err := json.Unmarshal(file, &content); err != nil {
		return nil, err
	}
	for i, p := range content.Providers {
		hasPlugin := p.Exec != nil && p.Exec.Command != "" && p.Exec.APIVersion != ""
		switch {
		case p.Name == "" || !hasPlugin:
			return nil, fmt.Errorf("providers[%d] needs a name, and an execConfig with a command and an apiVersion", i)
		case !slices.Contains([]string{"", "Ignore", "Append"}, p.Arguments):
			return nil, fmt.Errorf("providers[%d].profileSourcedCLIArgsPolicy must be Ignore or Append", i)
		case !slices.Contains([]string{"", "Ignore", "AppendIfNotExists", "Replace"}, p.Variables):
			return nil, fmt.Errorf(
				"providers[%d].profileSourcedEnvVarsPolicy must be Ignore, AppendIfNotExists or Replace", i)
		}
	}
	if len(content.Providers) == 0 {
		return nil, errors.New("it has no providers")
	}
	return content.Providers, nil
}

func (c *Config) fromProfile(from v1alpha1.Source, object string) (Access, error) {
	var profile struct {
		// Credential providers are the earlier name of access providers.
		Status struct{ AccessProviders, CredentialProviders []clientcmdv1.NamedCluster }
	}
	if json.Unmarshal([]byte(object), &profile) != nil {
		return Access{}, fail(v1alpha1.ReasonKubeconfigInvalid,
			"the access providers of %s cannot be read", Describe(from))
	}
	offers := append(profile.Status.AccessProviders, profile.Status.CredentialProviders...)
	if len(offers) == 0 {
		return Access{}, fail(v1alpha1.ReasonKubeconfigMissing, "%s has no status.accessProviders", Describe(from))
	}
	var names []string
	for _, offer := range offers {
		names = append(names, offer.Name)
	}
	for _, provider := range c.Providers {
		if i := slices.Index(names, provider.Name); i >= 0 {
			plugin, err := provider.pluginFor(offers[i].Cluster)
			if err != nil {
				return Access{}, fail(v1alpha1.ReasonKubeconfigInvalid, "%s: %v", Describe(from), err)
			}
			return Access{kubeconfigOf(offers[i].Cluster, clientcmdv1.AuthInfo{Exec: plugin}), plugin.Command}, nil
		}
	}
	return Access{}, fail(v1alpha1.ReasonKubeconfigInvalid,
		"the server's --clusterprofile-provider-file has none of the access providers of %s: %s",
		Describe(from), message.Some(names))
}

// pluginFor returns the provider's plugin with what a profile may add. It is a copy, since profiles share the provider.
func (p Provider) pluginFor(cluster clientcmdv1.Cluster) (*clientcmdv1.ExecConfig, error) {
	plugin := p.Exec.DeepCopy()
	for _, extension := range cluster.Extensions {
		var err error
		switch {
		case extension.Name == extensionArguments && p.Arguments == "Append":
			var offered []string
			err = json.Unmarshal(extension.Extension.Raw, &offered)
			plugin.Args = append(plugin.Args, offered...)
		case extension.Name == extensionVariables && p.Variables != "" && p.Variables != "Ignore":
			offered := map[string]string{}
			merged := map[string]string{}
			err = json.Unmarshal(extension.Extension.Raw, &offered)
			maps.Copy(merged, offered)
			for _, own := range plugin.Env {
				_, taken := offered[own.Name]
				if !taken || p.Variables != "Replace" {
					merged[own.Name] = own.Value
				}
			}
			plugin.Env = variables(merged)
		}
		if err != nil {
			return nil, fmt.Errorf("its extension %s cannot be read", extension.Name)
		}
	}
	return plugin, nil
}
