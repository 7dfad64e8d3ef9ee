package e2e

import (
	"fmt"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestACustomResourceWaitsForTheStatusThatItsSchemaPromises(t *testing.T) {
	t.Parallel()
	namespace, group, member := shared.namespace(t), uniqueGroup(t), shared.Member("eu-1")
	byHand(t, member, "", aTypedCRD(group, `spec: {type: object}, status: {type: object, properties: {observedGeneration: {type: integer}}}`, "v1"))
	shared.applyBundle(t, namespace, "app", specOf(onOne, aWidget(group+"/v1", "{}")))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateProgressing, v1alpha1.ReasonNotReady).Message, "no controller", "spec.health")
	kubectl(t, member, "-n", namespace, "patch", "widgets."+group, "one", "--subresource=status", "--type=merge", "-p", `{"status":{"observedGeneration":1}}`)
	shared.waitReady(t, namespace, "app")
}

func TestAClaimThatBindsOnFirstUseIsReady(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	shared.applyBundle(t, namespace, "app", specOf(onOne, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {storageClassName: `+namespace+`, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`))
	waitReason(t, namespace, "app", v1alpha1.StateProgressing, v1alpha1.ReasonNotReady)
	byHand(t, shared.Member("eu-1"), "", `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: `+namespace+`},
  provisioner: example.com/disk, volumeBindingMode: WaitForFirstConsumer}`)
	shared.waitReady(t, namespace, "app")
}

func TestTheExampleOfGuardsIsDelivered(t *testing.T) {
	t.Parallel()
	applyExample(t, "default", "guards")
	shared.waitReady(t, "", "guards")
	shared.deleteBundle(t, "", "guards")
}

func TestARefusalThatPassesDoesNotStopARollout(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	heal := shared.Member("eu-1").Proxy.Inject(fleet.Fault{Code: 403, Match: writesIn(namespace)})
	defer heal()
	shared.applyBundle(t, namespace, "app", specOf(everywhere+"rollout: {stages: [{name: canary, clusters: [eu-1]}]}",
		`{apiVersion: v1, kind: Pod, metadata: {name: one}, spec: {serviceAccountName: own, containers: [{name: app, image: app}]}}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: own}}`))
	waitReason(t, namespace, "app", v1alpha1.StatePending, v1alpha1.ReasonRefused)
	heal()
	shared.waitReady(t, namespace, "app")
}

func TestAHoldInALaterMemberOnlyMakesTheRolloutWait(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	spec := func(value string) string {
		return specOf(everywhere+"rollout: {onFailure: Rollback, stages: [{name: canary, clusters: [us-1]}]}", aConfigMap("settings", value))
	}
	shared.applyBundle(t, namespace, "app", spec("1"))
	shared.waitReady(t, namespace, "app")
	settings := inOne(t, configMaps, namespace, "settings")
	settings.edit(`metadata: {annotations: {flotilla.dev/hold: "true"}}`)
	shared.applyBundle(t, namespace, "app", spec("2"))
	status := shared.waitStatus(t, namespace, "app", func(status v1alpha1.BundleStatus) error {
		if r := status.Rollout; r == nil || r.Phase != v1alpha1.RolloutBlocked || r.Reason != v1alpha1.ReasonHeld {
			return fmt.Errorf("the rollout is %+v", r)
		}
		return nil
	})
	if since := status.Clusters[0].ProgressingSince; since != nil {
		t.Errorf("the held member has a deadline from %v", since)
	}
	settings.edit(`metadata: {annotations: {flotilla.dev/hold: null}}`)
	shared.waitReady(t, namespace, "app")
}
