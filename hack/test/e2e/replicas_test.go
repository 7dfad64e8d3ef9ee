package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var dividedAutoscalers = schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}

// waitShares waits until status gives the Placed members their shares of a workload, as in "2 1 -".
func waitShares(t *testing.T, namespace, name, workload, want string) {
	t.Helper()
	waitEach(t, namespace, name, want, func(entry v1alpha1.ClusterStatus) string {
		for _, share := range entry.Replicas {
			if share.Name == workload && entry.Placement == v1alpha1.PlacementPlaced {
				return fmt.Sprint(share.Replicas)
			}
		}
		return "-"
	})
}

// waitDivided waits until both status and the members have the shares of a Deployment.
func waitDivided(t *testing.T, namespace, name, deployment, want string) {
	t.Helper()
	waitShares(t, namespace, name, deployment, want)
	for i, share := range strings.Fields(want) {
		if share != "-" {
			waitField(t, shared.Members[i], deployments, namespace, deployment, share, "spec", "replicas")
		}
	}
}

func TestReplicasAreDividedByWeightWithinBounds(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	applyExample(t, namespace, "replicas")
	shared.waitReady(t, namespace, "replicas")
	waitDivided(t, namespace, "replicas", "web", "2 1 1")

	writes := countWrites(namespace, "eu-2", "us-1")
	amendResource(t, namespace, "replicas", "/spec/replicas", 5)
	waitDivided(t, namespace, "replicas", "web", "3 1 1")
	shared.waitReady(t, namespace, "replicas")
	if n := writes(); n > 0 {
		t.Errorf("one more replica in eu-1 cost the others %d writes", n)
	}

	amend(t, namespace, "replicas", "replicas: [{target: {name: web}, weights: [{clusterSelector: {}, max: 1}]}]")
	waitDivided(t, namespace, "replicas", "web", "1 1 1")
	expectText(t, waitStalledBy(t, namespace, "replicas", v1alpha1.ReasonReplicasDoNotFit), "web", "2")

	amend(t, namespace, "replicas", "replicas: null")
	waitShares(t, namespace, "replicas", "web", "- - -")
	waitField(t, shared.Member("us-1"), deployments, namespace, "web", 5, "spec", "replicas")
}

func TestAnAutoscalersBoundsAreDividedAndItsScalingRespected(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	applyExample(t, namespace, "replicas")
	waitDivided(t, namespace, "replicas", "worker", "2 1 1")
	eu, us := shared.Member("eu-1"), shared.Member("us-1")
	waitField(t, eu, dividedAutoscalers, namespace, "worker", 2, "spec", "minReplicas")
	waitField(t, eu, dividedAutoscalers, namespace, "worker", 6, "spec", "maxReplicas")

	kubectl(t, eu, "scale", "deployment", "worker", "-n", namespace, "--replicas=5")
	amend(t, namespace, "replicas", "replicas: [{target: {name: worker}, weights: [{clusters: [eu-1], weight: 3}, {clusters: [us-1], weight: 0}]}]")
	waitShares(t, namespace, "replicas", "worker", "3 1 0")
	shared.waitReady(t, namespace, "replicas")
	waitField(t, eu, dividedAutoscalers, namespace, "worker", 9, "spec", "maxReplicas")
	waitField(t, eu, deployments, namespace, "worker", 5, "spec", "replicas")
	waitField(t, us, deployments, namespace, "worker", 0, "spec", "replicas")
	waitGone(t, us, dividedAutoscalers, namespace, "worker")

	// An autoscaler would leave a workload at 0.
	applyExample(t, namespace, "replicas")
	waitField(t, us, deployments, namespace, "worker", 1, "spec", "replicas")
	waitField(t, us, dividedAutoscalers, namespace, "worker", 3, "spec", "maxReplicas")
}

// Each member has 64 GiB, and so room for two replicas of the example.
func TestCapacityFillsTheRoomThatOtherPodsLeaveAndThenStaysPut(t *testing.T) {
	namespace := shared.namespace(t)
	us := shared.Member("us-1")
	shared.applyBundle(t, namespace, "ballast", `
placement: {clusters: [us-1]}
resources:
- {apiVersion: v1, kind: Pod, metadata: {name: ballast}, spec: {containers: [{name: a, image: nginx, resources: {requests: {memory: 50Gi}}}]}}
`)
	shared.waitReady(t, namespace, "ballast")
	applyExample(t, namespace, "capacity")
	waitDivided(t, namespace, "capacity", "encoder", "2 2 0")
	shared.waitReady(t, namespace, "capacity")

	amendResource(t, namespace, "capacity", "/spec/replicas", 5)
	waitStalledBy(t, namespace, "capacity", v1alpha1.ReasonReplicasDoNotFit)
	waitShares(t, namespace, "capacity", "encoder", "2 2 0")

	amendResource(t, namespace, "capacity", "/spec/replicas", 4)
	shared.deleteBundle(t, namespace, "ballast")
	amendResource(t, namespace, "capacity", firstImage, "nginx:1.28")
	shared.waitReady(t, namespace, "capacity")
	waitField(t, us, deployments, namespace, "encoder", 0, "spec", "replicas")
	waitShares(t, namespace, "capacity", "encoder", "2 2 0")
	shared.deleteBundle(t, namespace, "capacity")
}

func TestAnyKindWithAScaleSubresourceIsDivided(t *testing.T) {
	t.Parallel()
	namespace, group := shared.namespace(t), uniqueName(t)+".example.com"
	for _, member := range shared.Members {
		kubectlApply(t, member, fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: pools.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Pool, plural: pools}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
    subresources: {scale: {specReplicasPath: .spec.workers.count, statusReplicasPath: .status.count}}
`, group))
		t.Cleanup(func() {
			definitions := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
			mustBeDeleted(t, member.Dynamic.Resource(definitions).Delete(context.Background(), "pools."+group, metav1.DeleteOptions{}))
		})
	}
	shared.applyBundle(t, namespace, "app", fmt.Sprintf(`
placement: {clusterSelector: {}}
replicas: [{target: {kind: Pool}}, {target: {kind: StatefulSet}}]
resources:
- {apiVersion: %s/v1, kind: Pool, metadata: {name: pool}, spec: {workers: {count: 9}}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db}
  spec:
    replicas: 3
    serviceName: db
    selector: {matchLabels: {app: db}}
    template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: redis}]}}
`, group))
	shared.waitReady(t, namespace, "app")
	for _, member := range shared.Members {
		waitField(t, member, schema.GroupVersionResource{Group: group, Version: "v1", Resource: "pools"}, namespace, "pool", 3, "spec", "workers", "count")
		waitField(t, member, deployments.GroupVersion().WithResource("statefulsets"), namespace, "db", 1, "spec", "replicas")
	}
	shared.deleteBundle(t, namespace, "app")
}
