package node

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

// patience bounds each wait. The node's one CPU is emulated.
const patience = 5 * time.Minute

// shell runs command lines as an administrator would, with flotilla, kubectl and helm, in the node's network.
// $ROOT is the checkout.
type shell struct {
	dir string
	env []string
}

func newShell(t *testing.T) *shell {
	t.Helper()
	root, err := fleet.Root()
	must(t, err)
	bin := t.TempDir()
	program, err := fleet.Program("flotilla")
	must(t, err)
	must(t, os.Symlink(program, filepath.Join(bin, "flotilla")))
	for _, name := range []string{"kubectl", "helm"} {
		tool, err := fleet.Tool(name, "")
		must(t, err)
		must(t, os.Symlink(tool, filepath.Join(bin, name)))
	}
	s := &shell{dir: t.TempDir(), env: fleet.KubectlEnv(machine.Kubeconfig)}
	s.set("ROOT", root)
	s.set("HOME", t.TempDir())
	s.set("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	return s
}

func (s *shell) set(name, value string) { s.env = append(s.env, name+"="+value) }

// try returns an error unless the script exits with the code and prints each text.
func (s *shell) try(ctx context.Context, code int, script string, texts ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = s.dir, s.env
	out, err := machine.Run(cmd)
	if cmd.ProcessState.ExitCode() != code {
		return "", fmt.Errorf("$ %s\n%s\nwant the exit code %d, got %s", script, out, code, fmt.Sprint(err))
	}
	for _, text := range texts {
		if !strings.Contains(string(out), text) {
			return "", fmt.Errorf("$ %s\n%s\ndoes not print %q", script, out, text)
		}
	}
	return string(out), nil
}

func (s *shell) exits(t *testing.T, code int, script string, texts ...string) string {
	t.Helper()
	out, err := s.try(t.Context(), code, script, texts...)
	must(t, err)
	t.Logf("$ %s\n%s", script, out)
	return out
}

func (s *shell) run(t *testing.T, script string, texts ...string) string {
	t.Helper()
	return s.exits(t, 0, script, texts...)
}

// until repeats a script until it succeeds and prints each text.
func (s *shell) until(t *testing.T, script string, texts ...string) {
	t.Helper()
	var out string
	eventually(t, func() (err error) {
		out, err = s.try(t.Context(), 0, script, texts...)
		return err
	})
	t.Logf("$ %s\n%s", script, out)
}

// explainFailure prints what a person would look at first, if the test has failed.
func (s *shell) explainFailure(t *testing.T) {
	if !t.Failed() {
		return
	}
	out, err := s.try(context.Background(), 0, `set +e
		kubectl get pods -A -o wide
		kubectl get events -A --field-selector type=Warning | grep -v MissingClusterDNS | tail -30
		kubectl logs -n flotilla-system deployment/flotilla --tail 30
		flotilla status
		true`)
	t.Log(out, err)
	console, err := machine.Console()
	t.Log("The node's console ends:\n", console[max(0, len(console)-4000):], err)
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	var last error
	err := wait.PollUntilContextTimeout(t.Context(), time.Second, patience, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		t.Fatalf("%v: %v", err, last)
	}
}
