package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const firstRelease, secondRelease = "6b55f95", "670c1a0"

// stored prints all that users have stored, and what the hub has decided.
const stored = `kubectl get memberclusters,bundles,clusterbundles,bundlerevisions,clusterbundlerevisions -A -o jsonpath='{range .items[*]}` +
	`{.kind} {.metadata.name} {.spec} {.content} {.status.revision} {.status.rollout.phase} {.status.clusters[*].revision} ` +
	`{.status.clusters[*].replicas} {.status.clusters[*].gate}{"\n"}{end}'`

func TestAHubOfTheFirstReleaseIsUpgradedWithNoMemberWritten(t *testing.T) {
	testUpgrade(t, firstRelease)
}

func TestAHubOfTheSecondReleaseIsUpgradedWithNoMemberWritten(t *testing.T) {
	testUpgrade(t, secondRelease)
}

func testUpgrade(t *testing.T, commit string) {
	old, err := fleet.BuildRelease(t.Context(), commit)
	if errors.Is(err, fleet.ErrNoHistory) {
		t.Skipf("%v %s", err, commit)
	}
	must(t, err)
	// The build comes first, so that it does not starve the other tests.
	t.Parallel()
	h := newHub(t, fleet.Options{Borrow: shared.Members, Release: old})
	namespace := h.namespace(t)
	sh := newShell(t, h.Kubeconfig).with("NS", namespace).with("OLD", filepath.Join(old.Bin, "flotilla")).with("EXAMPLES", filepath.Join(old.Chart, "../examples"))
	bundles, kinds := 9, 7
	if commit == secondRelease {
		fillWithSecondRelease(t, h, sh, namespace)
		bundles += 3
	}
	fillWithFirstRelease(t, h, sh, namespace)
	if commit == secondRelease {
		h.gateMember(t, "eu-1", "{approval: true}")
	}
	sh.run(t, "$OLD backup old.backup --credentials")
	before := sh.run(t, stored)

	// A record is no delivered object, and may be migrated.
	writesDelivered := func(r fleet.Request) bool {
		return r.IsWrite() && strings.Contains(r.Path, namespace) && !strings.Contains(r.Path, "/namespaces/"+fleet.Namespace+"/")
	}
	writes := func() (all []fleet.Request) {
		for _, member := range h.Members {
			all = append(all, member.Proxy.Requests(writesDelivered)...)
		}
		return all
	}
	written := len(writes())
	unchanged := func(after string) {
		t.Helper()
		h.waitResynchronised(t, bundles, kinds*len(h.Members))
		if now := sh.run(t, stored); now != before {
			t.Fatalf("after %s, the hub has\n%s\nwant\n%s", after, now, before)
		}
		if all := writes(); len(all) != written {
			t.Fatalf("after %s, members were written %d times, among these: %v", after, len(all)-written, all)
		}
	}

	// With --reuse-values, Helm puts the old chart's values in the place of the new one's.
	reused := fleet.Release{Chart: t.TempDir()}
	must(t, os.CopyFS(reused.Chart, os.DirFS("../../../artifacts/chart")))
	must(t, os.WriteFile(filepath.Join(reused.Chart, "values.yaml"), []byte(readFile(t, filepath.Join(old.Chart, "values.yaml"))), 0o600))
	must(t, h.SwitchTo(t.Context(), reused))
	unchanged("the upgrade")
	must(t, errors.Join(h.LoseData(t.Context()), h.SwitchTo(t.Context(), fleet.Release{})))
	sh.run(t, "flotilla restore old.backup; flotilla resume --restored")
	unchanged("restoring the old backup")
	h.gateMember(t, "eu-1", "null")

	sh.run(t, "$OLD status; $OLD status app -n $NS; $OLD history app -n $NS", "Ready")
	sh.exits(t, 1, "$OLD diff app -n $NS -f one.yaml", "web:1")
	sh.run(t, "$OLD apply app -n $NS -f one.yaml --wait; $OLD rollback app -n $NS; $OLD suspend app -n $NS; $OLD resume app -n $NS; $OLD approve staged -n $NS")
	h.waitReady(t, namespace, "staged")
	h.waitReady(t, namespace, "app")
	sh.run(t, "kubectl --context us-1 -n $NS get deployment web -o wide", "web:2")
	sh.run(t, "$OLD backup again.backup; kubectl delete bundles,clusterbundles --all -n $NS; $OLD unjoin us-1")
}

// fillWithSecondRelease stores what has a record: a chart with a password and a hook, and Jobs that have run and gone.
func fillWithSecondRelease(t *testing.T, h *hub, sh *shell, namespace string) {
	sh.run(t, `$OLD apply -n $NS -f "$EXAMPLES/chart/bundle.yaml" --chart "$EXAMPLES/chart/notes" --wait`)
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: %s, annotations: {%s}},
  spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}}`
	for name, annotations := range map[string]string{"once": "flotilla.dev/run: Once", "expiring": ""} {
		h.applyBundle(t, namespace, name, specOf(everywhere, fmt.Sprintf(job, name, annotations)))
		h.waitReady(t, namespace, name)
		for _, member := range h.Members {
			waitGone(t, member, jobsResource, namespace, name)
		}
	}
}

// fillWithFirstRelease returns once all that it has stored is at rest.
func fillWithFirstRelease(t *testing.T, h *hub, sh *shell, namespace string) {
	sh.write(t, "one.yaml", cliApp("web:1"))
	sh.write(t, "two.yaml", cliApp("web:2"))
	sh.run(t, `kubectl -n $NS create secret generic tls --from-literal=key=hush
		$OLD apply app -n $NS -f one.yaml --all-clusters --wait; $OLD apply app -n $NS -f two.yaml --wait
		kubectl apply -n $NS -f $EXAMPLES/hello -f $EXAMPLES/dependson/database.yaml`)
	group := namespace + ".example.com"
	h.applyBundle(t, "", namespace, "defaultNamespace: "+namespace+"\n"+specOf(everywhere,
		aCRD(group, "Till", "Namespaced"), `{apiVersion: `+group+`/v1, kind: Till, metadata: {name: till}}`, aConfigMap("compressed", strings.Repeat("long ", 4000))))
	h.waitReady(t, "", namespace)
	for name, spec := range map[string]string{
		"copied":  "placement: {clusterSelector: {}}\nfromHost: [{apiVersion: v1, kind: Secret, name: tls}]",
		"divided": specOf("placement: {clusterSelector: {}, count: 2}\nreplicas: [{target: {kind: Deployment}}]", aDeployment("divided", "app:1", "replicas: 5,")),
		"varied":  specOf(everywhere+"\nsubstitute: true\ndependsOn: [{name: app}]", aConfigMap("varied", "${{ cluster.name }}")),
		"job":     specOf(everywhere, `{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}}`),
	} {
		h.applyBundle(t, namespace, name, spec)
	}
	sh.run(t, "kubectl wait bundles --all -n $NS --for condition=Ready --timeout 90s")
	h.applyBundle(t, namespace, "staged", specOf(everywhere+"\nrollout: {stages: [{name: canary, clusters: [eu-1]}, {name: others, clusterSelector: {}, approval: true}]}", aConfigMap("staged", "1")))
	h.waitStatus(t, namespace, "staged", func(status v1alpha1.BundleStatus) error {
		if status.Rollout == nil || status.Rollout.Stage != "others" {
			return fmt.Errorf("the rollout is at %+v", status.Rollout)
		}
		return nil
	})
}
