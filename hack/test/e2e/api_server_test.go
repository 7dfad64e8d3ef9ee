package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

func TestTheServerSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	program, err := fleet.Program("flotilla-apiserver")
	must(t, err)
	// It takes connections and never answers.
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { must(t, silent.Close()) })
	etcd := "http://" + silent.Addr().String()
	for want, args := range map[string][]string{
		"cannot reach etcd at " + etcd:                 {"--etcd-servers=" + etcd},
		"exactly one of --data-dir and --etcd-servers": nil,
		"--hub-name": {"--data-dir=" + t.TempDir(), "--hub-name=a b"},
	} {
		out, err := exec.CommandContext(t.Context(), program, append(args, "--bind-address=127.0.0.1", "--kubeconfig="+shared.Host.Kubeconfig)...).CombinedOutput()
		if exit := new(exec.ExitError); !errors.As(err, &exit) || exit.ExitCode() != 1 || !strings.Contains(string(out), want) {
			t.Errorf("with %v: %v, and no %q in:\n%s", args, err, want, out)
		}
	}
	out, err := exec.CommandContext(t.Context(), program, "--version").Output()
	if err != nil || !strings.HasPrefix(string(out), "flotilla-apiserver version ") {
		t.Errorf("--version: %v: %s", err, out)
	}
}

func TestWritesAreAuditedInTheirCallersName(t *testing.T) {
	namespace, dir := shared.namespace(t), t.TempDir()
	name, user := apiUser(t, namespace, apiRule("create", "bundles", "bundles/preview"))
	policy, log := filepath.Join(dir, "policy.yaml"), filepath.Join(dir, "audit.log")
	must(t, os.WriteFile(policy, []byte("apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Request, verbs: [create]}]"), 0o600))
	shared.restoreServer(t)
	must(t, shared.Server.Stop())
	must(t, shared.Server.Start(t.Context(), "--audit-policy-file="+policy, "--audit-log-path="+log))

	_, err := user.Bundles(namespace).Create(t.Context(), apiBundle("created", apiSpec(apiConfigMap("a", "b"))), metav1.CreateOptions{})
	must(t, err)
	_, err = user.Bundles(namespace).Preview(t.Context(), "previewed", apiBundle("previewed", apiSpec(apiConfigMap("a", "b"))), metav1.CreateOptions{})
	must(t, err)
	for object, who := range map[string]string{"created": "user", "previewed": "impersonatedUser"} {
		eventually(t, func() error {
			events, err := os.ReadFile(log)
			for event := range bytes.Lines(events) {
				if bytes.Contains(event, fmt.Appendf(nil, `%q:{"username":%q`, who, name)) && bytes.Contains(event, fmt.Appendf(nil, `"name":%q`, object)) {
					return nil
				}
			}
			return errors.Join(err, fmt.Errorf("no event for %s has %s as its %s", object, name, who))
		})
	}
}

func TestTheHubKeepsItsNameAndItsCertificateTrusted(t *testing.T) {
	core := shared.Host.Client.CoreV1()
	system, err := core.Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
	must(t, err)
	record, err := core.ConfigMaps(fleet.Namespace).Get(t.Context(), "flotilla-hub", metav1.GetOptions{})
	must(t, err)
	if record.Data["name"] != string(system.UID) {
		t.Errorf("the hub is called %q, want %q", record.Data["name"], system.UID)
	}

	caBundle := func() string {
		return kubectl(t, shared.Host, "get", "apiservice", fleet.APIService, "-o", "jsonpath={.spec.caBundle}")
	}
	before := caBundle()
	// The host may have marked the API as unavailable in between; a start waits until it has not.
	shared.restoreServer(t)
	must(t, core.Secrets(fleet.Namespace).Delete(t.Context(), "flotilla-serving-cert", metav1.DeleteOptions{}))
	eventually(t, func() error {
		if caBundle() == before {
			return errors.New("the caBundle is still the old one")
		}
		// This makes a new connection that trusts only the caBundle.
		_, err := shared.Server.Get(context.Background(), "/readyz")
		return err
	})
}
