package manifest

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// MaxObjects is how many objects a Bundle may hold, once Lists are flattened.
const MaxObjects = 5000

// Manifest is one decoded and identified object.
type Manifest struct {
	// ID has the namespace that the object goes to, or none if its kind is known
	// to be cluster-scoped.
	ID      ID
	Version string
	Content map[string]any
	// Path is where the object stands in the spec.
	Path *field.Path
	// Origin is nil unless a chart rendered the object.
	Origin *Origin
}

// Parse decodes resources, flattens Lists and identifies each object. Objects
// that name no namespace get defaultNamespace. It returns those that are sound
// beside the errors for the rest.
func Parse(resources []runtime.RawExtension, defaultNamespace string, path *field.Path) ([]Manifest, field.ErrorList) {
	p := parser{defaultNamespace: defaultNamespace}
	for i, resource := range resources {
		if object, err := Decode(resource.Raw); err != nil {
			p.reject(field.Invalid(path.Index(i), field.OmitValueType{}, err.Error()))
		} else {
			p.add(object, path.Index(i))
		}
		if p.seen > MaxObjects {
			return nil, field.ErrorList{TooMany(path)}
		}
	}
	ScopeCustomKinds(p.manifests)
	p.rejectDuplicates()
	return p.manifests, p.errs
}

// TooMany is the error for resources that hold more than MaxObjects.
func TooMany(path *field.Path) *field.Error {
	return field.Invalid(path, field.OmitValueType{}, fmt.Sprintf("may hold at most %d objects", MaxObjects))
}

type parser struct {
	defaultNamespace string
	seen             int
	manifests        []Manifest
	errs             field.ErrorList
}

func (p *parser) reject(errs ...*field.Error) {
	p.seen++
	p.errs = append(p.errs, errs...)
}

func (p *parser) add(object map[string]any, path *field.Path) {
	if IsList(object) {
		p.addItems(object, path.Child("items"))
		return
	}
	m, errs := Identify(object, p.defaultNamespace, path)
	if len(errs) > 0 {
		p.reject(errs...)
		return
	}
	p.seen++
	p.manifests = append(p.manifests, m)
}

func (p *parser) addItems(list map[string]any, path *field.Path) {
	items, _ := list["items"].([]any)
	kind := strings.TrimSuffix(Text(list, "kind"), "List")
	for i := 0; i < len(items) && p.seen <= MaxObjects; i++ {
		item, ok := items[i].(map[string]any)
		if !ok {
			p.reject(field.Invalid(path.Index(i), field.OmitValueType{}, "not a JSON object"))
			continue
		}
		// An API server leaves the type out of the items of a typed list.
		if kind != "" && item["kind"] == nil && item["apiVersion"] == nil {
			item["kind"] = kind
			item["apiVersion"] = list["apiVersion"]
		}
		p.add(item, path.Index(i))
	}
}

// ScopeCustomKinds takes the namespace from instances of the cluster-scoped CRDs among the manifests.
func ScopeCustomKinds(manifests []Manifest) {
	unscoped := map[schema.GroupKind]bool{}
	for _, m := range manifests {
		if m.ID.GroupKind() == CRD && Text(m.Content, "spec", "scope") == "Cluster" {
			unscoped[DefinedKind(m.Content)] = true
		}
	}
	for i := range manifests {
		if id := &manifests[i].ID; unscoped[id.GroupKind()] {
			id.Namespace = ""
		}
	}
}

func (p *parser) rejectDuplicates() {
	first := make(map[ID]*field.Path, len(p.manifests))
	for _, m := range p.manifests {
		if earlier, ok := first[m.ID]; ok {
			err := field.Duplicate(m.Path, m.ID.String())
			err.Detail = "already listed at " + earlier.String()
			p.errs = append(p.errs, err)
			continue
		}
		first[m.ID] = m.Path
	}
}

// IsList reports whether the object only stands for its items. One that has a
// name is an object in its own right, whatever its kind is called.
func IsList(object map[string]any) bool {
	items, has := object["items"]
	_, isList := items.([]any)
	return has && (isList || items == nil) && namesList(Text(object, "kind"), Text(object, "metadata", "name"))
}

func namesList(kind, name string) bool {
	return kind == "List" || name == "" && strings.HasSuffix(kind, "List")
}

// DefinedKind returns the kind that a CRD defines.
func DefinedKind(crd map[string]any) schema.GroupKind {
	return schema.GroupKind{Group: Text(crd, "spec", "group"), Kind: Text(crd, "spec", "names", "kind")}
}

// Identify checks the type and the metadata of one object and returns its identity.
func Identify(object map[string]any, defaultNamespace string, path *field.Path) (Manifest, field.ErrorList) {
	var errs field.ErrorList
	text := func(in map[string]any, at *field.Path, key string, required bool, check func(string) []string) string {
		value, ok := in[key].(string)
		switch {
		case !ok && in[key] != nil:
			errs = append(errs, field.TypeInvalid(at.Child(key), field.OmitValueType{}, "must be a string"))
		case value == "" && required:
			errs = append(errs, field.Required(at.Child(key), ""))
		case len(value) > 2*validation.DNS1123SubdomainMaxLength:
			errs = append(errs, field.TooLong(at.Child(key), "", 2*validation.DNS1123SubdomainMaxLength))
		case value != "":
			for _, problem := range check(value) {
				errs = append(errs, field.Invalid(at.Child(key), value, problem))
			}
		}
		return value
	}

	metadata := Map(object, "metadata")
	metadataPath := path.Child("metadata")
	// CheckAPIVersion reports what does not parse.
	gv, _ := schema.ParseGroupVersion(text(object, path, "apiVersion", true, CheckAPIVersion))
	id := ID{
		Group:     gv.Group,
		Kind:      text(object, path, "kind", true, CheckKind),
		Name:      text(metadata, metadataPath, "name", true, content.IsPathSegmentName),
		Namespace: text(metadata, metadataPath, "namespace", false, validation.IsDNS1123Label),
	}
	for _, key := range []string{"labels", "annotations"} {
		_, isMap := metadata[key].(map[string]any)
		if !isMap && metadata[key] != nil {
			errs = append(errs, field.TypeInvalid(metadataPath.Child(key), field.OmitValueType{}, "must be a map"))
		}
	}
	switch {
	case ClusterScoped(id.GroupKind()):
		id.Namespace = ""
	case id.Namespace == "":
		id.Namespace = defaultNamespace
	}
	return Manifest{ID: id, Version: gv.Version, Content: object, Path: path}, errs
}

// CheckAPIVersion returns what is wrong with an apiVersion.
func CheckAPIVersion(apiVersion string) []string {
	if !validAPIVersion(apiVersion) {
		return []string{`must be a version or a group and version, such as "v1" or "apps/v1"`}
	}
	return nil
}

func validAPIVersion(apiVersion string) bool {
	gv, err := schema.ParseGroupVersion(apiVersion)
	if err != nil || gv.String() != apiVersion {
		return false
	}
	if len(validation.IsDNS1035Label(gv.Version)) > 0 {
		return false
	}
	return gv.Group == "" || len(validation.IsDNS1123Subdomain(gv.Group)) == 0
}

// CheckKind returns what is wrong with the name of a kind.
func CheckKind(kind string) []string {
	if len(validation.IsDNS1035Label(strings.ToLower(kind))) > 0 {
		return []string{`must be the name of a kind, such as "Deployment"`}
	}
	return nil
}
