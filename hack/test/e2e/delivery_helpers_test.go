package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The helpers here write specs, and meddle with and observe what is delivered to a member.

var (
	secretsResource    = corev1.SchemeGroupVersion.WithResource("secrets")
	servicesResource   = corev1.SchemeGroupVersion.WithResource("services")
	namespacesResource = corev1.SchemeGroupVersion.WithResource("namespaces")
	jobsResource       = schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}
	crdsResource       = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

const (
	onOne      = "placement: {clusters: [eu-1]}\n"
	everywhere = "placement: {clusterSelector: {}}\n"
)

// specOf returns a spec of some YAML fields, and of resources written in flow style.
func specOf(fields string, resources ...string) string {
	return fields + "\nresources: [" + strings.Join(resources, ", ") + "]"
}

func aConfigMap(name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %q}, data: {value: %q}}`, name, value)
}

// aDeployment has more fields in its spec if some are given, each followed by a comma.
func aDeployment(name, image, fields string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {%[3]s selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: app, image: %[2]q}]}}}}`, name, image, fields)
}

// aCRD defines a kind, in versions v1 and v2, whose objects may hold anything.
func aCRD(group, kind, scope string) string {
	const schema = `schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[2]ss.%[1]s},
  spec: {group: %[1]s, scope: %[4]s, names: {kind: %[3]s, plural: %[2]ss},
  versions: [{name: v1, served: true, storage: true, %[5]s}, {name: v2, served: true, storage: false, %[5]s}]}}`,
		group, strings.ToLower(kind), kind, scope, schema)
}

// withMetadata adds fields, each followed by a comma, to a manifest's metadata.
func withMetadata(manifest, fields string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {"+fields+" ", 1)
}

func uniqueGroup(t *testing.T) string { return uniqueName(t) + ".example.com" }

// byHand creates objects in a member, and their namespace if one is given.
func byHand(t *testing.T, member *fleet.Cluster, namespace string, manifests ...string) {
	t.Helper()
	args := []string{"--server-side", "--validate=false", "--field-manager=a-person"}
	if namespace != "" {
		manifests = slices.Insert(manifests, 0, "{apiVersion: v1, kind: Namespace, metadata: {name: "+namespace+"}}")
		args = append(args, "-n", namespace)
	}
	kubectlApply(t, member, "apiVersion: v1\nkind: List\nitems: ["+strings.Join(manifests, ", ")+"]", args...)
}

// object is one object in one cluster.
type object struct {
	t         *testing.T
	cluster   *fleet.Cluster
	resource  schema.GroupVersionResource
	namespace string
	name      string
}

// inOne names an object in eu-1.
func inOne(t *testing.T, resource schema.GroupVersionResource, namespace, name string) object {
	return object{t, shared.Member("eu-1"), resource, namespace, name}
}

func (o object) in(cluster *fleet.Cluster) object {
	o.cluster = cluster
	return o
}

// get returns the object as it is now, and fails if there is none.
func (o object) get() *unstructured.Unstructured {
	o.t.Helper()
	live, err := o.cluster.Dynamic.Resource(o.resource).Namespace(o.namespace).Get(o.t.Context(), o.name, metav1.GetOptions{})
	must(o.t, err)
	return live
}

// await waits for a field, given with dots, to print as want.
func (o object) await(path string, want any) *unstructured.Unstructured {
	o.t.Helper()
	return waitField(o.t, o.cluster, o.resource, o.namespace, o.name, want, strings.Split(path, ".")...)
}

// expect checks a field as it is now.
func (o object) expect(path string, want any) {
	o.t.Helper()
	got, _, _ := unstructured.NestedFieldNoCopy(o.get().Object, strings.Split(path, ".")...)
	if fmt.Sprint(got) != fmt.Sprint(want) {
		o.t.Errorf("in %s: %s of %s is %v, want %v", o.cluster.Name, path, o.name, got, want)
	}
}

// awaitOwner waits for the owner annotation. An empty owner means that no mark is left.
func (o object) awaitOwner(owner string) {
	o.t.Helper()
	eventually(o.t, func() error {
		live := o.get()
		annotations, label := live.GetAnnotations(), live.GetLabels()[v1alpha1.LabelHub]
		if annotations[v1alpha1.AnnotationOwner] != owner || (owner == "") != (label == "") || (owner == "") != (annotations[v1alpha1.AnnotationHash] == "") {
			return fmt.Errorf("%s has hub %q and annotations %v, want owner %q", o.name, label, annotations, owner)
		}
		return nil
	})
}

func (o object) awaitGone() {
	o.t.Helper()
	waitGone(o.t, o.cluster, o.resource, o.namespace, o.name)
}

// edit merges YAML into the object, as the manager "a-person".
func (o object) edit(patch string) {
	o.t.Helper()
	encoded, err := yaml.YAMLToJSON([]byte(patch))
	must(o.t, err)
	_, err = o.cluster.Dynamic.Resource(o.resource).Namespace(o.namespace).
		Patch(o.t.Context(), o.name, types.MergePatchType, encoded, metav1.PatchOptions{FieldManager: "a-person"})
	must(o.t, err)
}

func (o object) delete() {
	o.t.Helper()
	must(o.t, o.cluster.Dynamic.Resource(o.resource).Namespace(o.namespace).Delete(context.Background(), o.name, metav1.DeleteOptions{}))
}

// deliver applies a Bundle and waits until it is Ready.
func deliver(t *testing.T, namespace, name, spec string) v1alpha1.BundleStatus {
	t.Helper()
	shared.applyBundle(t, namespace, name, spec)
	return shared.waitReady(t, namespace, name)
}

// waitReason waits until a Bundle has a state and a reason in eu-1, and returns that entry.
func waitReason(t *testing.T, namespace, name string, state v1alpha1.ClusterState, reason string) (entry v1alpha1.ClusterStatus) {
	t.Helper()
	shared.waitStatus(t, namespace, name, func(status v1alpha1.BundleStatus) error {
		for _, entry = range status.Clusters {
			if entry.Name == "eu-1" && entry.State == state && entry.Reason == reason {
				return nil
			}
		}
		return fmt.Errorf("%s is not %s for %s in eu-1", name, state, reason)
	})
	return entry
}

func expectNotReady(t *testing.T, namespace, name, reason string) {
	t.Helper()
	ready := meta.FindStatusCondition(apiGet(t, namespace, name).Status.Conditions, v1alpha1.ConditionReady)
	if ready.Status != metav1.ConditionFalse || ready.Reason != reason {
		t.Errorf("%s has %+v, want False for %s", name, ready, reason)
	}
}

// waitEvent waits for an Event on the host about an object, and returns its message.
func waitEvent(t *testing.T, namespace, name, reason string) (message string) {
	t.Helper()
	eventually(t, func() error {
		events, err := shared.Host.Client.CoreV1().Events(namespace).List(t.Context(),
			metav1.ListOptions{FieldSelector: "involvedObject.name=" + name + ",reason=" + reason})
		if err != nil || len(events.Items) == 0 {
			return fmt.Errorf("%s has no Event %s: %w", name, reason, err)
		}
		message = events.Items[0].Message
		return nil
	})
	return message
}

func startDeleting(t *testing.T, namespace, name string) {
	t.Helper()
	must(t, shared.bundles(namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
}

// waitRequests waits until the hub has sent eu-1 some number of matching requests in all.
func waitRequests(t *testing.T, count int, match func(fleet.Request) bool) {
	t.Helper()
	eventually(t, func() error {
		if got := len(shared.Member("eu-1").Proxy.Requests(match)); got < count {
			return fmt.Errorf("%d requests, want %d", got, count)
		}
		return nil
	})
}

// whileDown kills the server, does something, and starts it again.
func whileDown(t *testing.T, do func()) {
	t.Helper()
	shared.Server.Kill()
	defer func() { must(t, shared.Server.Start(context.Background())) }()
	do()
}
