package fleet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// ArgoNamespace is where Argo CD looks for its settings and its Applications.
const ArgoNamespace = "argocd"

const argoCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.argoproj.io}
spec:
  group: argoproj.io
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
---`

const argoSettings = `
apiVersion: v1
kind: Namespace
metadata: {name: argocd}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}
stringData: {server.secretkey: unused}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default, namespace: argocd}
spec: {sourceRepos: ["*"], destinations: [{server: "*", namespace: "*"}], clusterResourceWhitelist: [{group: "*", kind: "*"}]}
`

// StartArgoCD runs the real application controller and repo server of Argo CD against the host, until the fleet ends.
// They need a network of their own, because the controller listens on every address. It returns the folder of their logs.
func (f *Fleet) StartArgoCD(ctx context.Context, network *Network) (string, error) {
	argo, noArgo := Tool("argocd", "")
	redis, noRedis := Tool("redis-server", "")
	dir, err := os.MkdirTemp(f.Dir, "argocd-")
	if err = errors.Join(noArgo, noRedis, err, network.letOut(f.Host.port.address())); err != nil {
		return "", err
	}
	// A kind takes a moment to be served.
	manifests := fmt.Sprintf(argoCRD, "Application", "applications") + fmt.Sprintf(argoCRD, "AppProject", "appprojects") + argoSettings
	if err := poll(ctx, func(ctx context.Context) error { return f.Host.applyYAML(ctx, manifests) }); err != nil {
		return "", err
	}
	settings := []string{"HOME=" + dir, "TMPDIR=" + dir, "KUBECONFIG=" + f.Host.Kubeconfig, "ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false"}
	for name, command := range map[string][]string{
		"redis-server":       {redis, "--bind", "127.0.0.1", "--save", ""},
		"argocd-repo-server": {argo, "--redis=127.0.0.1:6379", "--address=127.0.0.1", "--metrics-address=127.0.0.1"},
		"argocd-application-controller": {
			argo, "--redis=127.0.0.1:6379", "--repo-server=127.0.0.1:8081", "--namespace=" + ArgoNamespace, "--kubeconfig=" + f.Host.Kubeconfig,
		},
	} {
		p, err := network.startProcess(filepath.Join(dir, name+".log"), "env", slices.Concat(settings, []string{"ARGOCD_BINARY_NAME=" + name}, command)...)
		if err != nil {
			return "", err
		}
		f.onClose(p.kill)
	}
	return dir, nil
}
