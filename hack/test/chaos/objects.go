package chaos

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	// labelRun is on every object of a run, foreign ones too. It holds the run's namespace.
	labelRun = "chaos.flotilla.dev/run"
	// labelColour is the label of members that Bundles select by.
	labelColour = "chaos.flotilla.dev/colour"

	configMap   = "ConfigMap"
	deployment  = "Deployment"
	clusterRole = "ClusterRole"

	// A value that begins so makes a Deployment run an image that never starts.
	badPrefix = "bad"
)

// kind says how to make an object of one kind that carries a value.
type kind struct {
	resource schema.GroupVersionResource
	// path is where the value is.
	path []string
	// rest is the YAML of the other fields, with NAME and IMAGE to fill in.
	rest string
}

var (
	annotated = []string{"metadata", "annotations", "value"}
	kinds     = map[string]kind{
		configMap:        {resource: core("configmaps"), path: []string{"data", "value"}},
		"Secret":         {resource: core("secrets"), path: []string{"data", "value"}},
		"ServiceAccount": {resource: core("serviceaccounts"), path: annotated},
		"Service":        {resource: core("services"), path: []string{"spec", "selector", "value"}, rest: "spec: {ports: [{port: 80}]}"},
		clusterRole:      {resource: schema.GroupVersionResource{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterroles"}, path: annotated},
		deployment: {
			resource: schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"},
			path:     []string{"spec", "template", "metadata", "annotations", "value"},
			rest: `
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec: {containers: [{name: app, image: IMAGE}]}`,
		},
	}
)

func core(resource string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Version: "v1", Resource: resource}
}

// key names an object of the run.
type key struct{ kind, name string }

func (k key) String() string { return k.kind + "/" + k.name }

func (k key) compare(other key) int { return cmp.Compare(k.String(), other.String()) }

// place is an object's name in one member.
type place struct {
	member string
	key
}

func (p place) String() string { return p.key.String() + " in " + p.member }

func (p place) compare(other place) int { return cmp.Compare(p.String(), other.String()) }

// sighting is what was seen of an object.
type sighting struct {
	uid, resourceVersion string
	value                string
	// owner is Flotilla's annotation, and labelled tells whether the object has Flotilla's label.
	owner    string
	labelled bool
}

// holdings is what the members have.
type holdings map[place]sighting

// newValue returns eight characters, which makes a value valid as a label and as base64.
func newValue(prefix string, serial int) string {
	return fmt.Sprintf("%s%0*d", prefix, 8-len(prefix), serial)
}

func isBad(value string) bool { return strings.HasPrefix(value, badPrefix) }

// manifest returns an object of the run that has this namespace.
func manifest(namespace string, k key, value string) (*unstructured.Unstructured, error) {
	image := "app"
	if isBad(value) {
		image = fleet.BadImage
	}
	object := &unstructured.Unstructured{}
	rest := strings.NewReplacer("NAME", k.name, "IMAGE", image).Replace(kinds[k.kind].rest)
	if err := yaml.Unmarshal([]byte(rest), &object.Object); err != nil {
		return nil, fmt.Errorf("making %s: %w", k, err)
	}
	object.SetGroupVersionKind(kinds[k.kind].resource.GroupVersion().WithKind(k.kind))
	object.SetName(objectName(namespace, k))
	object.SetLabels(map[string]string{labelRun: namespace})
	return object, unstructured.SetNestedField(object.Object, value, kinds[k.kind].path...)
}

// objectName keeps the cluster-scoped objects of two runs apart.
func objectName(namespace string, k key) string {
	if k.kind == clusterRole {
		return namespace + "-" + k.name
	}
	return k.name
}

func sight(namespace string, object *unstructured.Unstructured) (key, sighting) {
	value, _, _ := unstructured.NestedString(object.Object, kinds[object.GetKind()].path...) // A value of another type reads as none.
	return key{object.GetKind(), strings.TrimPrefix(object.GetName(), namespace+"-")}, sighting{
		uid: string(object.GetUID()), resourceVersion: object.GetResourceVersion(), value: value,
		owner: object.GetAnnotations()[v1alpha1.AnnotationOwner], labelled: object.GetLabels()[v1alpha1.LabelHub] != "",
	}
}

func objectsIn(member *fleet.Cluster, namespace, kind string) dynamic.ResourceInterface {
	if kind == clusterRole {
		namespace = ""
	}
	return member.Dynamic.Resource(kinds[kind].resource).Namespace(namespace)
}
