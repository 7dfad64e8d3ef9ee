package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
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
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {%[3]s}
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---`

const argoSettings = `
apiVersion: v1
kind: Namespace
metadata: {name: argocd}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}
data: {resource.inclusions: %q}
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret, namespace: argocd, labels: {app.kubernetes.io/part-of: argocd}}
stringData: {server.secretkey: unused}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default, namespace: argocd}
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
  clusterResourceWhitelist: [{group: "*", kind: "*"}]
`

// ArgoOptions shape an Argo CD. The zero value gives its defaults, and lets it reach only the host.
type ArgoOptions struct {
	// Members are made known to it under their names. It uses the hub's ServiceAccount there.
	Members []*Cluster
	// Repository is the URL of a Git repository on loopback. RepositorySecret has its username, password and ca.crt.
	Repository       string
	RepositorySecret map[string][]byte
	// ApplicationSets has the controller of that kind run too.
	ApplicationSets bool

	// Inclusions is the setting resource.inclusions, which names the kinds that it watches.
	Inclusions string
	// Env is for all of its programs.
	Env                            []string
	ControllerArgs, RepoServerArgs []string
}

// ArgoCD is the real application controller and repo server of Argo CD, with their Redis.
type ArgoCD struct {
	// Dir has a log for each program.
	Dir string

	processes []*process
}

// StartArgoCD runs Argo CD against the host, until the fleet ends at the latest.
// It needs a network of its own, because the controller listens on every address.
func (f *Fleet) StartArgoCD(ctx context.Context, network *Network, options ArgoOptions) (*ArgoCD, error) {
	dir, err := os.MkdirTemp(f.Dir, "argocd-")
	if err != nil {
		return nil, err
	}
	a := &ArgoCD{Dir: dir}
	f.onClose(a.Stop)
	if err := f.installArgoCD(ctx, network, options); err != nil {
		return nil, fmt.Errorf("installing Argo CD: %w", err)
	}
	if options.Repository != "" {
		if err := a.addRepository(ctx, f.Host, network, options); err != nil {
			return nil, fmt.Errorf("giving Argo CD its repository: %w", err)
		}
	}
	return a, a.start(f.Host, network, options)
}

func (f *Fleet) installArgoCD(ctx context.Context, network *Network, options ArgoOptions) error {
	manifests := fmt.Sprintf(argoCRD, "Application", "applications", "") +
		fmt.Sprintf(argoCRD, "ApplicationSet", "applicationsets", "status: {}") +
		fmt.Sprintf(argoCRD, "AppProject", "appprojects", "") +
		fmt.Sprintf(argoSettings, options.Inclusions)
	// A kind takes a moment to be served.
	if err := poll(ctx, func(ctx context.Context) error { return f.Host.applyYAML(ctx, manifests) }); err != nil {
		return err
	}
	for _, member := range options.Members {
		data, err := argoClusterSecret(ctx, member)
		if err != nil {
			return err
		}
		if err := createArgoSecret(ctx, f.Host, "cluster", data); err != nil {
			return err
		}
		if err := network.letOut(member.port.address()); err != nil {
			return err
		}
	}
	return network.letOut(f.Host.port.address())
}

func argoClusterSecret(ctx context.Context, member *Cluster) (map[string]string, error) {
	kubeconfig, err := member.ServiceAccountKubeconfig(ctx, Namespace, serviceAccount)
	if err != nil {
		return nil, err
	}
	account, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(map[string]any{
		"bearerToken":     account.BearerToken,
		"tlsClientConfig": map[string][]byte{"caData": account.CAData},
	})
	return map[string]string{"name": member.Name, "server": member.url(), "config": string(config)}, err
}

func createArgoSecret(ctx context.Context, host *Cluster, secretType string, data map[string]string) error {
	secret := &corev1.Secret{StringData: data}
	secret.GenerateName = secretType + "-"
	secret.Labels = map[string]string{"argocd.argoproj.io/secret-type": secretType}
	_, err := host.Client.CoreV1().Secrets(ArgoNamespace).Create(ctx, secret, metav1.CreateOptions{})
	return err
}

func (a *ArgoCD) addRepository(ctx context.Context, host *Cluster, network *Network, options ArgoOptions) error {
	address, err := url.Parse(options.Repository)
	if err != nil {
		return err
	}
	secret := options.RepositorySecret
	return errors.Join(
		network.letOut(address.Host),
		// Argo CD looks for a server's authority in a file that has the server's name.
		os.WriteFile(filepath.Join(a.Dir, address.Hostname()), secret["ca.crt"], 0o600),
		createArgoSecret(ctx, host, "repository", map[string]string{
			"url": options.Repository, "username": string(secret["username"]), "password": string(secret["password"]),
			// Otherwise git would start the large program argocd to ask for the password.
			"forceHttpBasicAuth": "true",
		}),
	)
}

func (a *ArgoCD) start(host *Cluster, network *Network, options ArgoOptions) error {
	argo, noArgo := Tool("argocd", "")
	redis, noRedis := Tool("redis-server", "")
	helm, noHelm := Tool("helm", "")
	git, noGit := Tool("git", "")
	if err := errors.Join(noArgo, noRedis, noHelm, noGit); err != nil {
		return err
	}
	path := []string{filepath.Dir(argo), filepath.Dir(helm), filepath.Dir(git), os.Getenv("PATH")}
	env := append([]string{
		"HOME=" + a.Dir, "TMPDIR=" + a.Dir, "KUBECONFIG=" + host.Kubeconfig,
		"PATH=" + strings.Join(path, string(os.PathListSeparator)),
		"ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false", "ARGOCD_TLS_DATA_PATH=" + a.Dir,
		"ARGOCD_ASK_PASS_SOCK=" + filepath.Join(a.Dir, "ask-pass"),
	}, options.Env...)

	const useRedis, repoServer = "--redis=127.0.0.1:6379", "127.0.0.1:8081"
	useHost := []string{"--namespace=" + ArgoNamespace, "--kubeconfig=" + host.Kubeconfig}
	commands := map[string][]string{
		"redis-server": {redis, "--bind", "127.0.0.1", "--save", ""},
		"argocd-repo-server": append(
			[]string{argo, useRedis, "--address=127.0.0.1", "--metrics-address=127.0.0.1"}, options.RepoServerArgs...),
		"argocd-application-controller": slices.Concat(
			[]string{argo, useRedis, "--repo-server=" + repoServer}, useHost, options.ControllerArgs),
	}
	if options.ApplicationSets {
		commands["argocd-applicationset-controller"] = append(
			[]string{argo, "--argocd-repo-server=" + repoServer, "--probe-addr=127.0.0.1:8091"}, useHost...)
	}
	for name, command := range commands {
		args := slices.Concat(env, []string{"ARGOCD_BINARY_NAME=" + name}, command)
		p, err := network.startProcess(filepath.Join(a.Dir, name+".log"), "env", args...)
		if err != nil {
			return err
		}
		a.processes = append(a.processes, p)
	}
	return nil
}

// PIDs returns the process IDs of its programs.
func (a *ArgoCD) PIDs() (pids []int) {
	for _, p := range a.processes {
		pids = append(pids, p.cmd.Process.Pid)
	}
	return pids
}

// Explain adds the end of each program's log to an error. It returns nil for nil.
func (a *ArgoCD) Explain(err error) error {
	for _, p := range a.processes {
		err = p.explain(err)
	}
	return err
}

// Stop kills its programs. What they have delivered stays.
func (a *ArgoCD) Stop() {
	for _, p := range a.processes {
		p.kill()
	}
}
