package validation

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	apicontent "k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// MemberCluster checks a new MemberCluster.
func MemberCluster(m *v1alpha1.MemberCluster) field.ErrorList {
	return capped(append(objectMeta(&m.ObjectMeta, false), memberSpec(m.Spec)...))
}

// MemberClusterUpdate checks the spec of a MemberCluster, if it changes.
func MemberClusterUpdate(m, old *v1alpha1.MemberCluster) field.ErrorList {
	if equality.Semantic.DeepEqual(m.Spec, old.Spec) {
		return nil
	}
	return capped(memberSpec(m.Spec))
}

func memberSpec(s v1alpha1.MemberClusterSpec) field.ErrorList {
	taints := sets.New[string]()
	return slices.Concat(
		route(s),
		each(s.Taints, maxItems, specPath.Child("taints"), func(t v1alpha1.Taint, path *field.Path) field.ErrorList {
			return slices.Concat(
				required(t.Key, apicontent.IsLabelKey, path.Child("key")),
				optional(t.Value, apicontent.IsLabelValue, path.Child("value")),
				taintEffect(t.Effect, path.Child("effect")),
				unique(taints, t.Key+":"+string(t.Effect), path),
			)
		}),
		deletionPolicy(s.DeletionPolicy, specPath.Child("deletionPolicy")),
		each(s.Tenants, maxRules, specPath.Child("tenants"), tenant),
		changePolicy(s.Changes, specPath.Child("changes")),
	)
}

// route checks the one field that says how the member is reached.
func route(s v1alpha1.MemberClusterSpec) field.ErrorList {
	reference := specPath.Child("kubeconfigSecretRef")
	source := specPath.Child("source")
	// The default of the key stays behind when a patch removes only the name.
	leftover := optional(s.KubeconfigSecretRef.Key, validation.IsConfigMapKey, reference.Child("key"))
	hasSecret := s.KubeconfigSecretRef.Name != ""
	switch {
	case s.Agent != nil && hasSecret:
		return field.ErrorList{field.Forbidden(specPath.Child("agent"),
			"may not be set together with kubeconfigSecretRef")}
	case s.Source != nil && (hasSecret || s.Agent != nil):
		return field.ErrorList{field.Forbidden(source, "may not be set together with kubeconfigSecretRef or agent")}
	case s.Agent != nil:
		return leftover
	case s.Source != nil:
		return slices.Concat(
			leftover,
			oneOf(s.Source.Kind, source.Child("kind"),
				v1alpha1.SourceCluster, v1alpha1.SourceClusterProfile, v1alpha1.SourceSecret),
			required(s.Source.Namespace, validation.IsDNS1123Label, source.Child("namespace")),
			required(s.Source.Name, validation.IsDNS1123Subdomain, source.Child("name")),
		)
	case !hasSecret:
		return field.ErrorList{field.Required(reference.Child("name"), "unless agent or source is set")}
	}
	return append(required(s.KubeconfigSecretRef.Name, validation.IsDNS1123Subdomain, reference.Child("name")),
		required(s.KubeconfigSecretRef.Key, validation.IsConfigMapKey, reference.Child("key"))...)
}

func tenant(t v1alpha1.Tenant, path *field.Path) field.ErrorList {
	errs := optional(t.ServiceAccountName, validation.IsDNS1123Subdomain, path.Child("serviceAccountName"))
	if t.NamespaceSelector == nil {
		return append(errs, field.Required(path.Child("namespaceSelector"), "{} is every namespace"))
	}
	return append(errs, labelSelector(t.NamespaceSelector, path.Child("namespaceSelector"))...)
}
