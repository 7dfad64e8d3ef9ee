package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestOverridesFitEachMemberAndLeaveWithTheirEffect(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	applyExample(t, namespace, "overrides")
	shared.waitReady(t, namespace, "overrides")
	for member, currency := range map[string]string{"eu-1": "EUR", "eu-2": "CHF", "us-1": "USD"} {
		waitSetting(t, member, namespace, "currency", currency)
	}
	waitImage(t, "eu-1", namespace, "web", "eu.example.com/nginx:1.27")
	waitImage(t, "us-1", namespace, "web", "nginx:1.27")

	writes := countWrites(namespace, "us-1")
	amend(t, namespace, "overrides", "overrides: null")
	shared.waitReady(t, namespace, "overrides")
	waitSetting(t, "eu-2", namespace, "currency", "USD")
	waitImage(t, "eu-1", namespace, "web", "nginx:1.27")
	if n := writes(); n > 0 {
		t.Errorf("us-1 had no override, and got %d writes", n)
	}
}

func TestAnOverrideThatFailsStopsOneMemberAndPrunesNothing(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	shared.applyBundle(t, namespace, "app", configMapSpec("old", "one"))
	shared.waitReady(t, namespace, "app")

	writes := countWrites(namespace, "eu-2")
	shared.applyBundle(t, namespace, "app", configMapSpec("new", "two")+`
overrides: [{name: typo, clusters: [eu-2], type: JSON, patch: [{op: remove, path: /data/absent}]}]`)
	entry := shared.waitState(t, namespace, "app", "eu-2", v1alpha1.StateFailed)
	expectText(t, entry.Reason+" "+entry.Message, v1alpha1.ReasonRenderFailed, "ConfigMap", "override typo", "absent")
	shared.waitState(t, namespace, "app", "eu-1", v1alpha1.StateReady)
	waitGone(t, shared.Member("eu-1"), configMaps, namespace, "old")
	if n := writes(); n > 0 {
		t.Errorf("eu-2 got %d writes", n)
	}

	shared.applyBundle(t, namespace, "app", configMapSpec("new", "two"))
	waitGone(t, shared.Member("eu-2"), configMaps, namespace, "old")
}

func TestABadOverrideIsRefusedAndAnIdleOneWarnedOf(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	for override, path := range map[string]string{
		`type: JSON, patch: [{op: put, path: /a}]`:           "spec.overrides[0].patch[0].op",
		`patch: {metadata: {name: other}}`:                   "spec.overrides[0].patch.metadata.name",
		`patch: {metadata: {labels: {flotilla.dev/hub: x}}}`: "spec.overrides[0].patch.metadata.labels",
	} {
		err := shared.tryBundle(t.Context(), namespace, "app", configMapSpec("settings", "one")+"overrides: [{name: a, clusterSelector: {}, "+override+"}]")
		if !apierrors.IsInvalid(err) {
			t.Fatalf("%s: got %v, want a 422", override, err)
		}
		expectText(t, err.Error(), path)
	}
	_, err := fleet.Kubectl(t.Context(), shared.Host.Kubeconfig, `
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata: {name: app}
spec:
  placement: {clusterSelector: {}}
  resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}]
  overrides: [{name: idle, clusterSelector: {}, target: {name: absent}, patch: {}}]
`, "apply", "-f", "-", "-n", namespace, "--dry-run=server", "--warnings-as-errors")
	expectText(t, fmt.Sprint(err), "Warning: spec.overrides[0]")
}

func TestOverridingOneOfTwoPortsWithOneNumberKeepsBoth(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	shared.applyBundle(t, namespace, "dns", `
placement: {clusters: [us-1]}
resources:
- apiVersion: v1
  kind: Service
  metadata: {name: dns}
  spec: {clusterIP: 10.96.0.53, ports: [{name: udp, port: 53, protocol: UDP}, {name: tcp, port: 53, protocol: TCP}]}
overrides:
- {name: tcp, clusterSelector: {}, patch: {spec: {ports: [{port: 53, protocol: TCP, targetPort: 5353}]}}}
`)
	shared.waitReady(t, namespace, "dns")
	service, err := shared.Member("us-1").Client.CoreV1().Services(namespace).Get(t.Context(), "dns", metav1.GetOptions{})
	must(t, err)
	targets := map[corev1.Protocol]int32{}
	for _, port := range service.Spec.Ports {
		targets[port.Protocol] = port.TargetPort.IntVal
	}
	if service.Spec.ClusterIP != "10.96.0.53" || targets[corev1.ProtocolUDP] != 53 || targets[corev1.ProtocolTCP] != 5353 {
		t.Errorf("got %+v", service.Spec)
	}
	shared.deleteBundle(t, namespace, "dns")
}
