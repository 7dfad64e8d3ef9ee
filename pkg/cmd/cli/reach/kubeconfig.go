// Package reach reaches members through the hub's proxy: it makes kubeconfigs for them, and asks many at once.
package reach

import (
	"fmt"
	"strings"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Address returns where a host serves the API of a member.
func Address(host, member string) string {
	return strings.TrimSuffix(host, "/") + v1alpha1.ProxyPath(member)
}

// Contexts describes the contexts to write into a kubeconfig, one for each member.
type Contexts struct {
	Members []string
	// Prefix is put before a member's name to name its context and its cluster.
	Prefix string
	// Host is how the user reaches the host.
	Host *clientcmdapi.Cluster
	// User names the kubeconfig's entry with the user's credential for the host.
	User string
	// Namespace is that of new contexts. Those that exist get it too if ReplaceNamespace is set.
	Namespace        string
	ReplaceNamespace bool
}

// AddTo writes the contexts into a kubeconfig. It replaces only entries that lead to the same member.
func (c Contexts) AddTo(config *clientcmdapi.Config) error {
	for _, member := range c.Members {
		name := c.Prefix + member
		cluster := c.Host.DeepCopy()
		cluster.LocationOfOrigin = ""
		cluster.Server = Address(c.Host.Server, member)
		context := &clientcmdapi.Context{Cluster: name, AuthInfo: c.User, Namespace: c.Namespace}

		if old := config.Clusters[name]; old != nil {
			if old.Server != cluster.Server {
				return fmt.Errorf("the kubeconfig has another cluster named %s, at %s", name, old.Server)
			}
			cluster.LocationOfOrigin = old.LocationOfOrigin
		}
		if old := config.Contexts[name]; old != nil {
			if old.Cluster != name {
				return fmt.Errorf("the kubeconfig has another context named %s", name)
			}
			context.LocationOfOrigin = old.LocationOfOrigin
			if !c.ReplaceNamespace {
				context.Namespace = old.Namespace
			}
		}
		config.Clusters[name] = cluster
		config.Contexts[name] = context
	}
	return nil
}

// HasOnlyMembers reports whether all clusters of a kubeconfig are members behind a proxy.
func HasOnlyMembers(config *clientcmdapi.Config) bool {
	for _, cluster := range config.Clusters {
		if !strings.Contains(cluster.Server, "/apis/"+v1alpha1.GroupName+"/") {
			return false
		}
	}
	return true
}

// ClusterOf returns the entry of a kubeconfig for a client's address. Files are named, and not read in.
func ClusterOf(config *rest.Config) *clientcmdapi.Cluster {
	return &clientcmdapi.Cluster{
		Server:                   config.Host,
		TLSServerName:            config.ServerName,
		InsecureSkipTLSVerify:    config.Insecure,
		CertificateAuthority:     config.CAFile,
		CertificateAuthorityData: config.CAData,
		DisableCompression:       config.DisableCompression,
	}
}

// UserOf returns the entry of a kubeconfig for a client's credential. Files are named, so that their renewals count.
func UserOf(config *rest.Config) *clientcmdapi.AuthInfo {
	user := &clientcmdapi.AuthInfo{
		ClientCertificate:     config.CertFile,
		ClientCertificateData: config.CertData,
		ClientKey:             config.KeyFile,
		ClientKeyData:         config.KeyData,
		TokenFile:             config.BearerTokenFile,
		Username:              config.Username,
		Password:              config.Password,
		Impersonate:           config.Impersonate.UserName,
		ImpersonateUID:        config.Impersonate.UID,
		ImpersonateGroups:     config.Impersonate.Groups,
		ImpersonateUserExtra:  config.Impersonate.Extra,
		AuthProvider:          config.AuthProvider,
		Exec:                  config.ExecProvider,
	}
	if user.TokenFile == "" {
		user.Token = config.BearerToken
	}
	return user
}
