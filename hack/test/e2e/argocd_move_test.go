package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	gittest "github.com/flotilla-dev/flotilla/hack/test/sources"
)

// The Applications have the finalizers with which Argo CD deletes their objects. The ApplicationSet adds those itself.
const (
	argoParentAndSet = `
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: apps, namespace: argocd, finalizers: [resources-finalizer.argocd.argoproj.io]}
spec:
  project: default
  source: {repoURL: "%[1]s", path: apps, targetRevision: HEAD}
  destination: {server: "https://kubernetes.default.svc", namespace: argocd}
  syncPolicy: {automated: {prune: true, selfHeal: true}}
---
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
metadata: {name: web, namespace: argocd}
spec:
  generators: [{list: {elements: [{cluster: eu-1}, {cluster: us-1}]}}]
  template:
    metadata: {name: "web-{{cluster}}"}
    spec:
      project: default
      source: {repoURL: "%[1]s", path: deploy, targetRevision: HEAD}
      destination: {name: "{{cluster}}", namespace: %[2]s}
      syncPolicy: {automated: {prune: true, selfHeal: true}, syncOptions: [CreateNamespace=true]}
`
	argoChartApplication = `
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: cache, finalizers: [resources-finalizer.argocd.argoproj.io]}
spec:
  project: default
  source: {repoURL: "%[1]s", path: charts/cache, targetRevision: HEAD, helm: {valueFiles: [../../envs/prod.yaml]}}
  destination: {name: eu-1, namespace: %[2]s}
  syncPolicy: {automated: {prune: true, selfHeal: true}, syncOptions: [CreateNamespace=true]}
`
)

// movingFiles returns the repository of the guide's example. Its chart has hooks, also one for its deletion.
func movingFiles(t *testing.T, url, namespace string) gittest.Files {
	t.Helper()
	files := gittest.Files{
		"apps/cache.yaml":    fmt.Sprintf(argoChartApplication, url, namespace),
		"deploy/web.yaml":    cliApp("web:1"),
		"deploy/legacy.yaml": valueFile("legacy", "1"),
		"deploy/flags.yaml":  "{apiVersion: v1, kind: ConfigMap, metadata: {name: flags}, data: {old: a, value: b}}",
		"envs/prod.yaml":     "{password: example, migration: job, cleanup: job, service: true}",
	}
	for _, name := range []string{
		"Chart.yaml", "values.yaml", "templates/app.yaml", "templates/secret.yaml", "templates/hooks.yaml",
	} {
		files["charts/cache/"+name] = readFromRoot(t, "hack/test/e2e/testdata/charts/app/"+name)
	}
	return files
}

// movingSteps returns the code blocks of the guide to moving from Argo CD, for a repository and a namespace.
func movingSteps(t *testing.T, url, namespace string) (blocks []string) {
	t.Helper()
	_, section, _ := strings.Cut(readFromRoot(t, "docs/how-to/move-from-argo-cd.md"), "\n## Steps")
	section, _, _ = strings.Cut(section, "\n## ")
	replacer := strings.NewReplacer("https://git.example.com/shop/web.git", url, "shop", namespace, "\n   ", "\n")
	for _, match := range regexp.MustCompile("(?s)```\\w+(\n.*?)```").FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, replacer.Replace(match[1]))
	}
	if len(blocks) != 6 {
		t.Fatalf("the guide has %d code blocks, and this test knows 6", len(blocks))
	}
	return blocks
}

// listIdentities prints a line for each object in the members, with its UID and whether it is being deleted.
// Hooks are left out, because both tools make them anew each time that they run.
const listIdentities = `for member in eu-1 us-1; do
	kubectl --context $member get namespace $NS -o jsonpath='{.metadata.uid} {.metadata.deletionTimestamp}{"\n"}'
	kubectl --context $member -n $NS get deployments,replicasets,pods,services,configmaps,secrets -l '!job-name' \
		-o jsonpath="{range .items[*]}$member {.kind}/{.metadata['name','uid','deletionTimestamp']}{'\n'}{end}"
done`

func TestArgoCDIsLeftAsTheGuideSaysAndNothingIsDeleted(t *testing.T) {
	h := newArgoHub(t)
	g := h.newGitTenant(t, "")
	g.commit("first", movingFiles(t, g.URL, g.namespace))
	h.startArgoCD(t, fleet.ArgoOptions{
		Members: h.Members, Repository: g.URL, RepositorySecret: g.server.Secret(), ApplicationSets: true,
	})
	sh := newShell(t, h.Kubeconfig).with("NS", g.namespace)
	sh.write(t, "argocd.yaml", fmt.Sprintf(argoParentAndSet, g.URL, g.namespace))
	sh.run(t, "kubectl create -f argocd.yaml")
	for _, name := range []string{"apps", "web-eu-1", "web-us-1", "cache"} {
		sh.until(t, "kubectl -n argocd get application "+name+" -o jsonpath='{.status.sync.status} "+
			"{.status.health.status} {.status.operationState.phase} {.metadata.finalizers} {.status.conditions}'",
			"Synced Healthy Succeeded", "resources-finalizer")
	}
	before := sh.run(t, listIdentities, "eu-1 Pod/cache-", "eu-1 Secret/cache", "eu-1 Pod/web-", "us-1 Pod/web-")
	expectIdentities := func(want string) {
		t.Helper()
		if difference := cmp.Diff(want, sh.run(t, listIdentities)); difference != "" {
			t.Fatalf("objects were deleted or made again:\n%s", difference)
		}
	}

	steps := movingSteps(t, g.URL, g.namespace)
	sh.write(t, "bundles.yaml", steps[0])
	mustLack(t, sh.exits(t, 1, steps[1], "adopt Deployment.apps", "adopt Secret"), "conflict", "prune")
	for _, step := range steps[2:] {
		sh.run(t, step)
	}
	sh.run(t, "flotilla wait -f bundles.yaml")
	sh.run(t, "kubectl -n argocd get applications,applicationsets", "No resources found")
	sh.exits(t, 1, "kubectl --context eu-1 -n $NS get job cleanup", "NotFound")
	expectIdentities(before)

	commit := g.commit("change and drop", gittest.Files{
		"deploy/legacy.yaml": gittest.Removed,
		"deploy/flags.yaml":  valueFile("flags", "c"),
		"envs/prod.yaml":     "{password: example, migration: job, cleanup: job, greeting: moved}",
	})
	sh.run(t, "flotilla wait -f bundles.yaml --commit "+commit)
	sh.run(t, "kubectl --context us-1 -n $NS get configmap flags -o jsonpath={.data}", `{"value":"c"}`)
	sh.run(t, "kubectl --context eu-1 -n $NS get configmap cache -o jsonpath={.data.greeting}", "moved")
	expectIdentities(regexp.MustCompile(`.* (ConfigMap/legacy|Service/cache) .*\n`).ReplaceAllString(before, ""))
}
