package member

import (
	"fmt"
	"hash/maphash"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Object is the record of a live object: what its metadata says of who owns it.
// It is immutable.
type Object struct {
	ID              manifest.ID
	Version         string
	UID             string
	ResourceVersion string
	// Edition changes whenever more than the status may have. It is zero for
	// kinds that count no generations.
	Edition uint64

	// Hub, Owner and Hash are Flotilla's marks, or zero.
	Hub   string
	Owner manifest.Owner
	Hash  string
	// Applied is true if Flotilla's field manager has applied the object. Marks
	// alone prove nothing, because operators copy labels and annotations.
	Applied bool
	Adopted bool
	Held    bool
	// Terminating is true once deletion has begun.
	Terminating bool
	// Prune and CreatedBy are the values of those annotations.
	Prune     string
	CreatedBy string
	// Controller describes the controller in ownerReferences, if there is one.
	Controller string

	// Raw is the whole object as JSON. A cached record has it only until it is examined.
	Raw string
}

// metadata is the part of an object that a record is made from.
type metadata struct {
	Name              string                  `json:"name"`
	Namespace         string                  `json:"namespace"`
	UID               string                  `json:"uid"`
	ResourceVersion   string                  `json:"resourceVersion"`
	Generation        int64                   `json:"generation"`
	DeletionTimestamp string                  `json:"deletionTimestamp"`
	Labels            map[string]string       `json:"labels"`
	Annotations       map[string]string       `json:"annotations"`
	OwnerReferences   []metav1.OwnerReference `json:"ownerReferences"`
	ManagedFields     []struct {
		Manager     string                            `json:"manager"`
		Operation   metav1.ManagedFieldsOperationType `json:"operation"`
		Subresource string                            `json:"subresource"`
	} `json:"managedFields"`
}

var editionSeed = maphash.MakeSeed()

// decodeObject reads no further than the metadata, so its cost does not grow with the object.
func decodeObject(resource *Resource, raw string) (*Object, error) {
	var m metadata
	if err := json.Unmarshal([]byte(gjson.Get(raw, "metadata").Raw), &m); err != nil {
		return nil, fmt.Errorf("decoding a %s: %w", resource.Kind, err)
	}
	object := &Object{
		ID:      manifest.ID{Group: resource.Kind.Group, Kind: resource.Kind.Kind, Namespace: m.Namespace, Name: m.Name},
		Version: resource.Version, UID: m.UID, ResourceVersion: m.ResourceVersion,
		Hub:         m.Labels[v1alpha1.LabelHub],
		Hash:        m.Annotations[v1alpha1.AnnotationHash],
		Adopted:     m.Annotations[v1alpha1.AnnotationAdopted] == "true",
		Held:        m.Annotations[v1alpha1.AnnotationHold] == "true",
		Prune:       m.Annotations[v1alpha1.AnnotationPrune],
		CreatedBy:   m.Annotations[v1alpha1.AnnotationCreatedBy],
		Terminating: m.DeletionTimestamp != "",
		Raw:         raw,
	}
	// A Bundle owns nothing outside its namespace, whatever an annotation says.
	if owner, ok := manifest.ParseOwner(m.Annotations[v1alpha1.AnnotationOwner]); ok && (!owner.Namespaced() || owner.Namespace == m.Namespace) {
		object.Owner = owner
	}
	for _, entry := range m.ManagedFields {
		if entry.Manager == v1alpha1.FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" {
			object.Applied = true
		}
	}
	for _, reference := range m.OwnerReferences {
		if reference.Controller != nil && *reference.Controller {
			object.Controller = reference.Kind + " " + reference.Name
		}
	}
	if m.Generation > 0 {
		object.Edition = maphash.Comparable(editionSeed, m.Generation)
		for i, entries := range []map[string]string{m.Labels, m.Annotations} {
			for key, value := range entries {
				object.Edition += maphash.Comparable(editionSeed, [2]string{key, value}) << i
			}
		}
	}
	return object, nil
}

// Content decodes Raw. It fills in the type, which the items of a list leave out.
func (o *Object) Content() (map[string]any, error) { return o.decode(o.Raw) }

// Status decodes only the metadata and the status.
func (o *Object) Status() (map[string]any, error) {
	return o.decode(gjson.Get(o.Raw, "{metadata,status}").Raw)
}

func (o *Object) decode(raw string) (map[string]any, error) {
	var content map[string]any
	if err := json.Unmarshal([]byte(raw), &content); err != nil {
		return nil, fmt.Errorf("decoding %s: %w", o.ID, err)
	}
	content["apiVersion"], content["kind"] = o.ID.GroupKind().WithVersion(o.Version).ToAPIVersionAndKind()
	return content, nil
}

// later reports whether resource version a is known to come after b.
func later(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

// reached reports whether resource version a is known to be b or to come after it.
func reached(a, b string) bool { return a == b || later(a, b) }
