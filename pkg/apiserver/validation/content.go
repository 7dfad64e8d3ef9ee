package validation

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/equality"
	apicontent "k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/manifest/health"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// SameContent reports whether two canonical contents are equal.
func SameContent(a, b v1alpha1.Content) bool {
	// Reflection would compare the manifests a byte at a time.
	sameBytes := func(x, y runtime.RawExtension) bool { return bytes.Equal(x.Raw, y.Raw) }
	if !slices.EqualFunc(a.Resources, b.Resources, sameBytes) {
		return false
	}
	if !slices.EqualFunc(a.Charts, b.Charts, sameChart) {
		return false
	}
	a.Resources = nil
	b.Resources = nil
	a.Charts = nil
	b.Charts = nil
	return equality.Semantic.DeepEqual(a, b)
}

func sameChart(a, b v1alpha1.Chart) bool {
	sameArchive := bytes.Equal(a.Archive, b.Archive)
	a.Archive = nil
	b.Archive = nil
	return sameArchive && equality.Semantic.DeepEqual(a, b)
}

// content checks what a Bundle in the namespace delivers, or a ClusterBundle if there is none.
// old is what it replaces, and may be empty.
func content(
	meter *budget.Meter, c, old *v1alpha1.Content, namespace string, path *field.Path,
) ([]manifest.Manifest, field.ErrorList) {
	if errs := Screened(c); errs != nil {
		return nil, errs
	}
	if err := readable(c, path); err != nil {
		return nil, field.ErrorList{err}
	}
	if err := weigh(meter, c, old, path); err != nil {
		return nil, field.ErrorList{err}
	}
	manifests, errs := parse(c, namespace, path)
	if len(manifests)+len(errs)+len(c.FromHost)+len(c.Charts)+len(c.Sources) == 0 {
		errs = append(errs, field.Required(path.Child("resources"),
			"needs at least one object here or in fromHost, or a chart or a source; "+
				"to deliver nothing, delete the Bundle"))
	}
	at := path.Child("defaultNamespace")
	switch {
	case namespace == "":
		errs = append(errs, required(c.DefaultNamespace, validation.IsDNS1123Label, at)...)
	case c.DefaultNamespace != "":
		errs = append(errs, field.Forbidden(at, "a Bundle delivers only to its own namespace"))
	}
	if namespace != "" {
		errs = append(errs, confined(manifests, namespace)...)
	}
	errs = append(errs, hostReferences(meter, c, namespace, manifests, path.Child("fromHost"))...)
	errs = append(errs, order(manifests)...)
	errs = append(errs, EmptyClusters(c)...)
	errs = append(errs, charts(meter, c.Charts, old.Charts, namespace, path.Child("charts"))...)
	errs = append(errs, sources(c, path)...)
	errs = append(errs, images(meter, c, manifests, path.Child("images"))...)
	errs = append(errs, overrides(meter, c, manifests, path)...)
	if len(c.Health) > maxItems {
		return manifests, append(errs, field.TooMany(path.Child("health"), len(c.Health), maxItems))
	}
	errs = append(errs, health.Validate(meter, c.Health, path.Child("health"))...)
	return manifests, append(errs, template.ValidateVariables(meter, c, manifests, path)...)
}

func parse(c *v1alpha1.Content, namespace string, path *field.Path) ([]manifest.Manifest, field.ErrorList) {
	return manifest.Parse(c.Resources, cmp.Or(namespace, c.DefaultNamespace), path.Child("resources"))
}

// confined checks that the objects of a Bundle stay in its namespace.
func confined(manifests []manifest.Manifest, namespace string) field.ErrorList {
	var errs field.ErrorList
	for _, m := range manifests {
		switch m.ID.Namespace {
		case namespace:
		case "":
			errs = append(errs, ClusterScopedKind(m.ID.Kind, m.Path.Child("kind")))
		default:
			errs = append(errs, foreignNamespace(m.ID.Namespace, namespace, m.Path.Child("metadata", "namespace")))
		}
	}
	return errs
}

// ClusterScopedKind is the error for a kind without a namespace in a Bundle.
func ClusterScopedKind(kind string, path *field.Path) *field.Error {
	return field.Invalid(path, kind,
		"is cluster-scoped, and a Bundle delivers only namespaced objects: use a ClusterBundle")
}

func foreignNamespace(namespace, own string, path *field.Path) *field.Error {
	detail := fmt.Sprintf("must be unset or the Bundle's own namespace, %q: use a ClusterBundle for others", own)
	return field.Invalid(path, namespace, detail)
}

func isObjectName(name string) []string {
	if len(name) > 2*validation.DNS1123SubdomainMaxLength {
		return []string{validation.MaxLenError(2 * validation.DNS1123SubdomainMaxLength)}
	}
	return apicontent.IsPathSegmentName(name)
}

// hostName checks the names of a reference.
func hostName(meter *budget.Meter, ref v1alpha1.HostReference, path *field.Path) field.ErrorList {
	isHostName := syntax(isObjectName)
	if template.HasVariable(ref.Name) {
		isHostName = atMost(maxPatternBytes, func(name string) []string {
			if err := template.CheckName(meter, name); err != nil {
				return []string{err.Error()}
			}
			return nil
		})
	}
	errs := append(optional(ref.Name, isHostName, path.Child("name")), optional(ref.As, isObjectName, path.Child("as"))...)
	switch {
	case ref.As != "" && ref.Name == "":
		errs = append(errs, field.Forbidden(path.Child("as"), "may be set only together with name"))
	case template.HasVariable(ref.As):
		errs = append(errs, field.Forbidden(path.Child("as"), "may not hold an expression"))
	}
	return errs
}

// hostID is the identity that the object of a reference has in members. It has no name if that is not always the same.
func hostID(ref v1alpha1.HostReference, defaultNamespace string) manifest.ID {
	group := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group
	id := manifest.ID{Group: group, Kind: ref.Kind, Name: template.DeliveredName(ref)}
	if !manifest.ClusterScoped(id.GroupKind()) {
		id.Namespace = cmp.Or(ref.Namespace, defaultNamespace)
	}
	return id
}

func hostReferences(
	meter *budget.Meter, c *v1alpha1.Content, namespace string, manifests []manifest.Manifest, path *field.Path,
) field.ErrorList {
	if len(c.FromHost) == 0 {
		return nil
	}
	listed := make(map[manifest.ID]*field.Path, len(manifests))
	for _, m := range manifests {
		listed[m.ID] = m.Path
	}
	// Several references may give one name to different members.
	forSome := map[manifest.ID]*field.Path{}
	check := func(ref v1alpha1.HostReference, path *field.Path) field.ErrorList {
		errs := slices.Concat(
			required(ref.APIVersion, manifest.CheckAPIVersion, path.Child("apiVersion")),
			required(ref.Kind, manifest.CheckKind, path.Child("kind")),
			optional(ref.Namespace, validation.IsDNS1123Label, path.Child("namespace")),
			hostName(meter, ref, path),
			labelSelector(ref.ClusterSelector, path.Child("clusterSelector")),
			labelSelector(ref.LabelSelector, path.Child("labelSelector")),
		)
		if template.IsVaryingAutoscaler(ref) {
			errs = append(errs, field.Forbidden(path, "an autoscaler may not have as, clusterSelector or a variable; "+
				"use an override to change it or to omit it for some members"))
		}
		id := hostID(ref, cmp.Or(namespace, c.DefaultNamespace))
		switch {
		case namespace == "" || id.Namespace == namespace:
		case id.Namespace == "":
			errs = append(errs, ClusterScopedKind(ref.Kind, path.Child("kind")))
		default:
			errs = append(errs, foreignNamespace(ref.Namespace, namespace, path.Child("namespace")))
		}
		earlier := listed[id]
		if ref.ClusterSelector == nil {
			earlier = cmp.Or(earlier, forSome[id])
		}
		switch {
		case ref.Name == "" && ref.LabelSelector == nil:
			errs = append(errs, field.Required(path, "needs name or labelSelector"))
		case ref.Name != "" && ref.LabelSelector != nil:
			errs = append(errs, field.Forbidden(path.Child("labelSelector"), "may not be set together with name"))
		case earlier != nil:
			duplicate := field.Duplicate(path, id.String())
			duplicate.Detail = "already listed at " + earlier.String()
			errs = append(errs, duplicate)
		case id.Name == "":
		case ref.ClusterSelector == nil:
			listed[id] = path
		default:
			forSome[id] = path
		}
		return errs
	}
	return each(c.FromHost, maxHostReferences, path, check)
}

func overrides(
	meter *budget.Meter, c *v1alpha1.Content, manifests []manifest.Manifest, path *field.Path,
) field.ErrorList {
	names := sets.New[string]()
	check := func(o v1alpha1.Override, path *field.Path) field.ErrorList {
		return slices.Concat(
			required(o.Name, isName, path.Child("name")),
			unique(names, o.Name, path.Child("name")),
			memberSelector(o.MemberSelector, path),
			overrideTarget(o, path.Child("target")),
			oneOf(o.Type, path.Child("type"),
				v1alpha1.PatchStrategic, v1alpha1.PatchMerge, v1alpha1.PatchJSON, v1alpha1.PatchOmit),
		)
	}
	errs := each(c.Overrides, maxRules, path.Child("overrides"), check)
	if len(errs) > 0 {
		return errs
	}
	return template.ValidateOverrides(meter, c, manifests, path)
}

// overrideTarget keeps a forgotten target from pruning all that the Bundle has in a member.
func overrideTarget(o v1alpha1.Override, path *field.Path) field.ErrorList {
	if o.Type == v1alpha1.PatchOmit && o.Target.Kind == "" && o.Target.Name == "" {
		return field.ErrorList{field.Required(path, "an override of type Omit needs kind or name")}
	}
	return target(o.Target, path)
}

// DeleteDirectives refuses each override whose patch has "$patch: delete" at the top, which leaves out nothing.
// One that the stored Bundle has already may stay, and so may those of a backup. old may be nil.
func DeleteDirectives(b, old *v1alpha1.Bundle) field.ErrorList {
	isRestored := old == nil && b.Annotations[v1alpha1.AnnotationRestore] == v1alpha1.RestoreIncomplete
	if isRestored {
		return nil
	}
	stored := map[string][]byte{}
	if old != nil {
		for _, o := range old.Spec.Overrides {
			stored[o.Name] = o.Patch.Raw
		}
	}
	var errs field.ErrorList
	for i, o := range b.Spec.Overrides {
		if gjson.GetBytes(o.Patch.Raw, "$patch").Str == "delete" && !bytes.Equal(o.Patch.Raw, stored[o.Name]) {
			errs = append(errs, field.Forbidden(specPath.Child("overrides").Index(i).Child("patch"),
				"$patch: delete at the top leaves out no object; use type: Omit, with no patch"))
		}
	}
	return capped(errs)
}
