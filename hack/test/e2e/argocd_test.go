package e2e

import (
	"errors"
	"flag"
	"regexp"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
)

var withArgoCD = flag.Bool("argocd", false, "run the test with the real Argo CD")

// newArgoHub returns a hub of its own with the shared members, or skips a test that needs the real Argo CD.
func newArgoHub(t *testing.T) *hub {
	t.Helper()
	if !*withArgoCD {
		t.Skip(`"make test-argocd" runs it`)
	}
	return newHub(t, fleet.Options{Borrow: shared.Members})
}

func (h *hub) startArgoCD(t *testing.T, options fleet.ArgoOptions) {
	t.Helper()
	network, err := fleet.NewNetwork()
	must(t, err)
	t.Cleanup(func() { must(t, network.Close()) })
	argo, err := h.StartArgoCD(t.Context(), network, options)
	must(t, err)
	t.Cleanup(func() {
		argo.Stop()
		if t.Failed() {
			t.Log(argo.Explain(errors.New("the test has failed")))
		}
	})
}

func TestArgoCDSyncsABundleAsTheManualSays(t *testing.T) {
	h := newArgoHub(t)
	h.startArgoCD(t, fleet.ArgoOptions{})
	namespace := h.namespace(t)
	sh := newShell(t, h.Kubeconfig).with("NS", namespace).with("CHART", chartFolder(t, "app"))

	_, section, _ := strings.Cut(readFromRoot(t, "docs/how-to/run-under-argo-cd-or-flux.md"), "## Argo CD")
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(section, 2)
	sh.write(t, "settings.yaml", blocks[0][1])
	sh.write(t, "health.yaml", blocks[1][1])
	sh.write(t, "application.yaml", `apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: fleet, namespace: argocd}
spec:
  project: default
  source: {repoURL: "file://`+sh.dir+`/repository", path: ., targetRevision: HEAD}
  destination: {server: "https://kubernetes.default.svc"}
  syncPolicy: {automated: {prune: true, selfHeal: true}}
`)
	sh.write(t, "stages.yaml", `spec:
  rollout:
    progressDeadline: 10m
    stages: [{name: canary, clusters: [eu-1], soak: 1s}, {name: others, clusterSelector: {}, approval: true}]
`)
	commit := func(flags string) {
		t.Helper()
		sh.run(t, `flotilla apply app -n $NS --all-clusters --chart $CHART `+flags+` --dry-run -o yaml |
			kubectl patch --local -f - --type merge --patch-file stages.yaml -o yaml > repository/app.yaml
			git -C repository add . && git -C repository -c user.name=test -c user.email=test@example.com commit -qm change
			kubectl -n argocd annotate application fleet --overwrite argocd.argoproj.io/refresh=normal`)
	}
	await := func(state string) {
		t.Helper()
		sh.until(t, `kubectl -n argocd get application fleet -o jsonpath='{.status.sync.revision} {.status.sync.status} {.status.health.status} {.status.conditions}'`,
			strings.TrimSpace(sh.run(t, "git -C repository rev-parse HEAD"))+" "+state)
	}
	sh.run(t, `git init -q repository
		kubectl -n argocd patch configmap argocd-cm --type merge --patch-file health.yaml
		kubectl patch --local -f application.yaml --type merge --patch-file settings.yaml -o yaml | kubectl create -f -`)

	var password string
	for _, flags := range []string{"", "--set replicas=2"} {
		commit(flags)
		await("Synced Suspended")
		sh.run(t, "flotilla approve app -n $NS")
		await("Synced Healthy")
		if now := passwordIn(t, h.Member("us-1"), namespace); password != "" && now != password {
			t.Error("the second sync changed the password")
		} else {
			password = now
		}
	}
	// With selfHeal, a difference that is none would have made it sync again.
	sh.run(t, `kubectl -n argocd get application fleet -o jsonpath='syncs {.status.history[*].id}.'`, "syncs 0 1.")
	commit("--set migration=" + fleet.FailingImage)
	await("Synced Degraded")
}
