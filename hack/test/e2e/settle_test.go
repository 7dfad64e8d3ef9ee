package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var podsResource = corev1.SchemeGroupVersion.WithResource("pods")

func aStatefulSet(name, image string) string {
	return strings.Replace(aDeployment(name, image, "serviceName: "+name+","), "Deployment", "StatefulSet", 1)
}

// waitRolledBack waits for the end of a failed rollout, and returns its message.
func waitRolledBack(t *testing.T, namespace string) string {
	t.Helper()
	status := shared.waitStatus(t, namespace, "app", func(status v1alpha1.BundleStatus) error {
		if status.LastGoodRevision != 1 {
			t.Fatalf("revision %d has become good", status.LastGoodRevision)
		}
		if status.Rollout.Phase != v1alpha1.RolloutRolledBack {
			return fmt.Errorf("the rollout is %+v", status.Rollout)
		}
		return nil
	})
	return status.Rollout.Message
}

func TestAContainerThatExitsAtOnceFailsItsCanary(t *testing.T) {
	// The other tests have a settle time that is shorter than the life of this container.
	shared.restoreServer(t)
	must(t, shared.Server.Stop())
	must(t, shared.Server.Start(t.Context(), "--settle-time=3s"))

	spec := func(image, soak, deadline string) string {
		return specOf("placement: {clusters: [eu-1, eu-2]}\n"+
			"rollout: {onFailure: Rollback, progressDeadline: "+deadline+", stages: [{name: canary, clusters: [eu-1], soak: "+soak+"}]}",
			aDeployment("web", image, ""))
	}
	namespaces := map[string]string{"0s": shared.namespace(t), "2s": shared.namespace(t)}
	for _, namespace := range namespaces {
		shared.applyBundle(t, namespace, "app", specOf("placement: {clusters: [eu-1, eu-2]}", aDeployment("web", "web:1", "")))
	}
	for soak, namespace := range namespaces {
		shared.waitReady(t, namespace, "app")
		shared.applyBundle(t, namespace, "app", spec(fleet.ExitingImage, soak, "7s"))
	}
	for _, namespace := range namespaces {
		expectText(t, waitRolledBack(t, namespace), "member eu-1", "returned to revision 1")
		inOne(t, deployments, namespace, "web").await("metadata.generation", 3)
		inOne(t, deployments, namespace, "web").in(shared.Member("eu-2")).expect("metadata.generation", 1)
	}
}

func TestARollbackReplacesThePodThatAStatefulSetIsStuckOn(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aStatefulSet("db", "db:1")))
	shared.applyBundle(t, namespace, "app", specOf(onOne, aStatefulSet("db", fleet.BadImage)))
	waitUnready(t, namespace, "cannot pull image")

	deliver(t, namespace, "app", specOf(onOne, aStatefulSet("db", "db:1")))
	expectText(t, waitEvent(t, namespace, "app", "DeletedStuckPod"), "db-0")
	expectText(t, fmt.Sprint(inOne(t, podsResource, namespace, "db-0").get().Object["spec"]), "db:1")
}

func TestATenantThatMayNotDeleteAStuckPodIsToldWhichOne(t *testing.T) {
	t.Parallel()
	namespace := shared.tenantNamespace(t, fleet.TenantRestricted)
	byHand(t, shared.Member("eu-1"), namespace,
		aRole("deploy", `{apiGroups: [apps], resources: [statefulsets], verbs: ["*"]}, {apiGroups: [""], resources: [pods], verbs: [list]}`),
		aBinding("deploy", "Role", "deploy"))
	shared.applyBundle(t, namespace, "app", specOf(onOne, aStatefulSet("db", fleet.BadImage)))
	waitUnready(t, namespace, "cannot pull image")

	shared.applyBundle(t, namespace, "app", specOf(onOne, aStatefulSet("db", "db:2")))
	waitUnready(t, namespace, "kubectl delete pod db-0 -n "+namespace)
	inOne(t, podsResource, namespace, "db-0").delete()
	shared.waitReady(t, namespace, "app")
}

// waitUnready waits until the message of the Bundle "app" in its first member holds a text.
func waitUnready(t *testing.T, namespace, text string) {
	t.Helper()
	shared.waitStatus(t, namespace, "app", func(status v1alpha1.BundleStatus) error {
		if len(status.Clusters) == 0 || !strings.Contains(status.Clusters[0].Message, text) {
			return fmt.Errorf("nothing says %q in %+v", text, status.Clusters)
		}
		return nil
	})
}

func TestARolloutIsNotReadyBeforeItHasSeenItsWorkload(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	byHand(t, shared.Member("eu-2"), "", aCRD("argoproj.io", "Rollout", "Namespaced"))
	spec := func(image string) string {
		return specOf("placement: {clusters: [eu-2]}", aDeployment("web", image, "replicas: 0,"),
			`{apiVersion: argoproj.io/v1, kind: Rollout, metadata: {name: web}, spec: {workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
	}
	rollouts := schema.GroupVersionResource{Group: "argoproj.io", Version: "v1", Resource: "rollouts"}
	rollout := inOne(t, rollouts, namespace, "web").in(shared.Member("eu-2"))
	shared.applyBundle(t, namespace, "app", spec("web:1"))
	rollout.await("metadata.name", "web")
	rollout.edit(`status: {phase: Healthy, workloadObservedGeneration: "1"}`)
	shared.waitReady(t, namespace, "app")

	shared.applyBundle(t, namespace, "app", spec("web:2"))
	waitUnready(t, namespace, "has not seen the latest Deployment")
	rollout.edit(`status: {workloadObservedGeneration: "2"}`)
	shared.waitReady(t, namespace, "app")
}

func TestADependencyThatIsNotPlacedOnAMemberStallsTheBundle(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "base", specOf(onOne, aConfigMap("base", "1")))
	shared.applyBundle(t, namespace, "app", specOf(everywhere+"dependsOn: [{name: base}]", aConfigMap("app", "1")))
	expectText(t, waitStalledBy(t, namespace, "app", v1alpha1.ReasonDependencyNotPlaced), "base", "eu-2", "us-1")
	shared.waitState(t, namespace, "app", "eu-1", v1alpha1.StateReady)

	shared.applyBundle(t, namespace, "base", specOf(everywhere, aConfigMap("base", "1")))
	shared.waitReady(t, namespace, "app")
}
