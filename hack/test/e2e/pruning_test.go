package e2e

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func someConfigMaps(prefix string, count int) (manifests []string) {
	for i := range count {
		manifests = append(manifests, aConfigMap(fmt.Sprint(prefix, i), "1"))
	}
	return manifests
}

func TestTooManyPrunesAreHeldUntilListedAgainOrApproved(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	right := specOf(onOne+`maxPrunes: "25%"`, someConfigMaps("right", 8)...)
	deliver(t, namespace, "app", right)
	expectHold := func(spec string) {
		t.Helper()
		shared.applyBundle(t, namespace, "app", spec)
		expectText(t, waitStalledBy(t, namespace, "app", v1alpha1.ReasonPrunesHeld), "one of 8 objects", "allows 2", "approve app -n "+namespace+" --prunes")
		inOne(t, configMaps, namespace, "right7").expect("data.value", "1")
	}
	expectHold(specOf(onOne+`maxPrunes: "25%"`, someConfigMaps("wrong", 3)...))
	deliver(t, namespace, "app", right)

	// Neither the objects that come with the edit nor a later edit make the loss look small.
	expectHold(specOf(onOne+`maxPrunes: "25%"`, someConfigMaps("wrong", 30)...))
	expectHold(specOf(onOne, someConfigMaps("wrong", 31)...))
	sh := newShell(t, shared.Host.Kubeconfig)
	sh.run(t, "flotilla status app -n "+namespace, "--prunes --revision 5")
	sh.exits(t, 1, "flotilla diff app -n "+namespace, "- prune", "held until approved")
	sh.exits(t, 1, "flotilla approve app -n "+namespace, "--prunes")
	sh.run(t, "flotilla approve app --prunes -n "+namespace)
	if status := shared.waitReady(t, namespace, "app"); status.PruneApproval != nil || status.Clusters[0].PruneHold != nil {
		t.Errorf("left in status: %+v, %+v", status.PruneApproval, status.Clusters[0].PruneHold)
	}
	inOne(t, configMaps, namespace, "right7").awaitGone()
}

func TestADroppedConfigMapStaysWhilePodsNeedIt(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	spec := func(name, image string, more ...string) string {
		return specOf(onOne, append(more, aConfigMap(name, "1"), strings.Replace(aWorkload("web", "", "envFrom: [{configMapRef: {name: "+name+"}}],"), "app:1", image, 1))...)
	}
	deliver(t, namespace, "app", spec("settings-a", "app:1", aConfigMap("unused", "1")))
	shared.applyBundle(t, namespace, "app", spec("settings-b", fleet.BadImage))
	inOne(t, configMaps, namespace, "unused").awaitGone()
	shared.waitStatus(t, namespace, "app", func(status v1alpha1.BundleStatus) error {
		if objects := status.Clusters[0].Objects; len(objects) != 2 || objects[1].Reason != v1alpha1.ReasonInUse {
			return fmt.Errorf("the objects are %+v", objects)
		}
		return nil
	})
	inOne(t, configMaps, namespace, "settings-a").expect("data.value", "1")
	deliver(t, namespace, "app", spec("settings-b", "app:2"))
	inOne(t, configMaps, namespace, "settings-a").awaitGone()
}

func TestADroppedConfigMapStaysForAWorkloadThatWasRolledBackByHand(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	spec := func(name, image string) string {
		return specOf(onOne+"drift: {mode: Report}", aConfigMap(name, "1"),
			strings.Replace(aWorkload("web", "", "envFrom: [{configMapRef: {name: "+name+"}}],"), "app:1", image, 1))
	}
	deliver(t, namespace, "app", spec("settings-a", "app:1"))
	shared.applyBundle(t, namespace, "app", spec("settings-b", fleet.BadImage))
	waitReason(t, namespace, "app", v1alpha1.StateProgressing, v1alpha1.ReasonNotReady)
	kubectl(t, shared.Member("eu-1"), "-n", namespace, "rollout", "undo", "deployment/web")
	shared.waitStatus(t, namespace, "app", func(status v1alpha1.BundleStatus) error {
		if objects := status.Clusters[0].Objects; len(objects) != 2 || !strings.Contains(objects[1].Message, "as it is in the member") {
			return fmt.Errorf("the objects are %+v", objects)
		}
		return nil
	})
}

func TestAnAutomaticRollbackPrunesWhateverTheLimit(t *testing.T) {
	t.Parallel()
	const fields = onOne + "maxPrunes: 0\nrollout: {onFailure: Rollback}"
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(fields, aConfigMap("good", "1")))
	shared.applyBundle(t, namespace, "app", specOf(fields, aConfigMap("good", "1"), aConfigMap("more", "1"), aConfigMap("Not-Valid", "1")))
	shared.waitStatus(t, namespace, "app", func(status v1alpha1.BundleStatus) error {
		if status.Rollout.Phase != v1alpha1.RolloutRolledBack || status.Clusters[0].State != v1alpha1.StateReady || status.PruneApproval != nil {
			return fmt.Errorf("got %+v", status)
		}
		return nil
	})
	inOne(t, configMaps, namespace, "more").awaitGone()
}

func TestAHostIsFreedOnlyForAnObjectThatIsOtherwiseAccepted(t *testing.T) {
	t.Parallel()
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	ingress := func(name string) string {
		return specOf(onOne, `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: `+name+`}, spec: {rules: [{host: shop.example.com}]}}`)
	}
	deliver(t, namespace, "app", ingress("old"))
	refuseWith := func(match func(fleet.Request) bool) func() {
		return member.Proxy.Inject(fleet.Fault{Code: 400, Message: `admission webhook "hosts" denied the request: not shop.example.com`, Match: match})
	}
	inNamespace := func(r fleet.Request) bool { return strings.Contains(r.Path, namespace+"/ingresses") }
	heal := refuseWith(func(r fleet.Request) bool { return inNamespace(r) && (r.Method == "PATCH" || r.Method == "POST") })
	defer heal()
	shared.applyBundle(t, namespace, "app", ingress("new"))
	waitReason(t, namespace, "app", v1alpha1.StatePending, v1alpha1.ReasonRefused)
	old := inOne(t, schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}, namespace, "old")
	old.expect("metadata.name", "old")

	// Now only the host is refused, and a dry run with another passes.
	healHost := refuseWith(func(r fleet.Request) bool { return inNamespace(r) && r.Method == "PATCH" })
	defer healHost()
	heal()
	old.awaitGone()
	healHost()
	shared.waitReady(t, namespace, "app")
}

func TestAnOperatorOutlastsItsInstancesAndLeftoversAreTakenBack(t *testing.T) {
	t.Parallel()
	name, group := uniqueName(t), uniqueGroup(t)
	spec := specOf(onOne+"defaultNamespace: "+name, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}",
		aCRD(group, "Widget", "Namespaced"), aDeployment("operator", "app:1", ""), aWidget(group+"/v1", "{}"))
	deliver(t, "", name, spec)
	one := inOne(t, schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}, name, "one")
	one.edit("metadata: {finalizers: [example.com/operator]}")
	startDeleting(t, "", name)
	waitReason(t, "", name, v1alpha1.StateRemoving, v1alpha1.ReasonTerminating)
	inOne(t, deployments, name, "operator").expect("metadata.deletionTimestamp", nil)
	one.edit("metadata: {finalizers: null}")
	waitNotFound(t, shared.bundles(""), name)
	inOne(t, deployments, name, "operator").awaitGone()

	shared.applyBundle(t, "", name+"-other", specOf(onOne, aCRD(group, "Widget", "Namespaced")))
	waitReason(t, "", name+"-other", v1alpha1.StateConflict, v1alpha1.ReasonAlreadyExists)
	shared.deleteBundle(t, "", name+"-other")
	deliver(t, "", name, spec)
	annotations := inOne(t, namespacesResource, "", name).get().GetAnnotations()
	if annotations[v1alpha1.AnnotationOwner] == "" || annotations[v1alpha1.AnnotationAdopted] != "" || annotations[v1alpha1.AnnotationReleasedBy] != "" {
		t.Errorf("the annotations are %v", annotations)
	}
}

func TestARenamedServiceGetsItsNodePort(t *testing.T) {
	t.Parallel()
	const ports = "type: NodePort, ports: [{port: 80, nodePort: 30017}]"
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aService("old", ports)))
	shared.applyBundle(t, namespace, "app", specOf(onOne, aService("new", ports+", sessionAffinity: Wrong")))
	waitReason(t, namespace, "app", v1alpha1.StateFailed, v1alpha1.ReasonRefused)
	inOne(t, servicesResource, namespace, "old").expect("spec.type", "NodePort")
	deliver(t, namespace, "app", specOf(onOne, aService("new", ports)))
	inOne(t, servicesResource, namespace, "old").awaitGone()
}

func TestADependentLeavesBeforeWhatItDependsOn(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "base", specOf(onOne, aConfigMap("base", "1")))
	deliver(t, namespace, "app", specOf(onOne+"dependsOn: [{name: base}]", aConfigMap("app", "1")))
	app := inOne(t, configMaps, namespace, "app")
	app.edit("metadata: {finalizers: [example.com/slow]}")
	startDeleting(t, namespace, "base")
	startDeleting(t, namespace, "app")
	waitReason(t, namespace, "app", v1alpha1.StateRemoving, v1alpha1.ReasonTerminating)
	expectText(t, waitReason(t, namespace, "base", v1alpha1.StateRemoving, v1alpha1.ReasonWaitingForDependents).Message, namespace+"/app")
	inOne(t, configMaps, namespace, "base").expect("data.value", "1")
	app.edit("metadata: {finalizers: null}")
	waitNotFound(t, shared.bundles(namespace), "base")
}
