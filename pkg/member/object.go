package member

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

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

var editionSeed = maphash.MakeSeed()

// decodeObject reads no further than the metadata, so its cost does not grow with the
// object. What it keeps is copied, so that a record can outlive its body.
func decodeObject(resource *Resource, raw string) (*Object, error) {
	metadata := gjson.Get(raw, "metadata")
	if !metadata.IsObject() {
		return nil, fmt.Errorf("a %s in the answer has no metadata", resource.Kind)
	}
	o := &Object{ID: manifest.ID{Group: resource.Kind.Group, Kind: resource.Kind.Kind}, Version: resource.Version, Raw: raw}
	counted := false
	for key, value := range metadata.ForEach {
		switch key.Str {
		case "name":
			o.ID.Name = strings.Clone(value.Str)
		case "namespace":
			o.ID.Namespace = strings.Clone(value.Str)
		case "uid":
			o.UID = strings.Clone(value.Str)
		case "resourceVersion":
			o.ResourceVersion = strings.Clone(value.Str)
		case "deletionTimestamp":
			o.Terminating = value.Str != ""
		case "generation":
			counted = true
			o.Edition += maphash.String(editionSeed, value.Raw)
		case "labels", "annotations":
			o.Edition += maphash.Comparable(editionSeed, [2]string{key.Str, value.Raw})
			o.readMarks(key.Str == "labels", value)
		case "managedFields":
			o.Applied = slices.ContainsFunc(value.Array(), func(entry gjson.Result) bool {
				return entry.Get("manager").Str == v1alpha1.FieldManager &&
					entry.Get("operation").Str == string(metav1.ManagedFieldsOperationApply) && entry.Get("subresource").Str == ""
			})
		case "ownerReferences":
			if controller := value.Get("#(controller==true)"); controller.Exists() {
				o.Controller = controller.Get("kind").Str + " " + controller.Get("name").Str
			}
		}
	}
	if !counted {
		o.Edition = 0
	}
	// A Bundle owns nothing outside its namespace, whatever an annotation says.
	if o.Owner.Namespaced() && o.Owner.Namespace != o.ID.Namespace {
		o.Owner = manifest.Owner{}
	}
	return o, nil
}

func (o *Object) readMarks(labels bool, entries gjson.Result) {
	for key, value := range entries.ForEach {
		if labels != (key.Str == v1alpha1.LabelHub) {
			continue
		}
		switch key.Str {
		case v1alpha1.LabelHub:
			o.Hub = strings.Clone(value.Str)
		case v1alpha1.AnnotationOwner:
			o.Owner, _ = manifest.ParseOwner(strings.Clone(value.Str))
		case v1alpha1.AnnotationHash:
			o.Hash = strings.Clone(value.Str)
		case v1alpha1.AnnotationPrune:
			o.Prune = strings.Clone(value.Str)
		case v1alpha1.AnnotationCreatedBy:
			o.CreatedBy = strings.Clone(value.Str)
		case v1alpha1.AnnotationAdopted:
			o.Adopted = value.Str == "true"
		case v1alpha1.AnnotationHold:
			o.Held = value.Str == "true"
		}
	}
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
