package e2e

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// aWorkload is a Deployment with more fields in its pod and its container, each followed by a comma.
func aWorkload(name, pod, container string) string {
	return strings.Replace(aDeployment(name, "app:1", ""), "spec: {containers: [{", "spec: {"+pod+" containers: [{"+container+" ", 1)
}

func aService(name, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {%s}}`, name, spec)
}

// aTypedCRD defines Widgets with the properties given, in versions of which the first is stored.
func aTypedCRD(group, properties string, versions ...string) string {
	for i, version := range versions {
		versions[i] = fmt.Sprintf(`{name: %s, served: true, storage: %t, subresources: {status: {}},
  schema: {openAPIV3Schema: {type: object, properties: {%s}}}}`, version, i == 0, properties)
	}
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [%[2]s]}}`, group, strings.Join(versions, ", "))
}

func aWidget(apiVersion, spec string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: Widget, metadata: {name: one}, spec: %s}`, apiVersion, spec)
}

// clientSide applies objects in eu-1 as kubectl does by default, which credits it with all defaults.
func clientSide(t *testing.T, namespace string, manifests ...string) {
	t.Helper()
	byHand(t, shared.Member("eu-1"), namespace)
	kubectlApply(t, shared.Member("eu-1"), "apiVersion: v1\nkind: List\nitems: ["+strings.Join(manifests, ", ")+"]", "-n", namespace)
}

// jsonpath reads from an object with kubectl.
func (o object) jsonpath(path string) string {
	o.t.Helper()
	return kubectl(o.t, o.cluster, "get", "-n", o.namespace, o.resource.GroupResource().String(), o.name, "-o", "jsonpath="+path)
}

func TestAValidEditAppliesWhateverWasLeftInTheObject(t *testing.T) {
	t.Parallel()
	const pod = "{.spec.template.spec"
	http := aWorkload("web", "", "livenessProbe: {httpGet: {port: 80}},")
	for name, c := range map[string]struct {
		adopted             bool
		before, after, path string
		want                string
	}{
		"strategy":       {false, aDeployment("web", "app:1", ""), aDeployment("web", "app:1", "strategy: {type: Recreate},"), "{.spec.strategy}", `{"type":"Recreate"}`},
		"another probe":  {true, http, aWorkload("web", "", "livenessProbe: {tcpSocket: {port: 80}},"), pod + "..livenessProbe.httpGet}", ""},
		"no probe":       {true, http, aWorkload("web", "", ""), pod + "..livenessProbe}", ""},
		"another volume": {true, aWorkload("web", "volumes: [{name: v, configMap: {name: c, optional: true}}],", ""), aWorkload("web", "volumes: [{name: v, emptyDir: {}}],", ""), pod + ".volumes}", `[{"emptyDir":{},"name":"v"}]`},
		"one port fewer": {true, aWorkload("web", "", "ports: [{containerPort: 1}, {containerPort: 2}],"), aWorkload("web", "", "ports: [{containerPort: 2}],"), pod + "..containerPort}", "2"},
		"a repeat":       {false, aWorkload("web", "", ""), aWorkload("web", "", "env: [{name: A, value: one}, {name: A, value: two}],"), pod + "..env}", `[{"name":"A","value":"two"}]`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := shared.namespace(t)
			if c.adopted {
				clientSide(t, namespace, c.before)
			}
			deliver(t, namespace, "app", specOf(onOne+"adoption: Always", c.before))
			web := inOne(t, deployments, namespace, "web")
			web.edit("spec: {minReadySeconds: 0, revisionHistoryLimit: 3}")
			uid := web.get().GetUID()
			deliver(t, namespace, "app", specOf(onOne+"adoption: Always", c.after))
			if got := web.jsonpath(c.path); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			web.expect("metadata.uid", uid)
			web.expect("spec.revisionHistoryLimit", 3)
		})
	}
}

func TestAPortThatWasChangedByHandIsRepaired(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	deliver(t, namespace, "app", specOf(onOne, aService("web", "ports: [{name: http, port: 80}]")))
	web := inOne(t, servicesResource, namespace, "web")
	web.edit("spec: {ports: [{name: http, port: 81}, {name: theirs, port: 90}]}")
	expectText(t, waitEvent(t, namespace, "app", "Cleared"), "/spec/ports/0 set by a-person")
	if got := web.jsonpath("{.spec.ports[*].port}"); got != "90 80" {
		t.Errorf("the ports are %s", got)
	}
}

func TestACustomResourceOutlivesChangesToItsShapeAndVersions(t *testing.T) {
	t.Parallel()
	const properties = `spec: {type: object, properties: {size: {type: integer}, theirs: {type: integer}, tuning: {type: object, properties: {ttl: {type: integer}}}}}`
	namespace, group, member := shared.namespace(t), uniqueGroup(t), shared.Member("eu-1")
	byHand(t, member, "", aTypedCRD(group, properties, "v1", "v1beta1"))
	deliver(t, namespace, "app", specOf(onOne, aWidget(group+"/v1", "{tuning: {ttl: 5}}")))
	deliver(t, namespace, "app", specOf(onOne, aWidget(group+"/v1", "{tuning: {}}")))
	one := inOne(t, schema.GroupVersionResource{Group: group, Version: "v1", Resource: "widgets"}, namespace, "one")
	one.expect("spec", "map[tuning:map[]]")

	old := inOne(t, schema.GroupVersionResource{Group: group, Version: "v1beta1", Resource: "widgets"}, namespace, "one")
	old.edit("spec: {theirs: 1}")
	byHand(t, member, "", aTypedCRD(group, properties, "v1"))
	waitGone(t, member, old.resource, namespace, "one")
	deliver(t, namespace, "app", specOf(onOne, aWidget(group+"/v1", "{size: 2}")))
	one.expect("spec", "map[size:2 theirs:1]")
}

func TestAnImmutableFieldIsKnownWhateverItsWording(t *testing.T) {
	t.Parallel()
	name := uniqueName(t)
	class := func(annotations, speed string) string {
		return specOf(onOne, fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s, annotations: {%s}},
  provisioner: example.com/disk, parameters: {speed: %s}}`, name, annotations, speed))
	}
	deliver(t, "", name, class("", "slow"))
	shared.applyBundle(t, "", name, class("", "fast"))
	expectText(t, waitReason(t, "", name, v1alpha1.StateFailed, v1alpha1.ReasonImmutableField).Message, "parameters cannot be changed", v1alpha1.AnnotationRecreate)
	deliver(t, "", name, class(v1alpha1.AnnotationRecreate+`: "true"`, "fast"))
	inOne(t, schema.GroupVersionResource{Group: "storage.k8s.io", Version: "v1", Resource: "storageclasses"}, "", name).expect("parameters.speed", "fast")
}

func TestEveryCharacterArrivesAsItWasWritten(t *testing.T) {
	t.Parallel()
	const value = "a\u0085b\u007fc\u0092d\ufffe"
	namespace := shared.namespace(t)
	kubectlApply(t, shared.Host, fmt.Sprintf("apiVersion: federation.flotilla.dev/v1alpha1\nkind: Bundle\nmetadata: {name: app}\nspec: {placement: {clusters: [eu-1]}, resources: [%s]}",
		aConfigMap("text", value)), "-n", namespace, "--server-side")
	shared.waitReady(t, namespace, "app")
	inOne(t, configMaps, namespace, "text").expect("data.value", value)
}

func TestUndeclaredFieldsAreNamedReportedOrRemoved(t *testing.T) {
	t.Parallel()
	namespace, member := shared.namespace(t), shared.Member("eu-1")
	clientSide(t, namespace, strings.Replace(aDeployment("web", "app:1", ""), "containers: [", "containers: [{name: sidecar, image: side}, ", 1))
	spec := func(mode string) string {
		return specOf(onOne+"adoption: Always\ndrift: {undeclared: {mode: "+mode+"}, ignore: [{paths: [/spec/minReadySeconds]}]}", aDeployment("web", "app:1", ""))
	}
	deliver(t, namespace, "app", spec("Keep"))
	expectText(t, waitEvent(t, namespace, "app", "Adopted"), "declare: /spec/template/spec/containers/0 set by kubectl-client-side-apply")
	kubectl(t, member, "-n", namespace, "patch", "deployment/web", "-p", `{"spec":{"minReadySeconds":1,"template":{"spec":{"hostNetwork":true}}}}`)
	kubectl(t, member, "-n", namespace, "rollout", "restart", "deployment/web")
	web := inOne(t, deployments, namespace, "web")
	web.edit("spec: {revisionHistoryLimit: 3}")

	shared.applyBundle(t, namespace, "app", spec("Report"))
	expectText(t, waitReason(t, namespace, "app", v1alpha1.StateDrifted, v1alpha1.ReasonFieldsUndeclared).Message,
		": /spec/template/spec/containers/0, /spec/template/spec/hostNetwork set by kubectl-client-side-apply, kubectl-patch is")
	deliver(t, namespace, "app", spec("Remove"))
	if got := web.jsonpath("{..containers[*].name} {..hostNetwork} {.spec.minReadySeconds} {.spec.revisionHistoryLimit}"); got != "app  1 3" {
		t.Errorf("got %q", got)
	}
	expectText(t, web.jsonpath("{.spec.template.metadata.annotations}"), "restartedAt")
}

func TestUndoingARolloutInTheMemberIsDriftAndKeepsAHold(t *testing.T) {
	t.Parallel()
	for mode, reason := range map[string]string{"Report": v1alpha1.ReasonFieldsChanged, "Correct": v1alpha1.ReasonHeld} {
		namespace, member := shared.namespace(t), shared.Member("eu-1")
		for _, image := range []string{"app:1", "app:2"} {
			deliver(t, namespace, "app", specOf(onOne+"drift: {mode: "+mode+"}", aDeployment("web", image, "")))
		}
		web := inOne(t, deployments, namespace, "web")
		hash := web.get().GetAnnotations()[v1alpha1.AnnotationHash]
		if reason == v1alpha1.ReasonHeld {
			web.edit(`metadata: {annotations: {flotilla.dev/hold: "true"}}`)
			waitReason(t, namespace, "app", v1alpha1.StateDrifted, reason)
		}
		kubectl(t, member, "-n", namespace, "rollout", "undo", "deployment/web")
		waitField(t, member, deployments, namespace, "web", hash, "metadata", "annotations", v1alpha1.AnnotationHash)
		waitReason(t, namespace, "app", v1alpha1.StateDrifted, reason)
		if got := web.jsonpath("{..image}"); got != "app:1" {
			t.Errorf("with %s, the image is %s", mode, got)
		}
	}
}
