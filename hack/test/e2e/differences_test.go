package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const shopTemplate = `apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
data: {version: {{ .Chart.Version | quote }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: shop}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: shop}}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hook
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
data: {release: {{ .Release.Revision | quote }}}
`

// serveShop serves three versions of the chart that the example names.
func serveShop(t *testing.T, sh *shell) *httptest.Server {
	t.Helper()
	sh.write(t, "shop/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	sh.write(t, "shop/templates/all.yaml", shopTemplate)
	sh.write(t, "shop/templates/NOTES.txt", "This is version {{ .Chart.Version }}.")
	sh.run(t, `for version in 2.0.4 2.1.0 2.2.0; do "$HELM" package shop --version $version -d repo; done; "$HELM" repo index repo`)
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(sh.dir, "repo"))))
	t.Cleanup(server.Close)
	return server
}

func databaseOf(member, password string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: db-%s}, stringData: {password: %s}}", member, password)
}

// TestOneBundleDiffersByMember has a hub of its own, which it gives gates, empties and restores.
func TestOneBundleDiffersByMember(t *testing.T) {
	t.Parallel()
	h := newHub(t, fleet.Options{Borrow: shared.Members})
	namespace := h.namespace(t)
	sh := newShell(t, h.Kubeconfig).withHelm(t).with("NS", namespace)
	repository := serveShop(t, sh)
	h.offer(t, namespace, repository.URL, map[string]string{"username": "reader", "password": "unused"})
	example := readFromRoot(t, "artifacts/examples/differences/bundle.yaml")
	sh.write(t, "bundle.yaml", strings.Replace(example, "https://charts.example.com", repository.URL, 1))

	first, old, lean := shared.Member("eu-1"), shared.Member("eu-2"), shared.Member("us-1")
	db, settings := inOne(t, secretsResource, namespace, "db"), inOne(t, configMaps, namespace, "shop")
	hook := inOne(t, configMaps, namespace, "hook")
	budget := inOne(t, policyv1.SchemeGroupVersion.WithResource("poddisruptionbudgets"), namespace, "shop")
	encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

	// A member whose Secret is missing holds up no other.
	byHand(t, h.Host, namespace, databaseOf("eu-1", "one"), databaseOf("eu-2", "two"))
	sh.run(t, "kubectl apply -n $NS -f bundle.yaml")
	h.waitState(t, namespace, "shop", "eu-1", v1alpha1.StateReady)
	expectText(t, h.waitStalledWith(t, namespace, "shop", v1alpha1.ReasonHostObjectUnavailable), "us-1: ", "db-us-1")
	byHand(t, h.Host, namespace, databaseOf("us-1", "three"))
	h.waitReady(t, namespace, "shop")
	for member, password := range map[*fleet.Cluster]string{first: "one", old: "two", lean: "three"} {
		db.in(member).expect("data.password", encoded(password))
	}
	settings.expect("data.version", "2.1.0")
	settings.in(old).expect("data.version", "2.0.4")
	budget.get()
	budget.in(lean).expectAbsent()
	sh.until(t, "kubectl get bundlerevision shop-1 -n $NS -o jsonpath={.artifacts[*].name}", "shop shop/old")

	// A preview shows each member as it is, and no password.
	sh.run(t, "flotilla diff shop -n $NS")
	shown := sh.run(t, "flotilla render shop -n $NS --member eu-2", "version: 2.0.4", "name: db\n", "PodDisruptionBudget")
	if strings.Contains(shown, encoded("two")) || strings.Contains(sh.run(t, "flotilla render shop -n $NS --member us-1"), "PodDisruptionBudget") {
		t.Errorf("a render shows too much:\n%s", shown)
	}

	// A name with a variable can stand for any Secret, so the right to get each is not enough.
	tenant := h.tenantWhoGetsSecrets(t, namespace)
	tenant.exits(t, 1, "flotilla apply shop -n $NS --version 2.2.0", "cannot list secrets")

	// A new password waits at the gate of its member, and concerns no other.
	h.gateMember(t, "eu-1", "{approval: true}")
	h.gateMember(t, "eu-2", "{approval: true}")
	sh.until(t, "kubectl get fb shop -n $NS -o jsonpath={.status.terms[*].base}", "1 1")
	writesToOthers := countWrites(namespace, "eu-2", "us-1")
	byHand(t, h.Host, namespace, databaseOf("eu-1", "rotated"))
	sh.until(t, "kubectl get fb shop -n $NS -o jsonpath='[{.status.clusters[?(@.gate)].name}]'", "[eu-1]")
	db.expect("data.password", encoded("one"))
	approver := h.shellOf(t, "ben", namespace, nil, approverRoles)
	approver.run(t, "flotilla approve shop -n $NS --clusters eu-1", "Secret", "you may not read it")
	db.await("data.password", encoded("rotated"))
	h.waitReady(t, namespace, "shop")
	if writes := writesToOthers(); writes != 0 {
		t.Errorf("the other members got %d writes", writes)
	}

	// An upgrade and another omission go through stages and gates. The member that keeps its version runs no hook.
	must(t, h.mergePatch(t.Context(), namespace, "shop", `{"spec":{
		"rollout":{"stages":[{"name":"first","clusters":["us-1"]},{"name":"europe","clusterSelector":{},"approval":true}]},
		"overrides":[{"name":"no-budget","clusters":["us-1","eu-1"],"target":{"kind":"PodDisruptionBudget"},"type":"Omit"}]}}`))
	sh.run(t, "flotilla apply shop -n $NS --version 2.2.0", "This is version 2.2.0.")
	settings.in(lean).await("data.version", "2.2.0")
	sh.until(t, "flotilla approve shop -n $NS --stage europe --revision 3")
	sh.until(t, "kubectl get fb shop -n $NS -o jsonpath='[{.status.clusters[?(@.gate)].name}]'", "[eu-1 eu-2]")
	settings.expect("data.version", "2.1.0")
	budget.get()
	approver.run(t, "flotilla approve shop -n $NS --clusters eu-1,eu-2", "2.2.0", "PodDisruptionBudget")
	h.waitReady(t, namespace, "shop")
	budget.expectAbsent()
	hook.expect("data.release", "2")
	hook.in(old).expect("data.release", "1")
	sh.run(t, "flotilla render shop -n $NS --member eu-1 --revision 1", "version: 2.1.0", "PodDisruptionBudget")

	// A backup brings all of it back, with the repository gone, and writes nothing.
	repository.Close()
	writes := countWrites(namespace, "eu-1", "eu-2", "us-1")
	sh.run(t, "flotilla backup hub.backup --credentials")
	must(t, h.Server.Stop())
	h.Server.DataDir = t.TempDir()
	must(t, h.Server.Start(t.Context()))
	sh.until(t, "flotilla restore hub.backup", "shop")
	sh.run(t, "flotilla resume --restored")
	h.waitReady(t, namespace, "shop")
	if written := writes(); written != 0 {
		t.Errorf("after the restore, the members got %d writes", written)
	}
	sh.run(t, "flotilla render shop -n $NS --member eu-2 --notes", "This is version 2.0.4.")
	sh.run(t, `kubectl patch memberclusters eu-1 eu-2 --type merge -p 'spec: {changes: null}'`)
	h.deleteBundle(t, namespace, "shop")
}

// tenantWhoGetsSecrets returns the shell of a tenant who may get each Secret of a namespace, but not list them.
func (h *hub) tenantWhoGetsSecrets(t *testing.T, namespace string) *shell {
	t.Helper()
	role := uniqueName(t)
	kubectl(t, h.Host, "create", "clusterrole", role, "--verb=get", "--resource=secrets")
	return h.shellOf(t, "ada", namespace, []string{role, "flotilla:tenant"}, nil)
}

func TestAnOmittedObjectMovesToTheBundleThatListsIt(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	const both = "placement: {clusters: [eu-1, eu-2]}\n"
	const omitted = both + "overrides: [{name: less, clusters: [eu-1], type: Omit, target: {name: settings}}]"
	deliver(t, namespace, "all", specOf(both, aConfigMap("settings", "all"), aConfigMap("other", "1")))
	settings := inOne(t, configMaps, namespace, "settings")
	uid := settings.get().GetUID()

	shared.applyBundle(t, namespace, "special", specOf(onOne, aConfigMap("settings", "special")))
	deliver(t, namespace, "all", specOf(omitted, aConfigMap("settings", "all"), aConfigMap("other", "1")))
	shared.waitReady(t, namespace, "special")
	settings.expect("metadata.uid", uid)
	settings.expect("data.value", "special")
	settings.in(shared.Member("eu-2")).expect("data.value", "all")

	// The Bundle that leaves the object out is not waited for to take it back.
	shared.deleteBundle(t, namespace, "special")
	settings.awaitGone()

	const deletes = both + "overrides: [{name: less, clusters: [eu-1], patch: {$patch: delete}}]"
	err := shared.tryBundle(t.Context(), namespace, "new", specOf(deletes, aConfigMap("new", "1")))
	apiRefused(t, err, http.StatusUnprocessableEntity, "type: Omit")
}

func TestAChartLeavesAMemberThatItNoLongerChoosesWithNoDeleteHook(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	byHand(t, shared.Host, namespace, databaseOf("all", "common"), databaseOf("eu-1", "own"))
	spec := func(members string) string {
		return "placement: {clusters: [eu-1, eu-2]}\n" + chartSpec(t, chartFolder(t, "app"), "clusters: ["+members+`],
  values: {cleanup: `+fleet.FailingImage+`}, valuesFrom: [{path: password, secret: db-all, key: password},
  {path: password, secret: db-eu-1, key: password, clusters: [eu-1]}]`)
	}
	deliver(t, namespace, "app", spec("eu-1, eu-2"))
	for member, want := range map[string]string{"eu-1": "own", "eu-2": "common"} {
		if got := passwordIn(t, shared.Member(member), namespace); got != want {
			t.Errorf("%s has the password %q", member, got)
		}
	}
	// The delete hook would fail, and so keep the objects and the Bundle from being Ready.
	deliver(t, namespace, "app", spec("eu-2"))
	inOne(t, configMaps, namespace, "app").awaitGone()
	inOne(t, configMaps, namespace, "app").in(shared.Member("eu-2")).get()
	must(t, shared.mergePatch(t.Context(), namespace, "app", `{"spec":{"deletionPolicy":"Orphan"}}`))
}

func TestKustomizePatchesOneChartOfABundle(t *testing.T) {
	t.Parallel()
	sh := newShell(t, shared.Kubeconfig)
	sh.write(t, "schema.json", readFromRoot(t, "artifacts/kustomize/schema.json"))
	sh.write(t, "bundle.yaml", `apiVersion: federation.flotilla.dev/v1alpha1
kind: ClusterBundle
metadata: {name: shop}
spec:
  charts:
  - {name: web, chart: web, version: 2.0.4, memberValues: [{name: eu, clusters: [eu-1]}]}
  - {name: cache, chart: cache, version: 7.0.0}
`)
	sh.write(t, "kustomization.yaml", `resources: [bundle.yaml]
namespace: elsewhere
openapi: {path: schema.json}
patches:
- patch: |
    apiVersion: federation.flotilla.dev/v1alpha1
    kind: ClusterBundle
    metadata: {name: shop}
    spec:
      charts:
      - {name: web, version: 2.1.0, memberValues: [{name: eu, version: 1.9.0}]}
`)
	built := sh.run(t, "kubectl kustomize .", "chart: web", "version: 2.1.0", "version: 7.0.0", "eu-1", "version: 1.9.0")
	if strings.Contains(built, "2.0.4") || strings.Contains(built, "elsewhere") {
		t.Errorf("kustomize builds\n%s", built)
	}
}
