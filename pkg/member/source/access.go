package source

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/tidwall/gjson"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Access is a way into a member. Every source is turned into a kubeconfig, so that a single check can refuse what no
// credential may do.
type Access struct {
	Kubeconfig []byte
	// Plugin, if set, is a program that the server's own flags name, and that the kubeconfig may therefore run.
	Plugin string
}

// Failure is why a source gives no access. It quotes no credential.
type Failure struct {
	// Reason is one of those of a MemberCluster's Ready condition.
	Reason, Message string
}

// Error returns the message.
func (f *Failure) Error() string { return f.Message }

func fail(reason, format string, arguments ...any) error {
	return &Failure{reason, fmt.Sprintf(format, arguments...)}
}

// AccessTo returns the way into the member of a source. An error is a *Failure, or ErrNotListed.
func (c *Config) AccessTo(from v1alpha1.Source, read Reader) (Access, error) {
	if !c.Lists(from) {
		return Access{}, fail(v1alpha1.ReasonSourceUnavailable,
			"the server's --member-source does not list the kind and the namespace of %s", Describe(from))
	}
	object, err := read(KindOf(from.Kind), from.Namespace, from.Name)
	kind, name := CredentialOf(from)
	credential := object
	gone := err == nil && object == ""
	// A credential that is a separate object can be used even while its source cannot be listed.
	if kind != KindOf(from.Kind) && !gone && !errors.Is(err, ErrNotListed) {
		found, readErr := read(kind, from.Namespace, name)
		if err == nil || found != "" || errors.Is(readErr, ErrNotListed) {
			credential = found
			err = readErr
		}
	}
	switch {
	case errors.Is(err, ErrNotListed):
		return Access{}, err
	case err != nil:
		return Access{}, fail(v1alpha1.ReasonSourceUnavailable, "%s cannot be read: %v", Describe(from), err)
	case gone:
		return Access{}, fail(v1alpha1.ReasonSourceUnavailable,
			"%s is gone; delete the MemberCluster, or give it another way in", Describe(from))
	case from.Kind == v1alpha1.SourceClusterProfile:
		return c.fromProfile(from, object)
	case from.Kind == v1alpha1.SourceSecret:
		return fromArgo(from, object)
	}
	kubeconfig := secretValue(credential, "value")
	if len(kubeconfig) == 0 {
		return Access{}, fail(v1alpha1.ReasonKubeconfigMissing,
			"there is no Secret %s/%s with the key value and the label %s", from.Namespace, name, kind.Selector)
	}
	return Access{Kubeconfig: kubeconfig}, nil
}

func secretValue(secret, key string) []byte {
	value, _ := base64.StdEncoding.DecodeString(gjson.Get(secret, "data."+key).Str) // The host has encoded it.
	return value
}

func kubeconfigOf(cluster clientcmdv1.Cluster, user clientcmdv1.AuthInfo) []byte {
	const name = "source"
	context := clientcmdv1.Context{Cluster: name, AuthInfo: name}
	kubeconfig, _ := json.Marshal(clientcmdv1.Config{ // Its parts were decoded from JSON, so it encodes.
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters:  []clientcmdv1.NamedCluster{{Name: name, Cluster: cluster}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: user}},
		Contexts:  []clientcmdv1.NamedContext{{Name: name, Context: context}},
	})
	return kubeconfig
}

// argoConfig is the key config of Argo CD's Secret.
type argoConfig struct {
	Username, Password, BearerToken, ProxyURL string

	TLSClientConfig struct {
		Insecure                  bool
		ServerName                string
		CertData, KeyData, CAData []byte
	}
	ExecProviderConfig *struct {
		Command, APIVersion string
		Args                []string
		Env                 map[string]string
	}
	AWSAuthConfig *struct{}
}

func (c *argoConfig) hasCredential() bool {
	signsIn := c.BearerToken != "" || c.Username != ""
	return signsIn || c.TLSClientConfig.CertData != nil || c.ExecProviderConfig != nil
}

func fromArgo(from v1alpha1.Source, secret string) (Access, error) {
	if err := Distrust(from, secret); err != nil {
		return Access{}, fail(v1alpha1.ReasonSourceUnavailable, "%s is not used: %v", Describe(from), err)
	}
	var config argoConfig
	server := string(secretValue(secret, "server"))
	err := json.Unmarshal(secretValue(secret, "config"), &config)
	switch {
	case err != nil || server == "":
		return Access{}, fail(v1alpha1.ReasonKubeconfigInvalid,
			"%s needs the key server, and JSON under the key config", Describe(from))
	case config.AWSAuthConfig != nil:
		return Access{}, fail(v1alpha1.ReasonKubeconfigInvalid,
			"%s has an awsAuthConfig, which only Argo CD can use; "+
				"give it an execProviderConfig, or join the member in another way", Describe(from))
	case !config.hasCredential():
		// For its own cluster, Argo CD uses its pod's token. The server's must not stand in for that.
		return Access{}, fail(v1alpha1.ReasonKubeconfigMissing,
			"%s has no credential; join the member in another way", Describe(from))
	}
	trust := config.TLSClientConfig
	user := clientcmdv1.AuthInfo{
		Token:                 config.BearerToken,
		Username:              config.Username,
		Password:              config.Password,
		ClientCertificateData: trust.CertData,
		ClientKeyData:         trust.KeyData,
	}
	if plugin := config.ExecProviderConfig; plugin != nil {
		user.Exec = &clientcmdv1.ExecConfig{
			Command:    plugin.Command,
			Args:       plugin.Args,
			APIVersion: plugin.APIVersion,
			Env:        variables(plugin.Env),
		}
	}
	cluster := clientcmdv1.Cluster{
		Server:                   server,
		TLSServerName:            trust.ServerName,
		InsecureSkipTLSVerify:    trust.Insecure,
		CertificateAuthorityData: trust.CAData,
		ProxyURL:                 config.ProxyURL,
	}
	return Access{Kubeconfig: kubeconfigOf(cluster, user)}, nil
}

// variables lists environment variables by name, so that the same source always gives the same kubeconfig.
func variables(byName map[string]string) (sorted []clientcmdv1.ExecEnvVar) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		sorted = append(sorted, clientcmdv1.ExecEnvVar{Name: name, Value: byName[name]})
	}
	return sorted
}
