package validation

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

var specPath = field.NewPath("spec")

// Bundle checks a new Bundle, or a ClusterBundle if it has no namespace.
// Warnings come with the errors, so that the manifests are parsed once.
func Bundle(meter *budget.Meter, b *v1alpha1.Bundle) (errs field.ErrorList, warnings []string) {
	errs = objectMeta(&b.ObjectMeta, b.Namespace != "")
	if manifest.SystemNamespace(b.Namespace) {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "namespace"), b.Namespace,
			"a Bundle may not deliver to a kube-* namespace: use a ClusterBundle"))
	}
	specErrs, warnings := spec(meter, b, nil)
	return capped(append(errs, specErrs...)), warnings
}

// BundleUpdate checks what an update changes. What stays is not checked again,
// so that no rule or limit can keep a stored Bundle from being suspended,
// orphaned or finalized.
func BundleUpdate(meter *budget.Meter, b, old *v1alpha1.Bundle) (errs field.ErrorList, warnings []string) {
	if lostDirective(b, old) {
		const detail = "client-side kubectl apply has dropped a $patch directive on the way here: " +
			"use kubectl apply --server-side"
		return field.ErrorList{field.Invalid(specPath.Child("overrides"), omitted, detail)}, nil
	}
	if empty := EmptyClusters(&b.Spec.Content); len(empty) > 0 {
		return empty, nil
	}
	if !SameDelivery(b.Spec, old.Spec) {
		errs, warnings = spec(meter, b, old)
		return capped(errs), warnings
	}
	errs = deletionPolicy(b.Spec.DeletionPolicy, specPath.Child("deletionPolicy"))
	relabelled := !maps.Equal(b.Labels, old.Labels) || !maps.Equal(b.Annotations, old.Annotations)
	listsGrew := len(b.Finalizers) > len(old.Finalizers) || len(b.OwnerReferences) > len(old.OwnerReferences)
	if relabelled || listsGrew {
		errs = append(errs, bundleSize(b)...)
	}
	return capped(errs), nil
}

// lostDirective reports whether kubectl's record of what it applies has more directives than it sent.
// kubectl takes the directives within an override's patch for its own when it works out what changed.
func lostDirective(b, old *v1alpha1.Bundle) bool {
	const directive = `"$patch":`
	applied := b.Annotations[corev1.LastAppliedConfigAnnotation]
	if applied == old.Annotations[corev1.LastAppliedConfigAnnotation] || Screened(&b.Spec.Content) != nil {
		return false
	}
	missing := strings.Count(applied, directive)
	for _, resource := range b.Spec.Resources {
		missing -= bytes.Count(resource.Raw, []byte(directive))
	}
	for _, override := range b.Spec.Overrides {
		missing -= bytes.Count(override.Patch.Raw, []byte(directive))
	}
	return missing > 0
}

// SameSpec reports whether two specs with canonical content are equal.
func SameSpec(a, b v1alpha1.BundleSpec) bool {
	if !SameContent(a.Content, b.Content) {
		return false
	}
	a.Content = v1alpha1.Content{}
	b.Content = v1alpha1.Content{}
	return equality.Semantic.DeepEqual(a, b)
}

// SameDelivery reports whether two specs differ in nothing but suspend and deletionPolicy.
func SameDelivery(a, b v1alpha1.BundleSpec) bool {
	a.Suspend = b.Suspend
	a.DeletionPolicy = b.DeletionPolicy
	return SameSpec(a, b)
}

// sameRules reports whether two specs have the same rules for replicas and for ignored fields.
func sameRules(a, b *v1alpha1.BundleSpec) bool {
	return equality.Semantic.DeepEqual(a.Replicas, b.Replicas) &&
		equality.Semantic.DeepEqual(a.Drift.Ignore, b.Drift.Ignore)
}

// spec checks the spec of a Bundle. old is nil for a new Bundle.
func spec(meter *budget.Meter, b, old *v1alpha1.Bundle) (errs field.ErrorList, warnings []string) {
	s := &b.Spec
	was := &v1alpha1.BundleSpec{}
	if old != nil {
		was = &old.Spec
	}
	// The size comes first: it is the cheapest way to refuse the most expensive input.
	if errs := bundleSize(b); errs != nil {
		return errs, nil
	}
	var manifests []manifest.Manifest
	contentChanged := old == nil || !SameContent(s.Content, was.Content)
	switch {
	case contentChanged:
		manifests, errs = content(meter, &s.Content, &was.Content, b.Namespace, specPath)
	case !sameRules(s, was):
		if err := weigh(meter, &s.Content, &was.Content, specPath); err != nil {
			return field.ErrorList{err}, nil
		}
		manifests, errs = parse(&s.Content, b.Namespace, specPath)
	}
	errs = slices.Concat(
		errs,
		placement(s.Placement, specPath.Child("placement")),
		preferring(s.Placement, s.Replicas, specPath.Child("placement")),
		each(s.Replicas, maxRules, specPath.Child("replicas"), replicaRule),
		dependencies(b, specPath.Child("dependsOn")),
		followPolicy(s.Follow, specPath.Child("follow")),
		promoteFrom(b, specPath.Child("promoteFrom")),
		rollout(meter, s.Rollout, specPath.Child("rollout")),
		oneOf(s.Adoption, specPath.Child("adoption"),
			v1alpha1.AdoptionNever, v1alpha1.AdoptionIfIdentical, v1alpha1.AdoptionAlways),
		oneOf(s.Drift.Mode, specPath.Child("drift", "mode"), v1alpha1.DriftCorrect, v1alpha1.DriftReport),
		each(s.Drift.Ignore, maxRules, specPath.Child("drift", "ignore"), ignoreRule),
		undeclared(s.Drift.Undeclared, specPath.Child("drift", "undeclared")),
		numberOrPercent(s.MaxPrunes, specPath.Child("maxPrunes")),
		deletionPolicy(s.DeletionPolicy, specPath.Child("deletionPolicy")),
		historyLimit(s.RevisionHistoryLimit, was.RevisionHistoryLimit, specPath.Child("revisionHistoryLimit")),
		selectorSize(s, was),
	)
	nothingToTry := manifests == nil && !contentChanged
	if len(errs) > 0 || nothingToTry {
		return errs, nil
	}
	warnings = warn(b, manifests)
	err := trial(meter, s, manifests)
	switch {
	case err == nil:
	case s.Size() < was.Size() && meter.Err() == nil && exceededAlready(meter, old):
		warnings = append(warnings, err.Error()+"; it is stored because it is smaller than before, but not delivered")
	default:
		errs = field.ErrorList{err}
	}
	return errs, warnings
}

func bundleSize(b *v1alpha1.Bundle) field.ErrorList {
	return storedSize(&v1alpha1.Bundle{ObjectMeta: b.ObjectMeta, Spec: b.Spec}, specPath)
}

func dependencies(b *v1alpha1.Bundle, path *field.Path) field.ErrorList {
	own := manifest.Owner{Namespace: b.Namespace, Name: b.Name}
	kinds := []string{v1alpha1.KindClusterBundle}
	if own.Namespaced() {
		kinds = append(kinds, v1alpha1.KindBundle)
	}
	seen := sets.New[string]()
	return each(b.Spec.DependsOn, maxItems, path, func(d v1alpha1.Dependency, path *field.Path) field.ErrorList {
		errs := slices.Concat(
			required(d.Name, isName, path.Child("name")),
			oneOf(d.Kind, path.Child("kind"), kinds...),
			unique(seen, d.Kind+" "+d.Name, path),
		)
		if d.Kind == own.Kind() && d.Name == own.Name {
			errs = append(errs, field.Invalid(path.Child("name"), d.Name, "a Bundle cannot depend on itself"))
		}
		return errs
	})
}

// protected are the fields by which Flotilla finds an object and knows it for its own.
var protected = []manifest.Pointer{
	{"apiVersion"},
	{"kind"},
	{"metadata", "name"},
	{"metadata", "namespace"},
	{"metadata", "labels", v1alpha1.LabelHub},
	{"metadata", "annotations", v1alpha1.AnnotationOwner},
	{"metadata", "annotations", v1alpha1.AnnotationHash},
	{"metadata", "annotations", v1alpha1.AnnotationAdopted},
}

func ignoreRule(rule v1alpha1.IgnoreRule, path *field.Path) field.ErrorList {
	errs := target(rule.Target, path.Child("target"))
	if len(rule.Paths) == 0 {
		errs = append(errs, field.Required(path.Child("paths"), ""))
	}
	return append(errs, distinct(rule.Paths, maxItems, isIgnorable, path.Child("paths"))...)
}

func isIgnorable(text string) []string {
	pointer, err := manifest.ParsePointer(text)
	if err != nil {
		return []string{err.Error()}
	}
	if len(pointer) > manifest.MaxDepth {
		return []string{manifest.ErrTooDeep.Error()}
	}
	matches := func(segment, key string) bool { return segment == "*" || segment == key }
	for _, p := range protected {
		covers := len(pointer) <= len(p) && slices.EqualFunc(pointer, p[:len(pointer)], matches)
		if covers {
			return []string{"may not cover " + p.String() + ", by which Flotilla recognises the object"}
		}
	}
	return nil
}

func undeclared(policy *v1alpha1.UndeclaredPolicy, path *field.Path) field.ErrorList {
	const maxManagers, longestManager = 16, 128
	if policy == nil {
		return nil
	}
	isPattern := func(pattern string) []string {
		if len(pattern) > longestManager || strings.ContainsAny(pattern, `?[\`) {
			return []string{fmt.Sprintf(
				"must be the name of a field manager of at most %d characters, with no wildcard but *", longestManager)}
		}
		return nil
	}
	return slices.Concat(
		oneOf(policy.Mode, path.Child("mode"),
			v1alpha1.UndeclaredKeep, v1alpha1.UndeclaredReport, v1alpha1.UndeclaredRemove),
		distinct(policy.Managers, maxManagers, isPattern, path.Child("managers")),
	)
}
