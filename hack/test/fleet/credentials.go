package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

const tokenLifetime = 365 * 24 * time.Hour

// User returns a client configuration, and the path of a kubeconfig, with which the cluster knows the
// caller as that user in those groups. It grants nothing.
func (c *Cluster) User(name string, groups ...string) (*rest.Config, string, error) {
	pair, err := c.ca.issue(name, groups...)
	if err != nil {
		return nil, "", err
	}
	data, err := c.kubeconfig(c.url(), &clientcmdapi.AuthInfo{ClientCertificateData: pair.cert, ClientKeyData: pair.key})
	if err != nil {
		return nil, "", err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(data)
	if err != nil {
		return nil, "", err
	}
	if config.QPS = -1; c.network != nil {
		config.Dial = c.network.dial
	}
	config.WarningHandler = rest.NoWarnings{}
	file, err := os.CreateTemp(c.dir, "*.kubeconfig")
	if err != nil {
		return nil, "", err
	}
	_, err = file.Write(data)
	return config, file.Name(), errors.Join(err, file.Close())
}

// ServiceAccountKubeconfig returns a kubeconfig with a new token of an existing ServiceAccount. It
// leads through the cluster's Proxy, if there is one.
func (c *Cluster) ServiceAccountKubeconfig(ctx context.Context, namespace, name string) ([]byte, error) {
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime.Seconds()))},
	}
	request, err := c.Client.CoreV1().ServiceAccounts(namespace).CreateToken(ctx, name, request, metav1.CreateOptions{})
	if err != nil {
		return nil, fmt.Errorf("getting a token of %s/%s in %s: %w", namespace, name, c.Name, err)
	}
	server := c.url()
	if c.Proxy != nil {
		server = c.Proxy.URL
	}
	return c.kubeconfig(server, &clientcmdapi.AuthInfo{Token: request.Status.Token})
}

func (c *Cluster) url() string { return "https://" + c.port.address() }

func (c *Cluster) kubeconfig(server string, user *clientcmdapi.AuthInfo) ([]byte, error) {
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{c.Name: {Server: server, CertificateAuthorityData: c.ca.pem}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{c.Name: user},
		Contexts:       map[string]*clientcmdapi.Context{c.Name: {Cluster: c.Name, AuthInfo: c.Name}},
		CurrentContext: c.Name,
	})
}

// writeKubeconfig merges the administrators' kubeconfigs. The first, the host's, gives the current context.
func (f *Fleet) writeKubeconfig() error {
	rules := clientcmd.ClientConfigLoadingRules{Precedence: []string{f.Host.Kubeconfig}}
	for _, member := range f.Members {
		rules.Precedence = append(rules.Precedence, member.Kubeconfig)
	}
	merged, err := rules.Load()
	if err != nil {
		return err
	}
	return clientcmd.WriteToFile(*merged, f.Kubeconfig)
}
