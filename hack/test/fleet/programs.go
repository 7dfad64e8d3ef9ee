package fleet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

// Root returns the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "hack", "tools.sh")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the local fleet must be run from inside a checkout of Flotilla")
}

// Tool returns the path of a program that hack/tools.sh knows, installing it if need be. The
// version is for the Kubernetes programs; empty means the default.
func Tool(name, version string) (string, error) {
	return locate(name+"@"+version, func(root string) (string, error) {
		out, err := output(exec.Command(filepath.Join(root, "hack", "tools.sh"), name, version))
		return strings.TrimSpace(out), err
	})
}

// Program returns the path of "flotilla-apiserver", "flotilla-agent" or "flotilla". It is taken from the folder that
// FLOTILLA_BIN names, or else built into .bin, once in the life of this process.
func Program(name string) (string, error) {
	return locate(name, func(root string) (string, error) {
		if dir := os.Getenv("FLOTILLA_BIN"); dir != "" {
			return exec.LookPath(filepath.Join(dir, name))
		}
		path := filepath.Join(root, ".bin", name)
		build := exec.Command("go", "build", "-o", path, "./cmd/"+name)
		build.Dir = root
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		_, err := output(build)
		return path, err
	})
}

// located holds a func() (string, error) for each program that has been asked for.
var located sync.Map

func locate(key string, find func(root string) (string, error)) (string, error) {
	once, _ := located.LoadOrStore(key, sync.OnceValues(func() (string, error) {
		root, err := Root()
		if err != nil {
			return "", err
		}
		return find(root)
	}))
	return once.(func() (string, error))()
}

// Kubectl runs the real kubectl with a kubeconfig file and returns its standard output. The error
// holds its standard error, and wraps an *exec.ExitError.
func Kubectl(ctx context.Context, kubeconfig, stdin string, args ...string) (string, error) {
	path, err := Tool("kubectl", "")
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(), KubectlEnv(kubeconfig)...)
	cmd.Stdin = strings.NewReader(stdin)
	return output(cmd)
}

// KubectlEnv returns the settings that point kubectl, or a program like it, at a kubeconfig file and
// keep it away from the user's own cache and preferences.
func KubectlEnv(kubeconfig string) []string {
	return []string{
		"KUBECONFIG=" + kubeconfig,
		"KUBECACHEDIR=" + filepath.Join(filepath.Dir(kubeconfig), "kubectl-cache"),
		"KUBERC=off",
	}
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), err
}
