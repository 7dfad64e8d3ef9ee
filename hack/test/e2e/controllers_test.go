package e2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// patchAs sends a merge patch under the name of a controller.
func (o object) patchAs(manager, patch string, subresources ...string) {
	o.t.Helper()
	_, err := o.cluster.Dynamic.Resource(o.resource).Namespace(o.namespace).
		Patch(o.t.Context(), o.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: manager}, subresources...)
	must(o.t, err)
}

func (o object) scaleAs(manager string, replicas int) {
	o.t.Helper()
	o.patchAs(manager, fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas), "scale")
}

// provokeRepair changes a label that the Bundle sets, and waits until the object has been applied again.
func (o object) provokeRepair() {
	o.t.Helper()
	o.edit(`metadata: {labels: {team: other}}`)
	o.await("metadata.labels.team", "shop")
}

const webAutoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: by-hand},
  spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`

func TestAnAutoscalerThatTheBundleDoesNotListKeepsTheReplicas(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	spec := func(image string) string {
		return specOf(onOne, withMetadata(aDeployment("web", image, "replicas: 1,"), "labels: {team: shop},"))
	}
	deliver(t, namespace, "app", spec("web:1"))
	web := inOne(t, deployments, namespace, "web")
	web.scaleAs("kubectl", 2)
	web.await("spec.replicas", 1)

	byHand(t, shared.Member("eu-1"), namespace, webAutoscaler)
	web.scaleAs("kube-controller-manager", 3)
	web.provokeRepair()
	deliver(t, namespace, "app", spec("web:2"))
	web.expect("spec.replicas", 3)

	kubectl(t, shared.Member("eu-1"), "delete", "hpa", "by-hand", "-n", namespace)
	deliver(t, namespace, "app", spec("web:3"))
	web.expect("spec.replicas", 1)
}

func TestAnAutoscalerKeepsTheReplicasOfAnAdoptedWorkload(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	byHand(t, shared.Member("eu-1"), namespace, aDeployment("web", "web:1", "replicas: 2,"), webAutoscaler)
	web := inOne(t, deployments, namespace, "web")
	// One is also the default, on which an adoption otherwise ends all claims.
	web.scaleAs("kube-controller-manager", 1)
	for _, image := range []string{"web:1", "web:2"} {
		deliver(t, namespace, "app", specOf(onOne+"adoption: Always", aDeployment("web", image, "replicas: 3,")))
		web.expect("spec.replicas", 1)
	}
}

func TestAShareWinsOverAnAutoscalerThatTheBundleDoesNotList(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne+"replicas: [{target: {kind: Deployment}}]", aDeployment("web", "web:1", "replicas: 2,")))
	byHand(t, shared.Member("eu-1"), namespace, webAutoscaler)
	web := inOne(t, deployments, namespace, "web")
	web.scaleAs("kube-controller-manager", 5)
	web.await("spec.replicas", 2)
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateReady, v1alpha1.ReasonAutoscalerOverruled).Message, "HorizontalPodAutoscaler by-hand")
}

func TestArgoRolloutsKeepsItsHashInAServicesSelector(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	spec := func(selector string) string {
		return specOf(onOne, `{apiVersion: v1, kind: Service, metadata: {name: web, labels: {team: shop}}, spec: {selector: {`+selector+`}, ports: [{port: 80}]}}`)
	}
	deliver(t, namespace, "app", spec("app: web"))
	service := inOne(t, servicesResource, namespace, "web")
	service.patchAs("rollouts-controller", `{"spec":{"selector":{"rollouts-pod-template-hash":"abc"}}}`)
	service.provokeRepair()
	service.expect("spec.selector", "map[app:web rollouts-pod-template-hash:abc]")

	// A selector has one owner, so the first of these edits ends the controller's claim on it.
	for _, tier := range []string{"a", "b"} {
		deliver(t, namespace, "app", spec("app: web, tier: "+tier))
		service.expect("spec.selector", "map[app:web rollouts-pod-template-hash:abc tier:"+tier+"]")
	}
	service.edit(`spec: {selector: {app: other}}`)
	service.await("spec.selector", "map[app:web rollouts-pod-template-hash:abc tier:b]")
}
