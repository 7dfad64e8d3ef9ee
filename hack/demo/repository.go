package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
)

// placeholder stands in the files for the repository's address, whose port is new with each run.
const placeholder = "https://git.example.com/demo.git"

const integration = `
apiVersion: v1
kind: Secret
metadata: {name: git, namespace: ` + fleet.Namespace + `}
stringData: {username: %q, password: %q, ca.crt: %q}
---
apiVersion: federation.flotilla.dev/v1alpha1
kind: Integration
metadata: {name: git}
spec:
  type: GitRepository
  url: %q
  secretRef: {name: git}
  namespaceSelector: {}
`

// startRepository serves a repository with the demo's files on loopback, and gives the hub its password.
func startRepository(ctx context.Context, f *fleet.Fleet) (_ *sources.Repository, remove func(), _ error) {
	dir, err := os.MkdirTemp("", "flotilla-demo-")
	if err != nil {
		return nil, nil, err
	}
	server, err := sources.StartServer(dir)
	if err != nil {
		return nil, nil, errors.Join(err, os.RemoveAll(dir))
	}
	remove = func() {
		server.Stop()
		_ = os.RemoveAll(dir) // It is a temporary folder.
	}
	repository, err := fill(server)
	if err == nil {
		manifests := fmt.Sprintf(integration, server.Username, server.Password, server.CA, server.URL)
		_, err = fleet.Kubectl(ctx, f.Host.Kubeconfig, manifests, "create", "-f", "-")
	}
	if err != nil {
		remove()
		return nil, nil, err
	}
	return repository, remove, nil
}

// fill makes the repository, with its first commit.
func fill(server *sources.Server) (*sources.Repository, error) {
	repository, err := server.NewRepository("demo")
	if err != nil {
		return nil, err
	}
	// The user's commits then work on a machine where git has no name for them.
	for key, value := range map[string]string{"user.name": "Demo User", "user.email": "demo@example.com"} {
		if _, err := repository.Git("config", key, value); err != nil {
			return nil, err
		}
	}
	files := sources.Files{}
	folder := os.DirFS("hack/demo/repository")
	err = fs.WalkDir(folder, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(folder, path)
		files[path] = strings.ReplaceAll(string(text), placeholder, repository.URL)
		return err
	})
	if err != nil {
		return nil, err
	}
	_, err = repository.Commit("Describe the fleet", files)
	return repository, err
}

func upgradeCheckout(repository *sources.Repository) error {
	const path = "apps/checkout/deployment.yaml"
	text, err := os.ReadFile(filepath.Join(repository.Dir, path))
	if err != nil {
		return err
	}
	upgraded := strings.ReplaceAll(string(text), "checkout:2.3", "checkout:2.4")
	_, err = repository.Commit("Upgrade checkout to 2.4", sources.Files{path: upgraded})
	return err
}
