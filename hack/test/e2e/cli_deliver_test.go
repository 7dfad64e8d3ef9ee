package e2e

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// sharedShell has a new namespace of the shared hub in $NS.
func sharedShell(t *testing.T) (*shell, string) {
	t.Helper()
	namespace := shared.namespace(t)
	return newShell(t, shared.Kubeconfig).with("NS", namespace), namespace
}

func TestCLIApplyChangesOnlyWhatItIsGiven(t *testing.T) {
	t.Parallel()
	sh, namespace := sharedShell(t)
	sh.write(t, "app/web.yaml", cliApp("web:1"))
	sh.write(t, "app/more/secret.YML", "\uFEFFapiVersion: v1\r\nkind: Secret\r\nmetadata: {name: key}\r\nstringData: {key: hunter2}\r\n")
	sh.run(t, "flotilla apply web -n $NS -f app --clusters eu-1 --dry-run=server", "created: 2 objects (dry run)")
	sh.exits(t, 1, "flotilla status web -n $NS", "there is no Bundle")
	sh.exits(t, 1, "flotilla diff web -n $NS -f app --clusters eu-1", "eu-1 (newly placed)", "+ create ConfigMap")
	sh.run(t, "kubectl flotilla apply web -n $NS -R -f app --clusters eu-1 --wait", "warning: app/more/secret.YML:1", "created: revision 1, 3 objects", "is Ready")

	sh.run(t, `kubectl patch fb web -n $NS --type merge -p '{"spec": {"revisionHistoryLimit": 3, "placement": {"maxWithdrawals": 2}}}'`)
	sh.run(t, "flotilla apply web -n $NS -R -f app", "unchanged")
	sh.run(t, "flotilla diff web -n $NS -R -f app")
	if out := sh.run(t, "flotilla render web -n $NS --member eu-1", "image: web:1"); strings.Contains(out, "hunter2") || strings.Contains(out, "aHVudGVyMg") {
		t.Error("render shows a Secret's value")
	}
	sh.exits(t, 1, "flotilla render web -n $NS --member us-1", "placed on us-1")
	sh.exits(t, 1, "flotilla diff web -n $NS -f app", "- prune Secret")
	sh.run(t, "flotilla apply web -n $NS -f app -l region=eu --wait", "configured: revision 2", "ready in 2 of 2")

	b, err := shared.api.Bundles(namespace).Get(t.Context(), "web", metav1.GetOptions{})
	must(t, err)
	if *b.Spec.RevisionHistoryLimit != 3 || b.Spec.Placement.MaxWithdrawals.IntVal != 2 || b.Spec.Placement.Clusters != nil {
		t.Errorf("the spec is now %+v", b.Spec)
	}
	sh.run(t, "flotilla history web -n $NS", "-Secret/key")
	sh.run(t, "flotilla history web -n $NS --revision 1", "kind: BundleRevision", "name: key")
	sh.run(t, "flotilla status --member eu-2", "Bundle "+namespace+" web Ready 2")
	sh.run(t, "flotilla status -n $NS -o json", `"kind": "MemberCluster"`, `"lastGoodRevision": 2`)
	sh.run(t, "flotilla __complete status -n $NS w; flotilla __complete apply x --clusters eu-1,u", "web", "eu-1,us-1")
}

func TestCLIAppliesAFolderOfMegabytes(t *testing.T) {
	t.Parallel()
	sh, namespace := sharedShell(t)
	const files, size = 38, 100_000
	for i := range files {
		sh.write(t, fmt.Sprintf("big/%d.yaml", i), fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: c%d}, data: {a: %s}}", i, strings.Repeat("x", size)))
	}
	t.Cleanup(func() {
		mustBeDeleted(t, shared.api.ClusterBundles().Delete(context.Background(), namespace, metav1.DeleteOptions{}))
	})
	sh.run(t, "flotilla apply $NS --cluster-scoped --default-namespace $NS -f big --clusters eu-2", "38 objects")
	sh.write(t, "big/0.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c0}, data: {a: small}}")
	sh.exits(t, 1, "flotilla apply $NS -f big", "Add --cluster-scoped")
	sh.run(t, "flotilla apply $NS --cluster-scoped -f big --wait=applied", "configured", "is Applied")
	waitField(t, shared.Member("eu-2"), configMaps, namespace, "c0", "small", "data", "a")
	sh.run(t, "flotilla status $NS", "ClusterBundle "+namespace+" is Ready")
}

func TestCLIPointsAtTheLineThatTheServerRefuses(t *testing.T) {
	t.Parallel()
	sh, namespace := sharedShell(t)
	shared.applyBundle(t, namespace, "web", configMapSpec("settings", "one")+"substitute: true\nsuspend: true\n")
	sh.write(t, "web.yaml", strings.Replace(cliApp("web:1"), "value: one", `value: "${{ cluster. }}"`, 1))
	sh.exits(t, 1, "flotilla apply web -n $NS -f web.yaml", "nothing was changed", "web.yaml:13: data.value")
	sh.exits(t, 2, "flotilla diff web -n $NS -f web.yaml", "web.yaml:13: data.value")
	sh.exits(t, 1, "flotilla apply web -n $NS-absent -f web.yaml --all-clusters", "kubectl create namespace")
	sh.exits(t, 1, "flotilla status --context eu-1", "does not run Flotilla")
	sh.exits(t, 1, "flotilla status web -n $NS --context eu-1", "does not run Flotilla")
	sh.exits(t, 1, "flotilla status web -n $NS --as nobody", "flotilla:viewer")
}

func TestCLIWaitSaysWhatDoesNotRun(t *testing.T) {
	t.Parallel()
	sh, namespace := sharedShell(t)
	sh.write(t, "good.yaml", cliApp("web:1"))
	sh.write(t, "bad.yaml", cliApp(fleet.BadImage))
	sh.run(t, "flotilla apply web -n $NS -f good.yaml --clusters eu-1 --wait")
	sh.exits(t, 1, "flotilla apply web -n $NS -f bad.yaml --wait --timeout 1s", "error: Bundle "+namespace+"/web is")
	sh.until(t, "flotilla status web -n $NS", "Deployment.apps "+namespace+"/web:", "in eu-1")
	sh.run(t, "flotilla rollback web -n $NS --wait", "revision 1 again", "is Ready")

	sh.exits(t, 1, "flotilla apply twin -n $NS -f good.yaml --clusters eu-1 --wait", "Conflict in eu-1", "is Stalled")
}

func TestCLITellsAPipelineWhatIsRefusedDroppedOrLate(t *testing.T) {
	t.Parallel()
	sh, namespace := sharedShell(t)
	sh.write(t, "good.yaml", cliApp("web:1"))
	sh.write(t, "bad.yaml", cliApp(fleet.BadImage))
	sh.write(t, "typo.yaml", aDeployment("web", "web:1", "replcas: 2,"))
	sh.run(t, `(printf 'Pulled: charts.example.com/web:1\nDigest: sha256:00\n---\n'; cat good.yaml) | flotilla apply web -n $NS -f - --clusters eu-1 --wait`)
	sh.exits(t, 2, "flotilla diff web -n $NS -f typo.yaml", "would be refused", "replcas")
	sh.exits(t, 1, "flotilla apply web -n $NS -f typo.yaml --dry-run=server", "loses 1 of its 2 objects", "- prune ConfigMap "+namespace+"/settings", "replcas")
	sh.exits(t, 1, "flotilla apply new -n $NS -f typo.yaml --clusters eu-2 --dry-run=server", "replcas")
	sh.exits(t, 1, "flotilla diff web -n $NS -f bad.yaml", "containers: - name: ", "- image: web:1 + image: "+fleet.BadImage)
	sh.exits(t, 1, "flotilla apply web -n $NS -f bad.yaml --wait --timeout 1s -o json 2>/dev/null", `"status": {`, `"conditions"`)
}

func TestCLISuspendsWatchesAndApprovesWithdrawals(t *testing.T) {
	t.Parallel()
	sh, namespace := sharedShell(t)
	shared.applyBundle(t, namespace, "web", configMapSpec("settings", "one"))
	shared.waitReady(t, namespace, "web")

	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	watch := sh.command(ctx, "exec flotilla status web -n $NS --watch")
	output, err := watch.StdoutPipe()
	must(t, err)
	must(t, watch.Start())
	lines := bufio.NewScanner(output)
	shows := func(text string) {
		t.Helper()
		for lines.Scan() {
			if strings.Contains(lines.Text(), text) {
				return
			}
		}
		t.Fatalf("the watch ended without %q", text)
	}
	shows("is Ready")
	sh.run(t, "flotilla suspend web -n $NS")
	shows("is Suspended")
	must(t, watch.Process.Signal(os.Interrupt))
	must(t, watch.Wait())

	sh.write(t, "settings.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {value: one}}")
	sh.run(t, "flotilla apply web -n $NS -f settings.yaml --clusters us-1", "it is suspended")
	sh.exits(t, 1, "flotilla resume web -n $NS --wait", "approve web -n "+namespace+" --withdrawals eu-1,eu-2")
	sh.exits(t, 1, "flotilla approve web -n $NS", "That deletes its objects there")
	sh.exits(t, 1, "flotilla approve web -n $NS --withdrawals eu-1", "To see what waits now")
	sh.run(t, "flotilla approve web -n $NS --withdrawals eu-1,eu-2")
	waitGone(t, shared.Member("eu-1"), configMaps, namespace, "settings")
}

func TestCLIImportAdoptsWithNoPodRestarted(t *testing.T) {
	t.Parallel()
	sh, namespace := sharedShell(t)
	member := shared.Member("us-1")
	sh.write(t, "web.yaml", cliApp("web:1"))
	sh.run(t, `k="kubectl --context us-1 -n $NS"
		$k create namespace $NS
		$k apply -f web.yaml
		$k expose deployment web --port 80 --type NodePort
		$k create secret generic key --from-literal key=hunter2
		$k rollout status deployment/web`)
	before, service := workloadOf(t, member, namespace), sh.run(t, "kubectl --context us-1 -n $NS get service web -o jsonpath={.spec}")

	sh.run(t, "flotilla import web -n $NS --member-context us-1 > bundle.yaml", "left out Secret key")
	sh.exits(t, 1, "grep -E 'kind: (Pod|ReplicaSet|Secret|ServiceAccount)|kube-root-ca|clusterIP|uid:' bundle.yaml")
	sh.exits(t, 1, "flotilla diff web -f bundle.yaml", "< adopt ConfigMap", "< adopt Service", "< adopt Deployment.apps")
	sh.run(t, "kubectl apply --server-side -f bundle.yaml")
	shared.waitReady(t, namespace, "web")

	waitField(t, member, deployments, namespace, "web", "true", "metadata", "annotations", v1alpha1.AnnotationAdopted)
	if after := workloadOf(t, member, namespace); after != before {
		t.Errorf("adoption changed the workload from\n%s\nto\n%s", before, after)
	}
	sh.run(t, "kubectl --context us-1 -n $NS get service web -o jsonpath={.spec}", service)
	sh.run(t, "flotilla diff web -f bundle.yaml")
}
