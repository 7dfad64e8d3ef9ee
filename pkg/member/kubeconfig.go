package member

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Kubeconfig is the Route through a kubeconfig.
type Kubeconfig struct {
	Data []byte
	// Secret names the Secret that holds it, as namespace/name.
	Secret string
	// Renewable is true if its ServiceAccount token is to be replaced before it expires.
	Renewable bool
}

func kubeconfigIn(secret *corev1.Secret, key string) (Route, error) {
	k := Kubeconfig{
		Data:      secret.Data[key],
		Secret:    secret.Namespace + "/" + secret.Name,
		Renewable: secret.Annotations[v1alpha1.AnnotationRenewToken] == "true",
	}
	if len(k.Data) == 0 {
		return nil, Fail(v1alpha1.ReasonKubeconfigMissing, "Secret %s has no key %q", k.Secret, key)
	}
	return k, nil
}

// Config implements Route.
func (k Kubeconfig) Config(options Options) (*rest.Config, error) {
	return ParseKubeconfig(k.Data, options.AllowExec)
}

// SameConnection implements Route.
func (k Kubeconfig) SameConnection(other Route) bool {
	o, ok := other.(Kubeconfig)
	return ok && bytes.Equal(k.Data, o.Data)
}

// Renew implements Route. The old token stays valid, so a failure leaves time to try again.
func (k Kubeconfig) Renew(ctx context.Context, client *Client) ([]byte, error) {
	if !k.Renewable {
		return nil, nil
	}
	return client.renewToken(ctx, k.Data, time.Now())
}

// String implements Route.
func (k Kubeconfig) String() string { return "the kubeconfig in Secret " + k.Secret }

// ParseKubeconfig returns the client configuration of a kubeconfig's current
// context. It refuses one that would have the server read a file, or run a
// program that is not in allowExec. Its errors never quote a credential.
func ParseKubeconfig(data []byte, allowExec []string) (*rest.Config, error) {
	kubeconfig, user, err := load(data)
	if err != nil {
		return nil, err
	}
	cluster := kubeconfig.Clusters[kubeconfig.Contexts[kubeconfig.CurrentContext].Cluster]
	for _, file := range []struct{ field, path, inline string }{
		{"certificate-authority", cluster.CertificateAuthority, "certificate-authority-data"},
		{"client-certificate", user.ClientCertificate, "client-certificate-data"},
		{"client-key", user.ClientKey, "client-key-data"},
		{"tokenFile", user.TokenFile, "token"},
	} {
		if file.path != "" {
			return nil, fmt.Errorf("%s names a file, which the server does not read: use %s", file.field, file.inline)
		}
	}
	if user.AuthProvider != nil {
		return nil, errors.New("auth-provider is not supported: use a token or a client certificate")
	}
	if err := checkExec(user.Exec, allowExec); err != nil {
		return nil, err
	}
	loader := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, "", &clientcmd.ConfigOverrides{}, nil)
	config, err := loader.ClientConfig()
	if err != nil {
		// The cause can quote a proxy URL, with its password.
		return nil, errors.New(
			"the current context is incomplete or contradictory: check its server, proxy-url and user")
	}
	return config, nil
}

// load parses a kubeconfig, reduced to its current context, and returns that context's user.
func load(data []byte) (*clientcmdapi.Config, *clientcmdapi.AuthInfo, error) {
	kubeconfig, err := clientcmd.Load(data)
	if err != nil {
		return nil, nil, errors.New("it does not parse as a kubeconfig")
	}
	if kubeconfig.CurrentContext == "" && len(kubeconfig.Contexts) == 1 {
		for name := range kubeconfig.Contexts {
			kubeconfig.CurrentContext = name
		}
	}
	if err := clientcmdapi.MinifyConfig(kubeconfig); err != nil {
		return nil, nil, err
	}
	context := kubeconfig.Contexts[kubeconfig.CurrentContext]
	user := kubeconfig.AuthInfos[context.AuthInfo]
	if user == nil || kubeconfig.Clusters[context.Cluster] == nil {
		return nil, nil, errors.New("the current context needs a cluster and a user")
	}
	return kubeconfig, user, nil
}

// loaderVariables would make an allowed plugin run some other code.
var loaderVariables = []string{
	"PATH", "LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT", "BASH_ENV", "ENV", "PYTHONPATH", "NODE_OPTIONS",
}

func checkExec(plugin *clientcmdapi.ExecConfig, allowed []string) error {
	if plugin == nil {
		return nil
	}
	if !slices.Contains(allowed, plugin.Command) {
		return fmt.Errorf("exec runs %q, which the server's --allow-exec does not list", plugin.Command)
	}
	for _, variable := range plugin.Env {
		if slices.Contains(loaderVariables, variable.Name) {
			return fmt.Errorf("exec may not set %s", variable.Name)
		}
	}
	plugin.InteractiveMode = clientcmdapi.NeverExecInteractiveMode
	return nil
}
