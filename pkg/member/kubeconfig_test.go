package member

import (
	"fmt"
	"strings"
	"testing"
)

func TestAKubeconfigMayNotReadFilesOrRunPrograms(t *testing.T) {
	const plugin = "exec: {apiVersion: client.authentication.k8s.io/v1, interactiveMode: Always, command: %s, env: [{name: %s, value: x}]}"
	for _, c := range []struct{ cluster, user, want string }{
		{user: "token: s3cret"},
		{cluster: "proxy-url: 'http://127.0.0.1:1'", user: "token: s3cret"},
		{user: fmt.Sprintf(plugin, "allowed", "PROFILE")},
		{user: fmt.Sprintf(plugin, "/tmp/allowed", "PROFILE"), want: "--allow-exec"},
		{user: fmt.Sprintf(plugin, "allowed", "LD_PRELOAD"), want: "LD_PRELOAD"},
		{user: "auth-provider: {name: oidc}", want: "auth-provider"},
		{user: "tokenFile: token", want: "tokenFile"},
		{user: "client-certificate: tls.crt", want: "client-certificate-data"},
		{user: "client-key: tls.key", want: "client-key-data"},
		{cluster: "certificate-authority: ca.crt", user: "token: s3cret", want: "certificate-authority-data"},
		{cluster: "proxy-url: 'ftp://me:s3cret@proxy'", user: "token: s3cret", want: "proxy-url"},
		{user: "token: [s3cret", want: "does not parse"},
	} {
		// The context that is not current plays no part.
		kubeconfig := fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: here
contexts: [{name: here, context: {cluster: c, user: u}}, {name: other, context: {cluster: c, user: other}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1", %s}}]
users: [{name: u, user: {%s}}, {name: other, user: {tokenFile: token}}]`, c.cluster, c.user)
		_, err := ParseKubeconfig([]byte(kubeconfig), []string{"allowed"})
		if (err == nil) != (c.want == "") || !strings.Contains(fmt.Sprint(err), c.want) || strings.Contains(fmt.Sprint(err), "s3cret") {
			t.Errorf("%s %s: got %v, want %q", c.cluster, c.user, err, c.want)
		}
	}
}
