package e2e

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestOldAndNewHostsServeOldAndNewMembers(t *testing.T) {
	t.Parallel()
	oldest := "v" + fleet.OldestKubernetes[:strings.LastIndex(fleet.OldestKubernetes, ".")+1]
	t.Run("new host", func(t *testing.T) { deliverExample(t, shared, oldest) })
	t.Run("old host, with a given serving certificate", func(t *testing.T) {
		chain, key, err := cert.GenerateSelfSignedCertKey("flotilla."+fleet.Namespace+".svc", nil, nil)
		must(t, err)
		h := newHub(t, fleet.Options{
			HostVersion: fleet.OldestKubernetes,
			Borrow:      shared.Members,
			Values:      map[string]any{"tls": map[string]any{"secret": "serving", "caBundle": string(chain)}},
			Secrets:     map[string]map[string][]byte{"serving": {"tls.crt": chain, "tls.key": key}},
		})
		version, err := h.Host.Client.Discovery().ServerVersion()
		must(t, err)
		if !strings.HasPrefix(version.GitVersion, oldest) {
			t.Fatalf("the host runs %s, want %sx", version.GitVersion, oldest)
		}
		deliverExample(t, h, oldest)
		if lines := h.logLines(t, "forbidden"); len(lines) > 0 {
			t.Errorf("the log has:\n%s", strings.Join(lines, "\n"))
		}
	})
}

// deliverExample takes the demo's app through its life: delivered, repaired, removed with its namespace.
func deliverExample(t *testing.T, h *hub, oldest string) {
	if version := h.waitMember(t, "us-1", v1alpha1.ReasonConnected).Status.KubernetesVersion; !strings.HasPrefix(version, oldest) {
		t.Fatalf("us-1 runs %s, want %sx", version, oldest)
	}
	example, err := os.ReadFile("../../../artifacts/examples/hello/bundle.yaml")
	must(t, err)
	namespace := h.namespace(t)
	kubectlApply(t, h.Host, string(example), "-n", namespace)
	h.waitReady(t, namespace, "hello")

	greetings := map[string]string{"eu": "Hello, Europe!", "us": "Hello, world!"}
	for _, member := range h.Members {
		waitField(t, member, deployments, namespace, "hello", 2, "status", "readyReplicas")
		must(t, member.Client.CoreV1().ConfigMaps(namespace).Delete(t.Context(), "hello", metav1.DeleteOptions{}))
		waitField(t, member, configMaps, namespace, "hello", greetings[member.Labels["region"]], "data", "index.html")
	}

	must(t, h.Host.Client.CoreV1().Namespaces().Delete(t.Context(), namespace, metav1.DeleteOptions{}))
	waitGone(t, h.Host, corev1.SchemeGroupVersion.WithResource("namespaces"), "", namespace)
	for _, member := range h.Members {
		waitGone(t, member, deployments, namespace, "hello")
	}
}
