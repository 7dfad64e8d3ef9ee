package fleet

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"
)

func TestPlainManifestsMatchTheChart(t *testing.T) {
	want, err := output(exec.Command("../../manifests.sh"))
	must(t, err)
	got, err := os.ReadFile("../../../artifacts/install.yaml")
	must(t, err)
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf("artifacts/install.yaml is stale; run make generate:\n%s", diff)
	}
}

func TestChartRendersTheSameBytesEveryTime(t *testing.T) {
	for _, values := range []string{
		`{}`,
		`{replicas: 3, etcd: {servers: ["https://a:2379", "https://b:2379"], tlsSecret: etcd}, encryptionSecret: keys,
		  tls: {secret: serving, caBundle: pem}, hostNetwork: true, port: 9443, hubName: hub, memberInflight: 8,
		  allowExec: [plugin], fromHost: [{apiGroups: [""], resources: [limitranges]}], nodeSelector: {a: b, c: d}}`,
	} {
		first, err := render(t, values)
		must(t, err)
		second, err := render(t, values)
		must(t, err)
		if diff := cmp.Diff(first, second); diff != "" {
			t.Errorf("%s:\n%s", values, diff)
		}
		for _, banned := range []string{"insecureSkipTLSVerify", "aggregate-to-"} {
			if strings.Contains(first, banned) {
				t.Errorf("%s renders %s", values, banned)
			}
		}
	}
}

func TestChartRefusesValuesThatCannotWork(t *testing.T) {
	for values, want := range map[string]string{
		`{replicas: 2}`:                    "needs etcd.servers",
		`{etcd: {tlsSecret: etcd}}`:        "needs etcd.servers",
		`{tls: {secret: serving}}`:         "needs tls.caBundle",
		`{tls: {caBundle: pem}}`:           "needs tls.secret",
		`{encryptoinSecret: secret}`:       "encryptoinSecret",
		`{port: 10250, hostNetwork: true}`: "the kubelet's",
		`{port: 70000}`:                    "port",
	} {
		if _, err := render(t, values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", values, err, want)
		}
	}
}

// The control plane of a private GKE cluster reaches pods only at 443 and 10250.
func TestChartPicksAPortThatFirewallsLetThroughAndThatIsFree(t *testing.T) {
	for values, port := range map[string]string{`{}`: "10250", `{hostNetwork: true}`: "8443", `{port: 9443}`: "9443"} {
		manifests, err := render(t, values)
		must(t, err)
		if !strings.Contains(manifests, "--secure-port="+port) || !strings.Contains(manifests, "containerPort: "+port) {
			t.Errorf("%s does not give the port %s", values, port)
		}
	}
}

func render(t *testing.T, text string) (string, error) {
	t.Helper()
	var values map[string]any
	must(t, yaml.Unmarshal([]byte(text), &values))
	return RenderChart(t.Context(), values)
}
