package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// shell runs command lines as a user would, with the real flotilla and kubectl, in a folder of its own.
type shell struct {
	dir string
	env []string
}

func newShell(t *testing.T, kubeconfig string) *shell {
	t.Helper()
	program, err := fleet.Program("flotilla")
	must(t, err)
	kubectl, err := fleet.Tool("kubectl", "")
	must(t, err)
	bin := t.TempDir()
	for name, target := range map[string]string{"flotilla": program, "kubectl-flotilla": program, "kubectl": kubectl} {
		must(t, os.Symlink(target, filepath.Join(bin, name)))
	}
	env := append(fleet.KubectlEnv(kubeconfig), "HOME="+t.TempDir(), "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	return &shell{dir: t.TempDir(), env: env}
}

// with sets a variable for the command lines.
func (s *shell) with(name, value string) *shell {
	s.env = append(s.env, name+"="+value)
	return s
}

func (s *shell) write(t *testing.T, name, text string) {
	t.Helper()
	path := filepath.Join(s.dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
}

func (s *shell) command(ctx context.Context, script string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = s.dir, s.env
	return cmd
}

// try returns an error unless the script exits with code and prints every wanted text, in any spacing.
func (s *shell) try(ctx context.Context, code int, script string, wanted ...string) (string, error) {
	cmd := s.command(ctx, script)
	out, err := cmd.CombinedOutput()
	if exit := new(exec.ExitError); err != nil && !errors.As(err, &exit) {
		return "", err
	}
	if got := cmd.ProcessState.ExitCode(); got != code {
		return "", fmt.Errorf("$ %s\nexits with %d, want %d:\n%s", script, got, code, out)
	}
	if bytes.ContainsRune(out, '\x1b') {
		return "", fmt.Errorf("$ %s\nprints colour into a pipe: %q", script, out)
	}
	for _, want := range wanted {
		if !strings.Contains(strings.Join(strings.Fields(string(out)), " "), strings.Join(strings.Fields(want), " ")) {
			return "", fmt.Errorf("$ %s\ndoes not print %q:\n%s", script, want, out)
		}
	}
	return string(out), nil
}

func (s *shell) exits(t *testing.T, code int, script string, wanted ...string) string {
	t.Helper()
	out, err := s.try(t.Context(), code, script, wanted...)
	must(t, err)
	t.Logf("$ %s\n%s", script, out)
	return out
}

func (s *shell) run(t *testing.T, script string, wanted ...string) string {
	t.Helper()
	return s.exits(t, 0, script, wanted...)
}

// until repeats a script until it succeeds and prints what is wanted.
func (s *shell) until(t *testing.T, script string, wanted ...string) {
	t.Helper()
	var out string
	eventually(t, func() (err error) {
		out, err = s.try(t.Context(), 0, script, wanted...)
		return err
	})
	t.Logf("$ %s\n%s", script, out)
}

// cliApp is a Deployment with an image, and its ConfigMap.
func cliApp(image string) string {
	return `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: "` + image + `"}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {value: one}
`
}

// workloadOf describes cliApp in a member. It changes if anything is created again or a pod restarts.
func workloadOf(t *testing.T, member *fleet.Cluster, namespace string) string {
	t.Helper()
	pods, err := member.Client.CoreV1().Pods(namespace).List(t.Context(), metav1.ListOptions{})
	must(t, err)
	deployment, err := member.Client.AppsV1().Deployments(namespace).Get(t.Context(), "web", metav1.GetOptions{})
	must(t, err)
	settings, err := member.Client.CoreV1().ConfigMaps(namespace).Get(t.Context(), "settings", metav1.GetOptions{})
	must(t, err)
	spec, err := json.Marshal(deployment.Spec)
	must(t, err)
	description := fmt.Sprint(deployment.UID, deployment.DeletionTimestamp, string(spec), settings.UID)
	for _, pod := range pods.Items {
		description += fmt.Sprint(" ", pod.UID, pod.DeletionTimestamp)
	}
	return description
}

// tunnel is an HTTP proxy that leads to one member, under a name that nothing else resolves.
type tunnel struct {
	// kubeconfig is an administrator's, with the tunnel as its proxy-url.
	kubeconfig string
	// cut breaks off what is open, and refuses what is new, until mend.
	cut, mend func()
}

func newTunnel(t *testing.T, member *fleet.Cluster) *tunnel {
	t.Helper()
	address := strings.TrimPrefix(member.Config.Host, "https://")
	var open atomic.Pointer[context.Context]
	tun := &tunnel{kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	tun.mend = func() {
		ctx, cancel := context.WithCancel(t.Context())
		open.Store(&ctx)
		tun.cut = cancel
	}
	tun.mend()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		ctx := *open.Load()
		upstream, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer upstream.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		defer context.AfterFunc(ctx, func() { _ = upstream.Close() })()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(upstream, client) }()
		_, _ = io.Copy(client, upstream)
	}))
	t.Cleanup(proxy.Close)

	config, err := clientcmd.LoadFromFile(member.Kubeconfig)
	must(t, err)
	host, _, err := net.SplitHostPort(address)
	must(t, err)
	for _, cluster := range config.Clusters {
		cluster.Server, cluster.TLSServerName, cluster.ProxyURL = "https://member.invalid", host, proxy.URL
	}
	must(t, clientcmd.WriteToFile(*config, tun.kubeconfig))
	return tun
}
