package access

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// SecretKey is the key of the kubeconfig in a Secret that join wrote.
	SecretKey = "kubeconfig"
	// labelMember holds the member's name on such a Secret.
	labelMember = "flotilla.dev/member"
	// entry names the one cluster, user and context of its kubeconfig.
	entry = "member"
)

// SecretName returns the name of the Secret that join writes for a member.
func SecretName(member string) string { return "member-" + member }

// kubeconfigOf returns a kubeconfig that holds the address and the token, and nothing else of the caller's.
// Whoever reads it therefore runs no plugin and reads no file.
func kubeconfigOf(cluster *clientcmdapi.Cluster, token Token) ([]byte, error) {
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{entry: {
			Server:                   cluster.Server,
			TLSServerName:            cluster.TLSServerName,
			InsecureSkipTLSVerify:    cluster.InsecureSkipTLSVerify,
			CertificateAuthorityData: cluster.CertificateAuthorityData,
			ProxyURL:                 cluster.ProxyURL,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{entry: {Token: token.Value}},
		Contexts:       map[string]*clientcmdapi.Context{entry: {Cluster: entry, AuthInfo: entry}},
		CurrentContext: entry,
	})
	if err != nil {
		return nil, fmt.Errorf("encoding the kubeconfig: %w", err)
	}
	return kubeconfig, nil
}

// Secret returns a member's Secret.
func Secret(member string, cluster *clientcmdapi.Cluster, token Token) (*corev1.Secret, error) {
	kubeconfig, err := kubeconfigOf(cluster, token)
	if err != nil {
		return nil, err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: SecretName(member), Labels: map[string]string{labelMember: member}},
		Data:       map[string][]byte{SecretKey: kubeconfig},
	}
	if token.Expires {
		secret.Annotations = map[string]string{v1alpha1.AnnotationRenewToken: "true"}
	}
	return secret, nil
}

// WrittenByJoin reports whether the Secret is one that join may replace and unjoin may delete.
func WrittenByJoin(secret *corev1.Secret) bool {
	return SecretName(secret.Labels[labelMember]) == secret.Name
}

// Stored returns the address and the token in a Secret that join wrote.
func Stored(secret *corev1.Secret) (*clientcmdapi.Cluster, string, error) {
	config, err := clientcmd.Load(secret.Data[SecretKey])
	if err != nil || !hasEntry(config) {
		return nil, "", fmt.Errorf("the Secret %s no longer holds the kubeconfig that join wrote", secret.Name)
	}
	return config.Clusters[entry], config.AuthInfos[entry].Token, nil
}

// hasEntry reports whether a kubeconfig still has the cluster and the user that join wrote.
func hasEntry(config *clientcmdapi.Config) bool {
	cluster := config.Clusters[entry]
	return cluster != nil && cluster.Server != "" && config.AuthInfos[entry] != nil
}

// AsHub returns the hub's own way into a member. It goes field by field, so that
// a Secret that was edited cannot run a plugin or read a file on the caller's machine.
func AsHub(secret *corev1.Secret) (*rest.Config, error) {
	cluster, token, err := Stored(secret)
	if err != nil {
		return nil, err
	}
	config := &rest.Config{
		Host:        cluster.Server,
		BearerToken: token,
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: cluster.TLSServerName,
			Insecure:   cluster.InsecureSkipTLSVerify,
			CAData:     cluster.CertificateAuthorityData,
		},
	}
	if cluster.ProxyURL != "" {
		proxy, err := url.Parse(cluster.ProxyURL)
		if err != nil {
			return nil, errors.New("its proxy-url is not a URL")
		}
		config.Proxy = http.ProxyURL(proxy)
	}
	return config, nil
}
