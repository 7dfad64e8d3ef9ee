package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAnObjectThatWasThereIsNeverTouched(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	web := inOne(t, configMaps, namespace, "web")
	byHand(t, web.cluster, namespace, aConfigMap("web", "theirs"))
	version := web.get().GetResourceVersion()

	shared.applyBundle(t, namespace, "app", specOf(everywhere, aConfigMap("web", "ours"), aConfigMap("other", "ours")))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateConflict, v1alpha1.ReasonAlreadyExists).Message, "ConfigMap "+namespace+"/web", "spec.adoption")
	expectText(t, waitEvent(t, namespace, "app", v1alpha1.ReasonAlreadyExists), "eu-1 is Conflict")
	shared.waitState(t, namespace, "app", "us-1", v1alpha1.StateReady)
	inOne(t, configMaps, namespace, "other").expect("data.value", "ours")
	shared.deleteBundle(t, namespace, "app")
	web.expect("metadata.resourceVersion", version)

	// Once it is out of the way, nobody has to ask again.
	shared.applyBundle(t, namespace, "app", specOf(onOne, aConfigMap("web", "ours")))
	waitStalledBy(t, namespace, "app", v1alpha1.ReasonAlreadyExists)
	web.delete()
	shared.waitReady(t, namespace, "app")
}

func TestAControllersObjectAndCopiedMarksAreNeverTaken(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("parent", "1")))
	parent, child, copied := inOne(t, configMaps, namespace, "parent").get(), inOne(t, configMaps, namespace, "child"), inOne(t, configMaps, namespace, "copied")
	byHand(t, child.cluster, namespace, aConfigMap("anchor", "1"))
	anchor := inOne(t, configMaps, namespace, "anchor").get()
	for _, metadata := range []metav1.ObjectMeta{
		{Name: "child", OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(anchor, anchor.GroupVersionKind())}},
		{Name: "copied", Labels: parent.GetLabels(), Annotations: parent.GetAnnotations()},
	} {
		_, err := child.cluster.Client.CoreV1().ConfigMaps(namespace).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metadata}, metav1.CreateOptions{})
		must(t, err)
	}
	childVersion, copiedVersion := child.get().GetResourceVersion(), copied.get().GetResourceVersion()

	shared.applyBundle(t, namespace, "app", specOf(onOne+"adoption: Always", aConfigMap("parent", "1"), aConfigMap("child", "1")))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateConflict, v1alpha1.ReasonOwnedByOther).Message, "controller of ConfigMap anchor")
	shared.deleteBundle(t, namespace, "app")
	child.expect("metadata.resourceVersion", childVersion)
	copied.expect("metadata.resourceVersion", copiedVersion)
}

func TestAnAdoptedObjectObeysTheBundleAndOutlivesIt(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	web := inOne(t, deployments, namespace, "web")
	byHand(t, web.cluster, namespace, aDeployment("web", "web:1", "revisionHistoryLimit: 3, progressDeadlineSeconds: 77,"))
	uid := web.get().GetUID()

	shared.applyBundle(t, namespace, "app", specOf(onOne+"adoption: IfIdentical", aDeployment("web", "web:2", "revisionHistoryLimit: 3,")))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateConflict, v1alpha1.ReasonAlreadyExists).Message, "/spec/template/spec/containers/0/image")
	deliver(t, namespace, "app", specOf(onOne+"adoption: IfIdentical", aDeployment("web", "web:1", "revisionHistoryLimit: 3,")))
	web.awaitOwner("Bundle/" + namespace + "/app")

	// The earlier manager had set this field too, and no longer keeps it there.
	deliver(t, namespace, "app", specOf(onOne, aDeployment("web", "web:1", "")))
	web.expect("spec.revisionHistoryLimit", 10)
	web.expect("spec.progressDeadlineSeconds", 77)

	shared.deleteBundle(t, namespace, "app")
	web.awaitOwner("")
	web.expect("metadata.uid", uid)
	waitImage(t, "eu-1", namespace, "web", "web:1")

	deliver(t, namespace, "app", specOf(onOne+"adoption: Always", withMetadata(aDeployment("web", "web:2", ""), `annotations: {flotilla.dev/prune: "true"},`)))
	waitImage(t, "eu-1", namespace, "web", "web:2")
	web.expect("metadata.uid", uid)
	shared.deleteBundle(t, namespace, "app")
	web.awaitGone()
}

func TestAnObjectMovesBetweenBundlesWithItsUID(t *testing.T) {
	t.Parallel()
	namespace, name := shared.namespace(t), uniqueName(t)
	moved := inOne(t, configMaps, namespace, "moved")
	deliver(t, namespace, "first", specOf(onOne, aConfigMap("moved", "1"), aConfigMap("stays", "1")))
	uid := moved.get().GetUID()

	shared.applyBundle(t, namespace, "second", specOf(onOne+"adoption: Always", aConfigMap("moved", "2")))
	expectText(t, waitReason(t, namespace, "second", v1alpha1.StateConflict, v1alpha1.ReasonOwnedByOther).Message, "Bundle/"+namespace+"/first")
	moved.expect("data.value", "1")
	deliver(t, namespace, "first", specOf(onOne, aConfigMap("stays", "1")))
	shared.waitReady(t, namespace, "second")
	moved.expect("data.value", "2")

	// A ClusterBundle can overrule a tenant, and what it had never goes to one.
	deliver(t, "", name, specOf(onOne+"adoption: Always\ndefaultNamespace: "+namespace, aConfigMap("moved", "3")))
	expectText(t, waitReason(t, namespace, "second", v1alpha1.StateConflict, v1alpha1.ReasonOwnedByOther).Message, "ClusterBundle/"+name)
	moved.expect("data.value", "3")
	moved.expect("metadata.uid", uid)
	shared.deleteBundle(t, "", name)
	if moved.await("data.value", "2").GetUID() == uid {
		t.Error("the Bundle inherited the object of a ClusterBundle")
	}
}

func TestAnObjectThatMovedBeforeARestartIsHandedOver(t *testing.T) {
	namespace, proxy := shared.namespace(t), shared.Member("eu-1").Proxy
	moved := inOne(t, configMaps, namespace, "moved")
	deliver(t, namespace, "a", specOf(onOne, aConfigMap("moved", "1"), aConfigMap("stays", "1")))
	uid := moved.get().GetUID()

	// Both edits are stored, in the worse order, and neither is acted on before the server dies.
	heal := proxy.Inject(fleet.Fault{Code: 503, Match: writesIn(namespace)})
	defer heal()
	shared.applyBundle(t, namespace, "a", specOf(onOne, aConfigMap("stays", "1")))
	shared.applyBundle(t, namespace, "z", specOf(onOne, aConfigMap("moved", "2")))
	whileDown(t, heal)
	shared.waitReady(t, namespace, "a")
	shared.waitReady(t, namespace, "z")
	moved.awaitOwner("Bundle/" + namespace + "/z")
	moved.expect("metadata.uid", uid)
}

func TestWhatHoldsOtherThingsIsReleasedNotDeleted(t *testing.T) {
	t.Parallel()
	group, name := uniqueGroup(t), uniqueName(t)
	head := onOne + "defaultNamespace: " + name
	deliver(t, "", name, specOf(head, aConfigMap("stays", "1")))
	// The namespace that the hub had to create is taken with no conflict.
	claim := `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	shared.applyBundle(t, "", name, specOf(head, aConfigMap("stays", "1"), `{apiVersion: v1, kind: Namespace, metadata: {name: `+name+`, labels: {kept: whole}}}`,
		aCRD(group, "Widget", "Namespaced"), claim, withMetadata(aConfigMap("protected", "1"), `annotations: {flotilla.dev/prune: "false"},`)))
	shared.waitCondition(t, "", name, v1alpha1.ConditionApplied)
	kubectl(t, shared.Member("eu-1"), "wait", "crd/widgets."+group, "--for=condition=Established")
	byHand(t, shared.Member("eu-1"), name, `{apiVersion: `+group+`/v1, kind: Widget, metadata: {name: theirs}}`)

	deliver(t, "", name, specOf(head, aConfigMap("stays", "1")))
	for _, released := range []object{
		inOne(t, namespacesResource, "", name), inOne(t, crdsResource, "", "widgets."+group), inOne(t, configMaps, name, "protected"),
		inOne(t, corev1.SchemeGroupVersion.WithResource("persistentvolumeclaims"), name, "data"),
		inOne(t, schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}, name, "theirs"),
	} {
		released.awaitOwner("")
		released.expect("metadata.deletionTimestamp", nil)
	}
	inOne(t, namespacesResource, "", name).expect("metadata.labels.kept", "whole")
	inOne(t, configMaps, name, "protected").expect("data.value", "1")
}

func TestAnImmutableFieldChangesOnlyOnRequestAndToSomethingValid(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	web, service := inOne(t, deployments, namespace, "web"), inOne(t, servicesResource, namespace, "web")
	const recreate = `annotations: {flotilla.dev/recreate: "true"},`
	serviceWith := func(ports string) string {
		return withMetadata(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [`+ports+`]}}`, recreate)
	}
	reselected := func(image string) string {
		return strings.ReplaceAll(aDeployment("web", image, ""), "{app: web}", "{app: new}")
	}
	deliver(t, namespace, "app", specOf(onOne, aDeployment("web", "web:1", ""), serviceWith("{port: 80}"), aConfigMap("old", "1")))
	webUID, serviceUID := web.get().GetUID(), service.get().GetUID()

	shared.applyBundle(t, namespace, "app", specOf(onOne, reselected("web:1"), serviceWith("{port: 80}")))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonImmutableField).Message, "spec.selector", v1alpha1.AnnotationRecreate)
	shared.applyBundle(t, namespace, "app", specOf(onOne, withMetadata(reselected(""), recreate), serviceWith("")))
	entry := waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonRefused)
	expectText(t, fmt.Sprint(entry.Objects), "spec.ports", "not recreated")
	web.expect("metadata.uid", webUID)
	service.expect("metadata.uid", serviceUID)
	inOne(t, configMaps, namespace, "old").expect("data.value", "1")

	deliver(t, namespace, "app", specOf(onOne, withMetadata(reselected("web:1"), recreate), serviceWith("{port: 80}")))
	web.expect("spec.selector.matchLabels.app", "new")
	service.expect("metadata.uid", serviceUID)
	inOne(t, configMaps, namespace, "old").awaitGone()
}

func TestAHeldObjectKeepsItsHotfix(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("settings", "1")))
	settings := inOne(t, configMaps, namespace, "settings")
	settings.edit(`{metadata: {annotations: {flotilla.dev/hold: "true"}}, data: {value: hotfix}}`)
	shared.applyBundle(t, namespace, "app", specOf(onOne, aConfigMap("settings", "2")))
	waitReason(t, namespace, "app", v1alpha1.StateDrifted, v1alpha1.ReasonHeld)
	settings.expect("data.value", "hotfix")
	settings.edit(`metadata: {annotations: {flotilla.dev/hold: null}}`)
	settings.await("data.value", "2")

	settings.edit(`metadata: {annotations: {flotilla.dev/hold: "true"}}`)
	startDeleting(t, namespace, "app")
	expectText(t, waitStalledBy(t, namespace, "app", v1alpha1.ReasonDeletionBlocked), v1alpha1.AnnotationHold, "Orphan")
	settings.edit(`metadata: {annotations: {flotilla.dev/hold: null}}`)
	settings.awaitGone()
}

func TestTwoHubsLeaveEachOthersObjectsAlone(t *testing.T) {
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	second := newHub(t, fleet.Options{Borrow: []*fleet.Cluster{member}})
	kubectl(t, second.Host, "create", "namespace", namespace)
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("contested", "first")))
	contested := inOne(t, configMaps, namespace, "contested").get()

	// The Bundles have the same name, and so the same owner annotation.
	second.applyBundle(t, namespace, "app", specOf(onOne+"adoption: Always", aConfigMap("contested", "second"), aConfigMap("own", "second")))
	expectText(t, second.waitState(t, namespace, "app", "eu-1", v1alpha1.StateConflict).Message, "another hub", contested.GetLabels()[v1alpha1.LabelHub])
	deliver(t, namespace, "app", specOf(onOne, aConfigMap("contested", "first"), aConfigMap("more", "first")))
	inOne(t, configMaps, namespace, "own").expect("data.value", "second")
	second.deleteBundle(t, namespace, "app")
	inOne(t, configMaps, namespace, "own").awaitGone()
	inOne(t, configMaps, namespace, "contested").expect("metadata.resourceVersion", contested.GetResourceVersion())
}

func TestAHubThatLostItsDataRecognisesItsObjects(t *testing.T) {
	namespace := shared.namespace(t)
	picked := specOf("placement: {clusterSelector: {}, count: 1}", aConfigMap("picked", "1"))
	deliver(t, namespace, "app", specOf(everywhere, aDeployment("web", "web:1", "")))
	deliver(t, namespace, "forgotten", specOf(onOne, `{apiVersion: v1, kind: ServiceAccount, metadata: {name: stray}}`))
	// It is made to sit on a member that it would not pick by itself.
	favourite := deliver(t, namespace, "picked", picked).Clusters[0].Name
	elsewhere := map[bool]string{true: "eu-2", false: "eu-1"}[favourite == "eu-1"]
	deliver(t, namespace, "picked", specOf("placement: {clusters: ["+elsewhere+"]}", aConfigMap("picked", "1")))
	writes := countWrites(namespace, "eu-1", "eu-2", "us-1")

	dataDir := t.TempDir()
	shared.restoreServer(t)
	whileDown(t, func() { shared.Server.DataDir = dataDir })
	for _, member := range shared.Members {
		must(t, shared.Join(t.Context(), member))
	}
	deliver(t, namespace, "app", specOf(everywhere, aDeployment("web", "web:1", "")))
	if status := deliver(t, namespace, "picked", picked); len(status.Clusters) != 1 || status.Clusters[0].Name != elsewhere {
		t.Errorf("the Bundle left %s for %+v", elsewhere, status.Clusters)
	}
	eventually(t, func() error {
		if unknown := shared.waitMember(t, "eu-1", v1alpha1.ReasonConnected).Status.UnknownOwners; !strings.Contains(fmt.Sprint(unknown), namespace+"/forgotten") {
			return fmt.Errorf("the unknown owners are %v", unknown)
		}
		return nil
	})
	shared.applyBundle(t, namespace, "greedy", specOf(onOne+"adoption: Always", `{apiVersion: v1, kind: ServiceAccount, metadata: {name: stray}}`))
	expectText(t, waitReason(t, namespace, "greedy", v1alpha1.StateConflict, v1alpha1.ReasonOwnedByOther).Message, "which this hub does not have")
	if writes() != 0 {
		t.Errorf("%d writes, want none", writes())
	}
}
