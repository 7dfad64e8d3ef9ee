package drift

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

//go:embed controllers.yaml
var controllersYAML []byte

// knownControllers is the content of controllers.yaml.
type knownControllers struct {
	Autoscalers []metav1.GroupKind `json:"autoscalers"`
	Controllers []controller       `json:"controllers"`
}

type controller struct {
	Name     string   `json:"name"`
	Managers []string `json:"managers"`
	// Fields has JSON pointers by kind and group.
	Fields map[string][]string `json:"fields"`
}

var known = sync.OnceValue(func() (content knownControllers) {
	if err := yaml.UnmarshalStrict(controllersYAML, &content); err != nil {
		panic(fmt.Sprintf("controllers.yaml: %v", err))
	}
	return content
})

// Autoscalers returns the kinds whose objects scale the workload that their spec.scaleTargetRef names.
func Autoscalers() []metav1.GroupKind { return known().Autoscalers }

// IsController reports whether a field manager is that of a known controller which keeps some fields of the kind.
func IsController(kind schema.GroupKind, manager string) bool {
	return slices.ContainsFunc(known().Controllers, func(c controller) bool {
		return slices.Contains(c.Managers, manager) && c.Fields[kind.String()] != nil
	})
}

// Kept is what known controllers keep of a live object.
type Kept struct {
	Fields []manifest.Ignored
	// Remember names the controllers whose fields lie within a value that has one owner, such as a Service's selector.
	// An apply that changes the rest of that value ends their claim, so the object has to name them from then on.
	Remember []string
}

// KeptByControllers returns the fields of a live object that known controllers have written.
func KeptByControllers(kind schema.GroupKind, live map[string]any) Kept {
	var kept Kept
	remembered := strings.Split(manifest.Text(live, "metadata", "annotations", v1alpha1.AnnotationSharedWith), ",")
	for _, c := range known().Controllers {
		wasRemembered := slices.Contains(remembered, c.Name)
		remember := wasRemembered
		for _, text := range c.Fields[kind.String()] {
			path, _ := manifest.ParsePointer(text) // The test of the file reads each.
			claims := slices.DeleteFunc(claimsAt(live, ownersOf(live), path), func(claim claim) bool {
				return !slices.Contains(c.Managers, claim.manager)
			})
			if len(claims) > 0 || wasRemembered {
				kept.Fields = append(kept.Fields, manifest.Ignored{Path: path, MatchByName: true})
			}
			remember = remember || slices.ContainsFunc(claims, func(claim claim) bool { return claim.inherited })
		}
		if remember {
			kept.Remember = append(kept.Remember, c.Name)
		}
	}
	return kept
}

// claimsAt returns the claims on the places of a live value that a path matches.
func claimsAt(live any, o owners, path manifest.Pointer) owners {
	if len(path) == 0 {
		return o
	}
	switch value := live.(type) {
	case map[string]any:
		if child, found := value[path[0]]; found {
			return claimsAt(child, o.field(path[0]), path[1:])
		}
	case []any:
		var claims owners
		items := o.list()
		for _, item := range value {
			claims = append(claims, claimsAt(item, items.item(item), path[1:])...)
		}
		return claims
	}
	return nil
}

// Scaled returns the fields of a live object that were last written through its scale subresource.
// A kind has at most one such field.
func Scaled(live map[string]any) []manifest.Ignored {
	var scaled []manifest.Ignored
	for _, entry := range manifest.Maps(live, "metadata", "managedFields") {
		if entry["subresource"] != "scale" {
			continue
		}
		var path manifest.Pointer
		for fields := manifest.Map(entry, "fieldsV1"); len(fields) == 1; {
			element := slices.Collect(maps.Keys(fields))[0]
			path = append(path, strings.TrimPrefix(element, "f:"))
			fields = manifest.Map(fields, element)
		}
		if len(path) > 0 {
			scaled = append(scaled, manifest.Ignored{Path: path})
		}
	}
	return scaled
}

// IsControlled reports whether an extra of a live object may be an autoscaler's or a known controller's.
func (e Extra) IsControlled(kind schema.GroupKind, live map[string]any) bool {
	scaled := slices.ContainsFunc(Scaled(live), func(field manifest.Ignored) bool { return slices.Equal(field.Path, e.Path) })
	return scaled || slices.ContainsFunc(e.Managers(), func(manager string) bool { return IsController(kind, manager) })
}
