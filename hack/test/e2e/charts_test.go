package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAChartIsRenderedForEachMemberAndKeepsWhatItDrew(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	spec := func(fields string) string {
		return everywhere + "substitute: true\n" + chartSpec(t, chartFolder(t, "app"), fields+`,
  memberValues: [{name: eu, clusterSelector: {matchLabels: {region: eu}}, values: {service: true}}, {name: one, clusters: [eu-1], values: {greeting: null}}]`)
	}
	passwords := func() (all []string) {
		for _, member := range shared.Members {
			all = append(all, passwordIn(t, member, namespace))
		}
		return all
	}
	deliver(t, namespace, "app", spec(`values: {greeting: "${{ cluster.name }}"}`))
	settings, us := inOne(t, configMaps, namespace, "app"), shared.Member("us-1")
	settings.expect("data.greeting", "none")
	settings.in(us).expect("data.greeting", "us-1")
	settings.in(us).expect("data.kubernetes", strings.Split(fleet.OldestKubernetes, ".")[1])
	inOne(t, servicesResource, namespace, "app").get()
	inOne(t, servicesResource, namespace, "app").in(us).expectAbsent()
	drawn := passwords()
	if len(drawn[0]) != 20 || drawn[0] == drawn[1] || drawn[1] == drawn[2] {
		t.Fatalf("the members have the passwords %q", drawn)
	}

	sh := newShell(t, shared.Kubeconfig).with("NS", namespace)
	sh.run(t, "flotilla diff app -n $NS")
	deliver(t, namespace, "app", spec("values: {greeting: second}"))
	sh.run(t, "flotilla rollback app -n $NS --wait")
	inOne(t, secretsResource, namespace, "app").delete()
	inOne(t, secretsResource, namespace, "app").await("type", "Opaque")
	if now := passwords(); fmt.Sprint(now) != fmt.Sprint(drawn) {
		t.Errorf("the passwords went from %q to %q", drawn, now)
	}
	inOne(t, deployments, namespace, "app").expect("metadata.generation", 1)
	for _, password := range drawn {
		if files := filesHolding(t, shared.Server.DataDir, password); len(files) > 0 {
			t.Errorf("the hub has stored a password in %s", files)
		}
	}

	deliver(t, namespace, "app", spec("reseed: again"))
	if passwords()[0] == drawn[0] {
		t.Error("reseed has drawn no new password")
	}
	shared.deleteBundle(t, namespace, "app")
	if left := recordsOf(t, us, namespace); len(left) > 0 {
		t.Errorf("the record %s is left", left)
	}
}

func TestAReleaseOfHelmIsAdoptedWithNoRestart(t *testing.T) {
	t.Parallel()
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	sh := newShell(t, shared.Kubeconfig).withHelm(t).with("NS", namespace)
	const flags = ` -n $NS --set keepPassword=true,migration=migrate`
	sh.run(t, `"$HELM" --kube-context eu-1 install app "$CHARTS/app" --create-namespace --wait`+flags)
	const pods = "kubectl --context eu-1 get pods -n $NS -l app=app -o jsonpath='{..uid}'"
	password, running, migration := passwordIn(t, member, namespace), sh.run(t, pods), inOne(t, jobsResource, namespace, "migrate").get().GetUID()

	sh.run(t, `flotilla apply app --clusters eu-1 --chart "$CHARTS/app"`+flags)
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateConflict, v1alpha1.ReasonAlreadyExists).Message, "Helm has a release", "spec.adoption")
	sh.run(t, `flotilla apply app --chart "$CHARTS/app" --adopt=IfIdentical --wait`+flags)
	expectText(t, waitEvent(t, namespace, "app", "AdoptedRelease"), "kubectl delete secret -n "+namespace+" -l owner=helm,name=app")
	if passwordIn(t, member, namespace) != password || sh.run(t, pods) != running {
		t.Error("the password has changed, or a pod was replaced")
	}
	if inOne(t, jobsResource, namespace, "migrate").get().GetUID() == migration {
		t.Error("the hook of an upgrade has not run")
	}
	sh.run(t, "flotilla diff app -n $NS")

	// What was adopted stays behind, and so does the record.
	shared.deleteBundle(t, namespace, "app")
	if inOne(t, deployments, namespace, "app").get(); len(recordsOf(t, member, namespace)) != 1 {
		t.Error("the record is gone")
	}
}

func TestAFreshDrawDoesNotReplaceALivePassword(t *testing.T) {
	t.Parallel()
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	byHand(t, member, namespace, "{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {password: so precious}}")
	spec := func(fields string) string {
		return onOne + "adoption: Always\n" + chartSpec(t, chartFolder(t, "app"), fields)
	}
	shared.applyBundle(t, namespace, "app", spec("reseed: old"))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonWouldReplaceSecret).Message, "key password", "valuesFrom", "--draws new")
	if got := passwordIn(t, member, namespace); got != "so precious" {
		t.Fatalf("the password is %q", got)
	}
	deliver(t, namespace, "app", spec("reseed: new"))
	if passwordIn(t, member, namespace) == "so precious" {
		t.Error("reseed has not replaced it")
	}
}

func TestLookupHasOnlyTheBundlesRights(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	byHand(t, shared.Member("eu-1"), namespace, aConfigMap("found", "first"))
	folder := chartOf(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {
  value: {{ dig "data" "value" "nothing" (lookup "v1" "ConfigMap" (.Values.in | default .Release.Namespace) "found") }} }}`)
	settings := inOne(t, configMaps, namespace, "app")
	deliver(t, namespace, "app", onOne+chartSpec(t, folder, ""))
	settings.expect("data.value", "first")

	// The answer stands until the values change.
	inOne(t, configMaps, namespace, "found").edit("data: {value: second}")
	deliver(t, namespace, "app", specOf(onOne+chartSpec(t, folder, ""), aConfigMap("other", "")))
	settings.expect("data.value", "first")
	deliver(t, namespace, "app", onOne+chartSpec(t, folder, "values: {new: true}"))
	settings.expect("data.value", "second")

	shared.applyBundle(t, namespace, "app", onOne+chartSpec(t, folder, "values: {in: kube-system}"))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonRenderFailed).Message, "only in its own namespace")

	restricted := shared.tenantNamespace(t, fleet.TenantRestricted)
	shared.applyBundle(t, restricted, "app", onOne+chartSpec(t, folder, ""))
	expectText(t, waitReason(t, restricted, "app", v1alpha1.StateFailed, v1alpha1.ReasonRenderFailed).Message, "looking up configmaps", "forbids")
}

// It is serial, because a render yields the CPU to other tests, and one of these needs much of it.
func TestAChartThatFailsLeavesAloneWhatRuns(t *testing.T) {
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", onOne+appChart(t, ""))
	writes := len(shared.Member("eu-1").Proxy.Requests(writesFor(namespace)))
	for _, c := range [][2]string{
		{appChart(t, "replicas: many"), "/replicas"},
		{chartSpec(t, chartOf(t, "\n{{ required \"name the host\" .Values.host }}"), ""), "templates/all.yaml:2:3): name the host"},
		{chartSpec(t, chartOf(t, "a: b\n c: d: e"), ""), "templates/all.yaml"},
		{chartSpec(t, chartOf(t, `{{ repeat 2000000000 "x" }}`), ""), "memory"},
		{chartSpec(t, chartOf(t, "{apiVersion: v1, kind: ConfigMap, metadata: {}}"), ""), "metadata.name"},
	} {
		shared.applyBundle(t, namespace, "app", onOne+c[0])
		expectText(t, waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonRenderFailed).Message, "chart app", c[1])
	}
	if now := len(shared.Member("eu-1").Proxy.Requests(writesFor(namespace))); now != writes {
		t.Errorf("the member got %d writes", now-writes)
	}

	// A tenant's chart cannot reach out of its namespace.
	shared.applyBundle(t, namespace, "app", onOne+chartSpec(t, chartOf(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}}"), ""))
	waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonOutsideNamespace)
	inOne(t, deployments, namespace, "app").get()
}

func TestAChartTakesOverWhatAnotherBundleDrops(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	folder := chartOf(t, `{{ required "it is not mended" .Values.mended | toString | trunc 0 }}`+aConfigMap("moves", "chart"))
	deliver(t, namespace, "old", specOf(onOne, aConfigMap("moves", "listed"), aConfigMap("goes", ""), aConfigMap("stays", "")))
	moves := inOne(t, configMaps, namespace, "moves")
	uid := moves.get().GetUID()

	// The chart does not render, and its Bundle waits for another. What it wants is first unknown, and then known though it is not delivered.
	const waits = onOne + "dependsOn: [{kind: Bundle, name: gate}]\n"
	shared.applyBundle(t, namespace, "new", waits+chartSpec(t, folder, ""))
	shared.applyBundle(t, namespace, "old", specOf(onOne, aConfigMap("stays", "")))
	// Another test's ClusterBundle may be named for a moment, while its own chart is being rendered.
	eventually(t, func() error {
		if entry := waitReason(t, namespace, "old", v1alpha1.StateRemoving, v1alpha1.ReasonAwaitingChart); !strings.Contains(entry.Message, namespace+"/new") {
			return fmt.Errorf("it says: %s", entry.Message)
		}
		return nil
	})
	shared.applyBundle(t, namespace, "new", waits+chartSpec(t, folder, "values: {mended: true}"))
	inOne(t, configMaps, namespace, "goes").awaitGone()
	deliver(t, namespace, "gate", specOf(onOne, aConfigMap("gate", "")))
	if moves.await("data.value", "chart").GetUID() != uid {
		t.Error("the object was deleted on its way")
	}

	// It goes back just as well.
	shared.applyBundle(t, namespace, "old", specOf(onOne, aConfigMap("moves", "listed")))
	waitReason(t, namespace, "old", v1alpha1.StateConflict, v1alpha1.ReasonOwnedByOther)
	shared.deleteBundle(t, namespace, "new")
	if moves.await("data.value", "listed").GetUID() != uid {
		t.Error("the object was deleted on its way back")
	}
}

func TestWhatAChartRendersMeetsOverridesReplicaRulesAndCRDs(t *testing.T) {
	t.Parallel()
	name, group := uniqueName(t), uniqueGroup(t)
	sh := newShell(t, shared.Kubeconfig).withHelm(t)
	sh.run(t, `cp -r "$CHARTS/app" app`)
	sh.write(t, "app/crds/widgets.yaml", aCRD(group, "Widget", "Namespaced"))
	sh.write(t, "app/templates/widget.yaml", fmt.Sprintf(`{{ if .Capabilities.APIVersions.Has "%s/v1/Widget" }}
{apiVersion: %[1]s/v1, kind: Widget, metadata: {name: one, annotations: {helm.sh/resource-policy: keep}}}{{ end }}`, group))
	deliver(t, "", name, everywhere+chartSpec(t, sh.dir+"/app", "namespace: "+name+", values: {replicas: 6}")+`
replicas: [{target: {kind: Deployment}, weights: [{clusters: [eu-1], weight: 4}]}]
overrides: [{name: patched, clusters: [eu-1], target: {kind: ConfigMap}, patch: {data: {greeting: patched}}}]`)
	inOne(t, deployments, name, "app").expect("spec.replicas", 4)
	inOne(t, deployments, name, "app").in(shared.Member("us-1")).expect("spec.replicas", 1)
	inOne(t, configMaps, name, "app").expect("data.greeting", "patched")
	shared.deleteBundle(t, "", name)
	inOne(t, deployments, name, "app").expectAbsent()
	kubectl(t, shared.Member("eu-1"), "get", "widgets."+group+"/one", "-n", name)
}

func TestChartsInTheAPI(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	bundles, settings := shared.api.Bundles(namespace), inOne(t, configMaps, namespace, "app")
	file := func(values string) string {
		return "apiVersion: federation.flotilla.dev/v1alpha1\nkind: Bundle\nmetadata: {name: app}\nspec:\n  " + onOne + "  " + appChart(t, values)
	}

	// A null removes one of the chart's own values, however it is sent.
	kubectlApply(t, shared.Host, file("greeting: first, more: {a: 1}"), "-n", namespace)
	settings.await("data.greeting", "first")
	kubectlApply(t, shared.Host, file("greeting: null"), "-n", namespace)
	settings.await("data.greeting", "none")
	b := apiGet(t, namespace, "app")
	if got := string(b.Spec.Charts[0].Values.Raw); got != `{"greeting":null}` {
		t.Errorf("the values are %s", got)
	}
	kubectlApply(t, shared.Host, file("greeting: null"), "-n", namespace, "--server-side")
	if now := apiGet(t, namespace, "app").Status.Revision; now != 2 {
		t.Errorf("the same values made revision %d", now)
	}

	eventually(t, func() error {
		b := apiGet(t, namespace, "app")
		b.Spec = apiSpec(apiConfigMap("other", ""))
		_, err := bundles.Update(t.Context(), b, metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})

	// Neither a host Secret nor somebody else's archive can be had through a Bundle.
	_, tenant := apiUser(t, namespace, apiRule("patch", "bundles", "bundles/status"), rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, ResourceNames: []string{"mine"}, Verbs: []string{"get"}})
	patch := func(body string, subresource ...string) error {
		_, err := tenant.Bundles(namespace).Patch(t.Context(), "app", types.JSONPatchType, []byte(body), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}}, subresource...)
		return err
	}
	const valuesFrom = `[{"op":"add","path":"/spec/charts/0/valuesFrom","value":[{"path":"a","secret":%q,"key":"k"}]}]`
	must(t, patch(fmt.Sprintf(valuesFrom, "mine")))
	apiRefused(t, patch(fmt.Sprintf(valuesFrom, "theirs")), http.StatusForbidden, "spec.charts[0].valuesFrom[0]", "theirs")
	apiRefused(t, patch(`[{"op":"add","path":"/status/chartPins","value":[{"repository":"oci://a.example","chart":"a","version":"1.0.0","bytes":1,"digest":"sha256:`+
		strings.Repeat("0", 64)+`"}]}]`, "status"), http.StatusForbidden, "status.chartPins[0]", "chartparts")
}

func TestTheExamplesOfAChartAndOfWavesAreDelivered(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	sh := newShell(t, shared.Kubeconfig).with("NS", namespace).with("EXAMPLES", chartFolder(t, "../../../../../artifacts/examples"))
	const apply = `flotilla apply -n $NS -f "$EXAMPLES/chart/bundle.yaml" --chart "$EXAMPLES/chart/notes" --wait`
	sh.run(t, apply, "created")
	sh.run(t, apply, "unchanged")
	inOne(t, deployments, namespace, "notes").expect("spec.replicas", 2)
	inOne(t, servicesResource, namespace, "notes").in(shared.Member("us-1")).expectAbsent()

	// A whole Bundle takes the place of the stored spec, but does not resume it.
	sh.run(t, `flotilla apply -n $NS -f "$EXAMPLES/waves" --wait; flotilla suspend waves -n $NS`)
	sh.run(t, `grep -v restartOnChange "$EXAMPLES/waves/bundle.yaml" | flotilla apply -n $NS -f -`, "configured")
	if spec := apiGet(t, namespace, "waves").Spec; spec.RestartOnChange || !spec.Suspend {
		t.Errorf("restartOnChange is %t, and suspend %t", spec.RestartOnChange, spec.Suspend)
	}
	sh.run(t, "flotilla resume waves -n $NS")
}

func TestAPasswordStaysWithItsAccountAndARenameIsAskedAbout(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	folder := chartOf(t, `{{ range .Values.users }}
---
{apiVersion: v1, kind: Secret, metadata: {name: {{ . }} }, stringData: {url: "{{ randAlpha 16 }}@db"}}
{{ end }}`)
	sh := newShell(t, shared.Kubeconfig).with("NS", namespace).with("CHART", folder)
	url := func(user string) string {
		return sh.run(t, "kubectl --context eu-1 get secret "+user+" -n $NS -o jsonpath='{.data.url}'")
	}
	const apply = `flotilla apply app -n $NS --clusters eu-1 --chart "$CHART" `
	sh.run(t, apply+"--set 'users={ann,bob}' --wait")
	ann, bob := url("ann"), url("bob")
	sh.run(t, apply+"--set 'users={eve,bob,ann}' --wait")
	if eve := url("eve"); url("ann") != ann || url("bob") != bob || eve == ann || eve == bob {
		t.Fatal("a password has changed, or has moved")
	}

	sh.run(t, apply+"--set 'users={eve,robert,ann}'")
	refused := waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonWouldReplaceSecret)
	expectText(t, refused.Message, "Secret robert", "Secret bob", "--draws keep")
	sh.run(t, "flotilla approve app -n $NS --draws keep --wait")
	if url("robert") != bob {
		t.Error("the renamed account has lost its password")
	}

	// The answer covers no later change.
	sh.run(t, apply+"--set 'users={eve,robert,carol}'")
	waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonWouldReplaceSecret)
	sh.run(t, "flotilla approve app -n $NS --draws new --wait")
	if url("carol") == ann {
		t.Error("the new account has the password of the old one")
	}
	sh.run(t, "flotilla rollback app -n $NS --wait")
	if url("ann") != ann {
		t.Error("the rollback has not brought back the account's password")
	}
}

func TestAFieldThatOnlyAnInstallRendersIsLeftToItsController(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	folder := chartOf(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {
  always: "{{ .Values.step }}", {{ if not .Release.IsUpgrade }}policy: Ignore{{ end }} }}`)
	settings := inOne(t, configMaps, namespace, "app")
	deliver(t, namespace, "app", onOne+chartSpec(t, folder, "values: {step: one}"))
	settings.expect("data.policy", "Ignore")
	settings.edit("data: {policy: Fail, always: drifted}")
	settings.await("data.always", "one")
	settings.expect("data.policy", "Fail")
	deliver(t, namespace, "app", onOne+chartSpec(t, folder, "values: {step: two}"))
	settings.expect("data.policy", "Fail")
}
