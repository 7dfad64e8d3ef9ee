package member

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/drift"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Object is one state of a live object. It is immutable.
type Object struct {
	*Metadata
	UID             string
	ResourceVersion string
	// Edition changes whenever more than the status may have. It is zero for
	// kinds that count no generations.
	Edition uint64
	// Generation is zero for those kinds too.
	Generation int64
	// Raw is the whole object as JSON. A cached object has it only until it is examined.
	Raw string
}

// Metadata says which object it is and who owns it. That is mostly the same in all of
// a Bundle's members, so their objects share one.
type Metadata struct {
	ID      manifest.ID
	Version string

	// Hub, Owner and Hash are Flotilla's marks, or zero.
	Hub   string
	Owner manifest.Owner
	Hash  string
	// Applied is true if Flotilla's field manager has applied the object. Marks
	// alone prove nothing, because operators copy labels and annotations.
	Applied bool
	Adopted bool
	Held    bool
	// Reverted is true if somebody else has written the hash, as `kubectl rollout undo` does. Hash is then empty.
	Reverted bool
	// Shared is true of an adopted object in which other managers own more than metadata and status.
	Shared bool
	// Controlled is true if an autoscaler or a well-known controller may keep some of its fields.
	Controlled bool
	// Terminating is true once deletion has begun.
	Terminating bool
	// Running is true of a Job, or of a Pod that is a hook, until it has ended. Failed is true if it has ended badly.
	Running, Failed bool
	// HelmRelease and ChartVersion are the values of those annotations.
	HelmRelease, ChartVersion string
	// Prune, CreatedBy and ReleasedBy are the values of those annotations.
	// Without its annotation, Prune is "false" if another tool was told to keep the object.
	Prune, CreatedBy, ReleasedBy string
	// Hook and Confidential are too. Fleeting is true of a hook that is to be deleted once it has succeeded.
	Hook, Confidential string
	Fleeting           bool
	Wave               int32
	// Controller describes the controller in ownerReferences, if there is one.
	Controller string
}

var seed = maphash.MakeSeed()

// recentMetadata has a place for each hash, which holds the last Metadata that had that hash.
var recentMetadata [1 << 14]atomic.Pointer[Metadata]

// shared returns a Metadata equal to m that refers to no part of an answer, and can therefore outlive it.
func (m Metadata) shared() *Metadata {
	place := &recentMetadata[(maphash.String(seed, m.Hash)^maphash.String(seed, m.ID.Name))%uint64(len(recentMetadata))]
	known := place.Load()
	if known != nil && *known == m {
		return known
	}
	kept := new(m)
	for _, text := range []*string{
		&kept.ID.Namespace,
		&kept.ID.Name,
		&kept.Hub,
		&kept.Owner.Namespace,
		&kept.Owner.Name,
		&kept.Hash,
		&kept.Prune,
		&kept.CreatedBy,
		&kept.ReleasedBy,
		&kept.Hook, &kept.Confidential,
		&kept.HelmRelease, &kept.ChartVersion,
	} {
		*text = strings.Clone(*text)
	}
	place.Store(kept)
	return kept
}

// decodeObject reads no further than the metadata, but for the status of a Job or a hook.
// So its cost does not grow with the object.
func decodeObject(resource *Resource, raw string) (*Object, error) {
	metadata := gjson.Get(raw, "metadata")
	if !metadata.IsObject() {
		return nil, fmt.Errorf("a %s in the answer has no metadata", resource.Kind)
	}
	m := Metadata{ID: manifest.ID{Group: resource.Kind.Group, Kind: resource.Kind.Kind}, Version: resource.Version}
	o := &Object{Raw: raw}
	counted := false
	var managers gjson.Result
	asksToBeKept := false
	for key, value := range metadata.ForEach {
		switch key.Str {
		case "name":
			m.ID.Name = value.Str
		case "namespace":
			m.ID.Namespace = value.Str
		case "uid":
			o.UID = strings.Clone(value.Str)
		case "resourceVersion":
			o.ResourceVersion = strings.Clone(value.Str)
		case "deletionTimestamp":
			m.Terminating = value.Str != ""
		case "generation":
			counted = true
			o.Generation = value.Int()
			o.Edition += maphash.String(seed, value.Raw)
		case "labels", "annotations":
			o.Edition += maphash.Comparable(seed, [2]string{key.Str, value.Raw})
			asksToBeKept = m.readMarks(key.Str == "labels", value) || asksToBeKept
		case "managedFields":
			managers = value
		case "ownerReferences":
			if controller := value.Get("#(controller==true)"); controller.Exists() {
				m.Controller = controller.Get("kind").Str + " " + controller.Get("name").Str
			}
		}
	}
	m.readManagers(managers)
	m.readRun(raw)
	// A hook goes by its own policy, as with Helm.
	if asksToBeKept && m.Prune == "" && m.Hook == "" {
		m.Prune = "false"
	}
	if !counted {
		o.Edition = 0
	}
	// A Bundle owns nothing outside its namespace, whatever an annotation says.
	if m.Owner.Namespaced() && m.Owner.Namespace != m.ID.Namespace {
		m.Owner = manifest.Owner{}
	}
	o.Metadata = m.shared()
	return o, nil
}

// readMarks reads labels or annotations, and reports whether one of them tells another tool to keep the object.
func (m *Metadata) readMarks(labels bool, entries gjson.Result) (asksToBeKept bool) {
	for key, value := range entries.ForEach {
		asksToBeKept = asksToBeKept || manifest.AsksToBeKept(key.Str, value.Str)
		if labels != (key.Str == v1alpha1.LabelHub) {
			continue
		}
		switch key.Str {
		case v1alpha1.LabelHub:
			m.Hub = value.Str
		case v1alpha1.AnnotationOwner:
			m.Owner, _ = manifest.ParseOwner(value.Str)
		case v1alpha1.AnnotationHash:
			m.Hash = value.Str
		case v1alpha1.AnnotationPrune:
			m.Prune = value.Str
		case v1alpha1.AnnotationCreatedBy:
			m.CreatedBy = value.Str
		case v1alpha1.AnnotationReleasedBy:
			m.ReleasedBy = value.Str
		case v1alpha1.AnnotationHelmRelease:
			m.HelmRelease = value.Str
		case v1alpha1.AnnotationChartVersion:
			m.ChartVersion = value.Str
		case v1alpha1.AnnotationHook:
			m.Hook = value.Str
		case v1alpha1.AnnotationConfidential:
			m.Confidential = value.Str
		case "helm.sh/hook-delete-policy":
			m.Fleeting = strings.Contains(strings.ToLower(value.Str), "hook-succeeded")
		case v1alpha1.AnnotationWave:
			m.Wave, _ = manifest.ParseWave(value.Str)
		case v1alpha1.AnnotationAdopted:
			m.Adopted = value.Str == "true"
		case v1alpha1.AnnotationHold:
			m.Held = value.Str == "true"
		case v1alpha1.AnnotationSharedWith:
			m.Controlled = true
		}
	}
	return asksToBeKept
}

// readManagers expects the marks to have been read.
func (m *Metadata) readManagers(entries gjson.Result) {
	const hashField = `"f:` + v1alpha1.AnnotationHash + `"`
	for _, entry := range entries.ForEach {
		manager := entry.Get("manager").Str
		subresource := entry.Get("subresource").Str
		ours := manager == v1alpha1.FieldManager
		whole := subresource == ""
		if ours && whole && entry.Get("operation").Str == string(metav1.ManagedFieldsOperationApply) {
			m.Applied = true
			continue
		}
		m.Controlled = m.Controlled || subresource == "scale" || whole && drift.IsController(m.ID.GroupKind(), manager)
		m.Reverted = m.Reverted || !ours && strings.Contains(entry.Raw, hashField)
		if m.Adopted && whole {
			for field := range entry.Get("fieldsV1").ForEach {
				m.Shared = m.Shared || field.Str != "f:metadata" && field.Str != "f:status"
			}
		}
	}
	// Somebody who applies the very hash that we wrote shares it with us.
	m.Reverted = m.Reverted && !slices.ContainsFunc(entries.Array(), func(entry gjson.Result) bool {
		return entry.Get("manager").Str == v1alpha1.FieldManager && strings.Contains(entry.Raw, hashField)
	})
	if m.Reverted {
		m.Hash = ""
	}
}

// Managers returns the names of the field managers of an object that has its body.
func (o *Object) Managers() (names []string) {
	for _, name := range gjson.Get(o.Raw, "metadata.managedFields.#.manager").ForEach {
		names = append(names, name.Str)
	}
	return names
}

// InHelmRelease reports whether Helm has marked an object, which must have its body, as one of a release.
func (o *Object) InHelmRelease(namespace, name string) bool {
	annotations := gjson.Get(o.Raw, "metadata.annotations").Map()
	return annotations["meta.helm.sh/release-name"].Str == name &&
		annotations["meta.helm.sh/release-namespace"].Str == namespace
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
