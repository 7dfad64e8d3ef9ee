package manifest_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

var marks = manifest.Marks{Hub: "hub-1", Owner: manifest.Owner{Namespace: "shop", Name: "app"}}

func seal(t *testing.T, text string, marks manifest.Marks) *manifest.Object {
	t.Helper()
	manifests, errs := parse(t, text)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	manifest.Clean(manifests[0].ID.GroupKind(), manifests[0].Content)
	object, err := manifest.Seal(manifests[0], marks, nil)
	if err != nil {
		t.Fatal(err)
	}
	return object
}

// These bytes are in members. A release that changed the marks would disown
// every object, and one that changed the hash would rewrite them and run Jobs again.
func TestMarksAndHashesAreThoseOfEveryRelease(t *testing.T) {
	const text = `{kind: ConfigMap, apiVersion: v1, metadata: {name: a, namespace: shop, labels: {k: v}}, data: {b: "<ü>", a: "1"}}`
	const body = `"annotations":{"flotilla.dev/hash":"695387d2bf1bb48e71943fef803046271d3050e0","flotilla.dev/owner":"Bundle/shop/app"},` +
		`"labels":{"flotilla.dev/hub":"hub-1","k":"v"},"name":"a"},"apiVersion":"v1","data":{"a":"1","b":"\u003cü\u003e"},"kind":"ConfigMap"}`
	object := seal(t, text, marks)
	for got, want := range map[string]string{
		string(object.Body):              `{"metadata":{` + body,
		string(object.Request("", "1")):  `{"metadata":{"resourceVersion":"1",` + body,
		string(object.Request("u", "7")): `{"metadata":{"uid":"u","resourceVersion":"7",` + body,
		manifest.HashPrefix(marks.Hub):   "695387d2",
		seal(t, text, manifest.Marks{Hub: "hub-2", Owner: manifest.Owner{Name: "app"}}).Hash: "190ba35b5411e7cb8d239aca6672be0db81f8391",
	} {
		if got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAnExportOfADeliveredObjectHasTheSameHash(t *testing.T) {
	written := seal(t, `{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {k: v}}`, marks)
	exported := seal(t, `{apiVersion: v1, kind: Secret, data: {k: dg==}, metadata: {name: a, namespace: shop, uid: u, resourceVersion: "3",
		labels: {flotilla.dev/hub: other}, annotations: {flotilla.dev/hash: h, flotilla.dev/owner: ClusterBundle/x, flotilla.dev/hold: "true"}}}`, marks)
	if written.Hash != exported.Hash {
		t.Errorf("%s differs from %s", written.Body, exported.Body)
	}
}

func TestCleaningTakesOnlyWhatBelongsToTheSource(t *testing.T) {
	const (
		exported = `metadata: {uid: u}, `
		clean    = `metadata: {}, `
	)
	for _, c := range []struct{ name, kind, object, want string }{
		{"server fields and tracking marks", "Widget", `status: {a: 1}, metadata: {name: a, uid: u, resourceVersion: "1", generation: 2, creationTimestamp: null,
			managedFields: [], ownerReferences: [], finalizers: [f], labels: {app: a, argocd.argoproj.io/instance: x},
			annotations: {kubectl.kubernetes.io/last-applied-configuration: "{}", meta.helm.sh/release-name: x}}`, `metadata: {name: a, labels: {app: a}}`},
		{"a finalizer written on purpose", "Widget", `metadata: {finalizers: [f]}`, `metadata: {finalizers: [f]}`},
		{"allocated addresses and ports", "Service", exported + `spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ipFamilies: [IPv4], ports: [{port: 1, nodePort: 30001}]}`, clean + `spec: {ports: [{port: 1}]}`},
		{"a headless Service", "Service", exported + `spec: {clusterIP: None}`, clean + `spec: {clusterIP: None}`},
		{"a pinned address", "Service", clean + `spec: {clusterIP: 10.0.0.1}`, clean + `spec: {clusterIP: 10.0.0.1}`},
		{"a chosen node port", "Service", `metadata: {uid: u, managedFields: [{fieldsV1: {"f:nodePort": {}}}]}, spec: {ports: [{nodePort: 30001}]}`, clean + `spec: {ports: [{nodePort: 30001}]}`},
		{"a generated selector", "Job.batch", exported + `spec: {selector: {}, template: {metadata: {labels: {app: a, controller-uid: u, job-name: a}}}}`, clean + `spec: {template: {metadata: {labels: {app: a}}}}`},
		{"a manual selector", "Job.batch", exported + `spec: {manualSelector: true, selector: {}}`, clean + `spec: {manualSelector: true, selector: {}}`},
		{"a bound claim", "PersistentVolumeClaim", `metadata: {uid: u, annotations: {pv.kubernetes.io/bind-completed: "yes"}}, spec: {volumeName: v}`, clean + `spec: {}`},
		{"a scheduled Pod", "Pod", exported + `spec: {nodeName: a}`, clean + `spec: {}`},
		{"a namesake in another group", "Service.x.io", exported + `spec: {clusterIP: a}`, clean + `spec: {clusterIP: a}`},
	} {
		object := decode(t, "{"+c.object+"}")
		manifest.Clean(schema.ParseGroupKind(c.kind), object)
		if diff := cmp.Diff(decode(t, "{"+c.want+"}"), object); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.name, diff)
		}
	}
}

func TestStringDataIsFoldedIntoData(t *testing.T) {
	content := seal(t, `{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {a: b2xk, b: b2xk}, stringData: {a: new}}`, marks).Content()
	if got := fmt.Sprint(content["data"], content["stringData"]); got != "map[a:bmV3 b:b2xk] <nil>" {
		t.Errorf("got %s", got)
	}
}

func TestFieldsThatAMembersControllersFillAreLeftToThem(t *testing.T) {
	role := seal(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}, aggregationRule: {}, rules: []}`, marks)
	if _, set := role.Content()["rules"]; set {
		t.Errorf("an aggregated role is sent as %s", role.Body)
	}
	webhook := seal(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration,
		metadata: {name: a, annotations: {cert-manager.io/inject-ca-from: x/y}},
		webhooks: [{clientConfig: {caBundle: Cg==, service: {namespace: x}}}, {clientConfig: {caBundle: Y2E=, service: {namespace: x}}}]}`, marks)
	const want = "[{/webhooks/*/clientConfig/caBundle false false}] [x] " +
		"[map[clientConfig:map[service:map[namespace:x]]] map[clientConfig:map[caBundle:Y2E= service:map[namespace:x]]]]"
	if got := fmt.Sprint(webhook.Ignored, webhook.Backends, webhook.Content()["webhooks"]); got != want {
		t.Errorf("got %s", got)
	}
}

func TestSealingNotesWhatDeliveryNeedsWithoutDecoding(t *testing.T) {
	job := seal(t, `{apiVersion: batch/v1, kind: Job, metadata: {name: a, annotations: {flotilla.dev/recreate: "true"}}, spec: {ttlSecondsAfterFinished: 0}}`, marks)
	crd := seal(t, `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}, spec: {group: x.io, names: {kind: Moon}}}`, marks)
	if !job.Expires || !job.Recreate || crd.Expires || crd.Recreate || crd.Defines.String() != "Moon.x.io" {
		t.Errorf("got %+v and %+v", job, crd)
	}
}

func TestFoundationsComeFirstAndInterceptorsLast(t *testing.T) {
	for kind, want := range map[string]manifest.Phase{
		"Namespace": manifest.PhaseFoundations,
		"CustomResourceDefinition.apiextensions.k8s.io": manifest.PhaseFoundations,
		"Namespace.x.io":                    manifest.PhaseObjects,
		"Deployment.apps":                   manifest.PhaseObjects,
		"APIService.apiregistration.k8s.io": manifest.PhaseInterceptors,
		"MutatingWebhookConfiguration.admissionregistration.k8s.io": manifest.PhaseInterceptors,
	} {
		if got := manifest.PhaseOf(schema.ParseGroupKind(kind)); got != want {
			t.Errorf("%s is in wave %d, want %d", kind, got, want)
		}
	}
}
