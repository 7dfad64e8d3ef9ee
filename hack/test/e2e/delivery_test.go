package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAnAppFollowsEditsAndLeavesWithItsNamespace(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	service := `{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}`
	status := deliver(t, namespace, "shop", specOf(everywhere, aDeployment("web", "web:1", ""), service, aConfigMap("old", "1")))
	if want := (v1alpha1.Summary{Placed: 3, Applied: 3, Ready: 3}); status.Summary != want {
		t.Errorf("the summary is %+v, want %+v", status.Summary, want)
	}

	shared.applyBundle(t, namespace, "shop", specOf(everywhere, aDeployment("web", "web:2", ""), service))
	kubectl(t, shared.Host, "patch", "-n", namespace, "fb", "shop", "--type=json", "-p",
		`[{"op":"add","path":"/spec/resources/0/spec/template/spec/containers/-","value":{"name":"proxy","image":"proxy:1"}}]`)
	kubectl(t, shared.Host, "wait", "-n", namespace, "fb/shop", "--for=condition=Ready", "--timeout=90s")
	for _, member := range shared.Members {
		// Ready has to mean all of this already.
		images := kubectl(t, member, "get", "-n", namespace, "deployment/web", "-o", "jsonpath={..image} {.status.updatedReplicas} {.status.availableReplicas}")
		if images != "web:2 proxy:1 1 1" {
			t.Errorf("%s runs %q", member.Name, images)
		}
		inOne(t, configMaps, namespace, "old").in(member).awaitGone()
	}
	shared.waitStatus(t, namespace, "shop", func(status v1alpha1.BundleStatus) error {
		if kinds := fmt.Sprint(status.Inventory.Kinds); strings.Contains(kinds, "ConfigMap") {
			return fmt.Errorf("the inventory still has %s", kinds)
		}
		return nil
	})
	expectText(t, waitEvent(t, namespace, "shop", "Pruned"), "ConfigMap "+namespace+"/old")

	kubectl(t, shared.Host, "delete", "namespace", namespace, "--timeout=90s")
	for _, member := range shared.Members {
		if left := kubectl(t, member, "get", "-n", namespace, "deployments,services", "-o", "name"); left != "" {
			t.Errorf("%s still has %s", member.Name, left)
		}
		inOne(t, namespacesResource, "", namespace).in(member).expect("status.phase", "Active")
	}
}

func TestACRDAndItsInstanceReachEveryMember(t *testing.T) {
	t.Parallel()
	group, name := uniqueGroup(t), uniqueName(t)
	deep, value := "{type: object, x-kubernetes-preserve-unknown-fields: true}", "{anything: [1, {at: all}]}"
	for range 20 {
		deep, value = "{type: object, properties: {down: "+deep+"}}", "{down: "+value+"}"
	}
	crd := strings.ReplaceAll(aCRD(group, "Widget", "Namespaced"),
		"{type: object, x-kubernetes-preserve-unknown-fields: true}", "{type: object, properties: {spec: "+deep+"}}")
	widget := func(version string) string {
		return fmt.Sprintf(`{apiVersion: %s/%s, kind: Widget, metadata: {name: one}, spec: %s}`, group, version, value)
	}
	// The instance comes first, and its namespace is not listed at all.
	deliver(t, "", name, specOf(everywhere+"defaultNamespace: "+name, widget("v1"), crd))
	live := inOne(t, schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}, name, "one")
	for _, member := range shared.Members {
		live.in(member).expect("spec"+strings.Repeat(".down", 20)+".anything", "[1 map[at:all]]")
	}

	uid := live.get().GetUID()
	deliver(t, "", name, specOf(everywhere+"defaultNamespace: "+name, widget("v2"), crd))
	live.expect("metadata.uid", uid)
	// Its kind is watched in one version and delivered in another.
	live.edit("spec: {down: null}")
	live.await("spec"+strings.Repeat(".down", 20)+".anything", "[1 map[at:all]]")
}

func TestObjectsWithLikeNamesLiveSideBySide(t *testing.T) {
	t.Parallel()
	group, name := uniqueGroup(t), uniqueName(t)
	builtIn := strings.Replace(aDeployment("web", "web:1", "serviceName: web,"), "Deployment", "StatefulSet", 1)
	custom := `{apiVersion: ` + group + `/v1, kind: StatefulSet, metadata: {name: web}}`
	left, right := withMetadata(aConfigMap("c", "left"), "namespace: "+name+"-b,"), aConfigMap("b-c", "right")
	head, crd := onOne+"defaultNamespace: "+name, aCRD(group, "StatefulSet", "Namespaced")
	builtInLive := inOne(t, schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"}, name, "web")
	customLive := inOne(t, schema.GroupVersionResource{Group: group, Version: "v1", Resource: "statefulsets"}, name, "web")

	deliver(t, "", name, specOf(head, crd, builtIn, custom, left, right))
	uid := builtInLive.get().GetUID()
	customLive.get()
	deliver(t, "", name, specOf(head, crd, builtIn, right))
	customLive.awaitGone()
	inOne(t, configMaps, name+"-b", "c").awaitGone()

	deliver(t, "", name+"-2", specOf(head, custom, left))
	inOne(t, configMaps, name+"-b", "c").expect("data.value", "left")
	shared.deleteBundle(t, "", name+"-2")
	customLive.awaitGone()
	builtInLive.expect("metadata.uid", uid)
	inOne(t, configMaps, name, "b-c").expect("data.value", "right")

	apiRefused(t, shared.tryBundle(t.Context(), "", name, specOf(head, custom, strings.Replace(custom, "/v1", "/v2", 1))), 422, "spec.resources[1]", "Duplicate")
}

func TestAWebhookIsRegisteredAfterItsBackendAndRemovedBeforeIt(t *testing.T) {
	t.Parallel()
	name := uniqueName(t)
	// No container runs, so once this is registered, nothing that it matches can be written or deleted.
	webhook := fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s},
  webhooks: [{name: guard.example.com, failurePolicy: Fail, sideEffects: None, admissionReviewVersions: [v1],
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}, clientConfig: {service: {namespace: %[1]s, name: guard}, caBundle: Cg==},
  rules: [{operations: ["*"], apiGroups: [""], apiVersions: [v1], resources: [services, configmaps]}]}]}`, name)
	service := `{apiVersion: v1, kind: Service, metadata: {name: guard}, spec: {clusterIP: None, ports: [{port: 443}]}}`
	heal := shared.Member("eu-1").Proxy.Inject(fleet.Fault{Code: 503, Match: func(r fleet.Request) bool { return writesIn(name)(r) && strings.Contains(r.Path, "/services/") }})
	defer heal()
	shared.applyBundle(t, "", name, specOf(onOne+"defaultNamespace: "+name, webhook, service, aConfigMap("settings", "1")))
	entry := waitReason(t, "", name, v1alpha1.StatePending, v1alpha1.ReasonRequestFailed)
	if len(entry.Objects) != 2 || entry.Objects[1].Reason != v1alpha1.ReasonWaitingForObject {
		t.Errorf("the webhook should wait for its Service: %+v", entry.Objects)
	}
	inOne(t, configMaps, name, "settings").expect("data.value", "1")
	heal()
	shared.waitReady(t, "", name)

	// An injector's bundle is no drift.
	hook := inOne(t, schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingwebhookconfigurations"}, "", name)
	kubectl(t, hook.cluster, "patch", "validatingwebhookconfiguration", name, "--type=json", "-p", `[{"op":"add","path":"/webhooks/0/clientConfig/caBundle","value":"aW5qZWN0ZWQ="}]`)
	deliver(t, "", name, specOf(onOne+"defaultNamespace: "+name, withMetadata(webhook, "labels: {edited: now},"), service, aConfigMap("settings", "1")))
	expectText(t, fmt.Sprint(hook.get().Object["webhooks"]), "caBundle:aW5qZWN0ZWQ=")

	shared.deleteBundle(t, "", name)
	inOne(t, servicesResource, name, "guard").awaitGone()
}

func TestAKindThatOneMemberLacksIsDeliveredWhenItAppears(t *testing.T) {
	t.Parallel()
	namespace, group := shared.namespace(t), uniqueGroup(t)
	byHand(t, shared.Member("eu-2"), "", aCRD(group, "Widget", "Namespaced"))
	shared.applyBundle(t, namespace, "app", specOf("placement: {clusters: [eu-1, eu-2]}",
		`{apiVersion: `+group+`/v1, kind: Widget, metadata: {name: one}}`, aConfigMap("settings", "1")))
	shared.waitState(t, namespace, "app", "eu-2", v1alpha1.StateReady)
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StatePending, v1alpha1.ReasonKindNotServed).Message, "Widget."+group)
	inOne(t, configMaps, namespace, "settings").expect("data.value", "1")

	byHand(t, shared.Member("eu-1"), "", aCRD(group, "Widget", "Namespaced"))
	shared.waitReady(t, namespace, "app")

	// With the kind gone again, there is nothing of it to wait for.
	inOne(t, crdsResource, "", "widgets."+group).delete()
	waitReason(t, namespace, "app", v1alpha1.StatePending, v1alpha1.ReasonKindNotServed)
	shared.deleteBundle(t, namespace, "app")
}

func TestExportedObjectsAndListsAreDeliveredWithoutTheirPast(t *testing.T) {
	t.Parallel()
	namespace, source := shared.namespace(t), shared.Member("eu-2")
	tracked := `labels: {kustomize.toolkit.fluxcd.io/name: apps, app: web}, annotations: {argocd.argoproj.io/tracking-id: x},`
	byHand(t, source, namespace,
		withMetadata(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}`, tracked),
		`{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None}}`,
		`{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]}}}}`)
	exported := kubectl(t, source, "get", "-n", namespace, "services,jobs", "-o", "json", "--show-managed-fields")
	typedList := `{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}, {metadata: {name: b}}]}`
	pinned := `{apiVersion: v1, kind: Service, metadata: {name: pinned}, spec: {clusterIP: 10.96.0.77, ports: [{port: 80}]}}`
	deliver(t, namespace, "moved", specOf(onOne, exported, typedList, pinned))

	web := inOne(t, servicesResource, namespace, "web")
	web.expect("metadata.labels.app", "web")
	written, err := yaml.Marshal(web.get().Object["metadata"])
	must(t, err)
	for _, past := range []string{"fluxcd", "argocd", "a-person", "f:clusterIP"} {
		if strings.Contains(string(written), past) {
			t.Errorf("the Service's metadata still has %s:\n%s", past, written)
		}
	}
	inOne(t, servicesResource, namespace, "headless").expect("spec.clusterIP", "None")
	inOne(t, servicesResource, namespace, "pinned").expect("spec.clusterIP", "10.96.0.77")
	inOne(t, jobsResource, namespace, "once").expect("status.succeeded", 1)
	inOne(t, configMaps, namespace, "b").awaitOwner("Bundle/" + namespace + "/moved")
}

func TestReadyMeansRunning(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "web", specOf(onOne, aDeployment("web", "web:1", "")))
	shared.applyBundle(t, namespace, "web", specOf(onOne, aDeployment("web", fleet.BadImage+":1", "")))
	shared.applyBundle(t, namespace, "nowhere", specOf("placement: {clusterSelector: {matchLabels: {no: such}}}", aConfigMap("a", "1")))
	for _, name := range []string{"web", "nowhere"} {
		if out, err := shared.Host.Kubectl(t.Context(), "wait", "-n", namespace, "fb/"+name, "--for=condition=Ready", "--timeout=1s"); err == nil {
			t.Errorf("kubectl wait passed: %s", out)
		}
	}
	expectText(t, waitReason(t, namespace, "web", v1alpha1.StateProgressing, v1alpha1.ReasonNotReady).Message, "Deployment.apps "+namespace+"/web")
	eventually(t, func() error {
		if message := apiGet(t, namespace, "web").Status.Clusters[0].Message; !strings.Contains(message, "cannot pull image "+fleet.BadImage) {
			return fmt.Errorf("the cause is missing from %q", message)
		}
		return nil
	})
	shared.waitCondition(t, namespace, "web", v1alpha1.ConditionApplied)
	expectNotReady(t, namespace, "web", v1alpha1.ReasonNotReady)
	waitStalledBy(t, namespace, "nowhere", v1alpha1.ReasonNotPlaced)
}

func TestHealthExpressionsJudgeAnyKind(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	health := `health: [{kind: ConfigMap, healthy: "object.data.phase == 'up'", failed: "has(object.data.phase) && object.data.phase == 'broken'"}]`
	shared.applyBundle(t, namespace, "app", specOf(onOne+health, aConfigMap("probe", "1")))
	waitReason(t, namespace, "app", v1alpha1.StateProgressing, v1alpha1.ReasonNotReady)
	probe := inOne(t, configMaps, namespace, "probe")
	probe.edit("data: {phase: up}")
	shared.waitReady(t, namespace, "app")
	probe.edit("data: {phase: broken}")
	waitStalledBy(t, namespace, "app", v1alpha1.ReasonUnhealthy)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("probe", "1")))
}

func TestManyUnreadyObjectsGiveOneSortedCappedStatus(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	var resources, want []string
	for i := range 20 {
		resources = append(resources, aConfigMap(fmt.Sprintf("c%02d", 19-i), "1"))
		want = append(want, fmt.Sprintf("c%02d", i))
	}
	shared.applyBundle(t, namespace, "app", specOf(onOne+`health: [{kind: ConfigMap, healthy: "false"}]`, resources...))
	var got []string
	for _, object := range waitReason(t, namespace, "app", v1alpha1.StateProgressing, v1alpha1.ReasonNotReady).Objects {
		got = append(got, object.Name)
	}
	if diff := cmp.Diff(want[:10], got); diff != "" {
		t.Error(diff)
	}

	// Each repair is a whole pass that finds the same.
	before := apiGet(t, namespace, "app").ResourceVersion
	for _, name := range want[:5] {
		inOne(t, configMaps, namespace, name).edit("data: {value: drifted}")
		inOne(t, configMaps, namespace, name).await("data.value", "1")
	}
	deliver(t, namespace, "later", specOf(onOne, aConfigMap("later", "1")))
	if after := apiGet(t, namespace, "app").ResourceVersion; after != before {
		t.Errorf("the Bundle was written again: %s, then %s", before, after)
	}
}

func TestAnUnavailableAPIServiceIsAppliedAndHindersNothing(t *testing.T) {
	namespace, group, name := shared.namespace(t), uniqueGroup(t), uniqueName(t)
	shared.applyBundle(t, "", name, specOf(onOne, fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%[1]s},
  spec: {group: %[1]s, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: %[2]s, name: none}}}`, group, name)))
	shared.waitCondition(t, "", name, v1alpha1.ConditionApplied)
	waitReason(t, "", name, v1alpha1.StateProgressing, v1alpha1.ReasonNotReady)

	// A new kind makes the hub read the member's discovery, part of which now fails.
	other := uniqueGroup(t)
	deliver(t, "", name+"-crd", specOf(onOne+"defaultNamespace: "+namespace, aCRD(other, "Widget", "Namespaced"), `{apiVersion: `+other+`/v1, kind: Widget, metadata: {name: one}}`))
	shared.deleteBundle(t, "", name+"-crd")
	shared.deleteBundle(t, "", name)
}
