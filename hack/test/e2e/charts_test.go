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
