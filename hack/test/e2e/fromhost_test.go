package e2e

import (
	"encoding/base64"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const sharedSettings = `{apiVersion: v1, kind: ConfigMap, labelSelector: {matchLabels: {share: it}}}`

func selected(name string) string { return withMetadata(aConfigMap(name, "1"), "labels: {share: it},") }

func TestHostObjectsAreFollowedAndNeverStored(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	const value = "only-in-the-host"
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	byHand(t, shared.Host, namespace, aSecret, selected("first"), aConfigMap("private", "1"))
	deliver(t, namespace, "app", everywhere+`fromHost: [{apiVersion: v1, kind: Secret, name: keys}, `+sharedSettings+`]`)
	keys, first := inOne(t, secretsResource, namespace, "keys"), inOne(t, configMaps, namespace, "first")
	first.expect("data.value", "1")

	keys.in(shared.Host).edit("stringData: {a: " + value + "}")
	for _, member := range shared.Members {
		keys.in(member).await("data.a", encoded)
	}
	byHand(t, shared.Host, namespace, selected("second"))
	inOne(t, configMaps, namespace, "second").await("data.value", "1")
	first.in(shared.Host).edit("metadata: {labels: null}")
	first.awaitGone()
	inOne(t, configMaps, namespace, "private").awaitGone()

	stored := kubectl(t, shared.Host, "get", "-n", namespace, "bundles,bundlerevisions,events", "-o", "json")
	if strings.Contains(stored, value) || strings.Contains(stored, encoded) {
		t.Errorf("the hub stores the Secret:\n%s", stored)
	}
}

func TestAMissingHostObjectStallsAndPrunesNothing(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	const head = onOne + `fromHost: [{apiVersion: v1, kind: Secret, name: keys}]`
	byHand(t, shared.Host, namespace, aSecret)
	deliver(t, namespace, "app", specOf(head, aConfigMap("kept", "1"), aConfigMap("dropped", "1")))
	keys, writes := inOne(t, secretsResource, namespace, "keys"), countWrites(namespace, "eu-1")
	uid := keys.get().GetUID()

	keys.in(shared.Host).delete()
	expectText(t, waitStalledBy(t, namespace, "app", v1alpha1.ReasonHostObjectUnavailable), "Secret keys", "does not exist")
	shared.applyBundle(t, namespace, "app", specOf(head, aConfigMap("kept", "1")))
	waitStalledBy(t, namespace, "app", v1alpha1.ReasonHostObjectUnavailable)
	if writes() != 0 {
		t.Errorf("%d writes while stalled", writes())
	}

	byHand(t, shared.Host, namespace, aSecret)
	shared.waitReady(t, namespace, "app")
	keys.expect("metadata.uid", uid)
	inOne(t, configMaps, namespace, "dropped").awaitGone()

	// Deleting needs no host object.
	keys.in(shared.Host).delete()
	waitStalledBy(t, namespace, "app", v1alpha1.ReasonHostObjectUnavailable)
	shared.deleteBundle(t, namespace, "app")
	keys.awaitGone()
}

func TestAnyKindComesFromTheHostOnceTheServerMayReadIt(t *testing.T) {
	namespace := shared.namespace(t)
	byHand(t, shared.Host, namespace, `{apiVersion: v1, kind: LimitRange, metadata: {name: limits, labels: {share: it}}, spec: {limits: []}}`)
	shared.applyBundle(t, namespace, "app", onOne+"fromHost: ["+strings.Replace(sharedSettings, "ConfigMap", "LimitRange", 1)+"]")
	expectText(t, waitStalledBy(t, namespace, "app", v1alpha1.ReasonHostObjectUnavailable), "forbidden")

	grant := func() {
		kubectl(t, shared.Host, "create", "rolebinding", "-n", namespace, "limits", "--role=limits", "--group=system:serviceaccounts:"+fleet.Namespace)
	}
	kubectl(t, shared.Host, "create", "role", "-n", namespace, "limits", "--verb=get,list,watch", "--resource=limitranges")
	grant()
	shared.waitReady(t, namespace, "app")
	limits := inOne(t, corev1.SchemeGroupVersion.WithResource("limitranges"), namespace, "limits")
	uid := limits.get().GetUID()

	// A list that fails is not an empty one.
	whileDown(t, func() { kubectl(t, shared.Host, "delete", "rolebinding", "-n", namespace, "limits") })
	waitStalledBy(t, namespace, "app", v1alpha1.ReasonHostObjectUnavailable)
	grant()
	shared.waitReady(t, namespace, "app")
	limits.expect("metadata.uid", uid)
}

func TestDeletingAHostNamespacePrunesNoneOfItsHostObjects(t *testing.T) {
	t.Parallel()
	namespace, name := shared.namespace(t), uniqueName(t)
	byHand(t, shared.Host, namespace, aSecret, selected("first"), withMetadata(aConfigMap("second", "1"), "labels: {share: wide},"))
	deliver(t, namespace, "app", onOne+`deletionPolicy: Orphan
fromHost: [{apiVersion: v1, kind: Secret, name: keys}, `+sharedSettings+`]`)
	// This one outlives its sources for certain.
	deliver(t, "", name, onOne+`fromHost: [{apiVersion: v1, kind: ConfigMap, namespace: `+namespace+`, labelSelector: {matchLabels: {share: wide}}}]`)

	kubectl(t, shared.Host, "delete", "namespace", namespace, "--timeout=90s")
	expectText(t, waitStalledBy(t, "", name, v1alpha1.ReasonHostObjectUnavailable), "namespace")
	inOne(t, secretsResource, namespace, "keys").awaitOwner("")
	inOne(t, configMaps, namespace, "first").awaitOwner("")
	inOne(t, configMaps, namespace, "second").expect("data.value", "1")
}

func TestARefusedCreateLeavesTheBundleOfThatNameFollowingTheHost(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	kubectl(t, shared.Host, "create", "configmap", "settings", "-n", namespace, "--from-literal=value=1")
	deliver(t, namespace, "app", onOne+"fromHost: [{apiVersion: v1, kind: ConfigMap, name: settings}]")
	if _, err := shared.api.Bundles(namespace).Create(t.Context(), apiBundle("app", apiSpec(apiConfigMap("other", "1"))), metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		t.Fatalf("creating it again: %v", err)
	}
	kubectl(t, shared.Host, "patch", "configmap", "settings", "-n", namespace, "-p", `{"data":{"value":"2"}}`)
	inOne(t, configMaps, namespace, "settings").await("data.value", "2")
}
