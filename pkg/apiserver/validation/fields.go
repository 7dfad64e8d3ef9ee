package validation

import (
	"slices"
	"strconv"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// syntax returns what is wrong with a text.
type syntax func(string) []string

// atMost is the syntax of a text of up to some bytes. Only one that is short enough is held to the further rules.
func atMost(bytes int, rules ...syntax) syntax {
	return func(text string) (problems []string) {
		if len(text) > bytes {
			return []string{validation.MaxLenError(bytes)}
		}
		for _, rule := range rules {
			problems = append(problems, rule(text)...)
		}
		return problems
	}
}

var isName = atMost(MaxNameLength, validation.IsDNS1123Subdomain)

func objectMeta(meta *metav1.ObjectMeta, namespaced bool) field.ErrorList {
	return apivalidation.ValidateObjectMeta(meta, namespaced, func(name string, prefix bool) []string {
		if prefix {
			return apivalidation.NameIsDNSSubdomain(name, prefix)
		}
		return isName(name)
	}, field.NewPath("metadata"))
}

func optional(value string, check syntax, path *field.Path) field.ErrorList {
	if value == "" {
		return nil
	}
	var errs field.ErrorList
	for _, problem := range check(value) {
		errs = append(errs, field.Invalid(path, value, problem))
	}
	return errs
}

func required(value string, check syntax, path *field.Path) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	return optional(value, check, path)
}

func oneOf[T ~string](value T, path *field.Path, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, string(value), allowed)}
}

func atLeast[T int32 | int64](value *T, least T, path *field.Path) field.ErrorList {
	if value == nil || *value >= least {
		return nil
	}
	return field.ErrorList{field.Invalid(path, *value, "must be at least "+strconv.FormatInt(int64(least), 10))}
}

func positiveDuration(d *metav1.Duration, path *field.Path) field.ErrorList {
	if d == nil || d.Duration > 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, d.Duration.String(), "must be greater than zero")}
}

func numberOrPercent(value *intstr.IntOrString, path *field.Path) field.ErrorList {
	if value == nil {
		return nil
	}
	if value.Type == intstr.Int {
		return atLeast(&value.IntVal, 0, path)
	}
	digits, isPercent := strings.CutSuffix(value.StrVal, "%")
	percent, err := strconv.ParseUint(digits, 10, 8)
	wellFormed := value.Type == intstr.String && isPercent && err == nil
	if !wellFormed || percent > 100 {
		return field.ErrorList{field.Invalid(path, value.StrVal,
			`must be a number, or a percentage from "0%" to "100%"`)}
	}
	return nil
}

// unique reports a key that was seen before, and remembers it.
func unique(seen sets.Set[string], key string, path *field.Path) field.ErrorList {
	if seen.Has(key) {
		return field.ErrorList{field.Duplicate(path, key)}
	}
	seen.Insert(key)
	return nil
}

func distinct(values []string, limit int, check syntax, path *field.Path) field.ErrorList {
	seen := sets.New[string]()
	return each(values, limit, path, func(value string, path *field.Path) field.ErrorList {
		return append(required(value, check, path), unique(seen, value, path)...)
	})
}

func labelSelector(selector *metav1.LabelSelector, path *field.Path) field.ErrorList {
	if selector == nil {
		return nil
	}
	if terms := len(selector.MatchLabels) + len(selector.MatchExpressions); terms > maxItems {
		return field.ErrorList{field.TooMany(path, terms, maxItems)}
	}
	for i, expression := range selector.MatchExpressions {
		if len(expression.Values) > MaxMembers {
			at := path.Child("matchExpressions").Index(i).Child("values")
			return field.ErrorList{field.TooMany(at, len(expression.Values), MaxMembers)}
		}
	}
	return metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path)
}

func memberSelector(s v1alpha1.MemberSelector, path *field.Path) field.ErrorList {
	switch {
	case len(s.Clusters) == 0 && s.ClusterSelector == nil:
		return field.ErrorList{field.Required(path,
			"needs clusters or clusterSelector; clusterSelector: {} is every member")}
	case len(s.Clusters) > 0 && s.ClusterSelector != nil:
		return field.ErrorList{field.Forbidden(path.Child("clusterSelector"), "may not be set together with clusters")}
	}
	return append(distinct(s.Clusters, MaxMembers, isName, path.Child("clusters")),
		labelSelector(s.ClusterSelector, path.Child("clusterSelector"))...)
}

// optionalMembers checks a selector that may be left out, to choose all members.
func optionalMembers(s v1alpha1.MemberSelector, path *field.Path) field.ErrorList {
	if !template.IsSet(s) {
		return nil
	}
	return memberSelector(s, path)
}

// EmptyClusters refuses "clusters: []" where no selector means all members. Encoding drops an empty list, and a
// comparison overlooks it, so this must see the content as it was first decoded.
func EmptyClusters(c *v1alpha1.Content) field.ErrorList {
	var errs field.ErrorList
	check := func(s v1alpha1.MemberSelector, path *field.Path) {
		if s.Clusters != nil && !template.IsSet(s) {
			errs = append(errs, field.Required(path.Child("clusters"),
				"needs at least one member; leave it out to choose all, or remove the entry to choose none"))
		}
	}
	for i := range c.Sources {
		for n, folder := range c.Sources[i].Folders {
			check(folder.MemberSelector, specPath.Child("sources").Index(i).Child("folders").Index(n))
		}
	}
	for i := range c.Charts {
		path := specPath.Child("charts").Index(i)
		check(c.Charts[i].MemberSelector, path)
		for n, value := range c.Charts[i].ValuesFrom {
			check(value.MemberSelector, path.Child("valuesFrom").Index(n))
		}
	}
	return capped(errs)
}

func target(t v1alpha1.Target, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		optional(t.Kind, manifest.CheckKind, path.Child("kind")),
		optional(t.Namespace, validation.IsDNS1123Label, path.Child("namespace")),
		optional(t.Name, isObjectName, path.Child("name")),
	)
	if t.Group != nil {
		errs = append(errs, optional(*t.Group, validation.IsDNS1123Subdomain, path.Child("group"))...)
	}
	return errs
}

func deletionPolicy(policy v1alpha1.DeletionPolicy, path *field.Path) field.ErrorList {
	return oneOf(policy, path, v1alpha1.DeletionDelete, v1alpha1.DeletionOrphan)
}

func taintEffect(effect v1alpha1.TaintEffect, path *field.Path) field.ErrorList {
	return oneOf(effect, path, v1alpha1.TaintEffectNoSchedule, v1alpha1.TaintEffectNoExecute)
}

func conditions(list []metav1.Condition, path *field.Path) field.ErrorList {
	if len(list) > maxItems {
		return field.ErrorList{field.TooMany(path, len(list), maxItems)}
	}
	return metavalidation.ValidateConditions(list, path)
}
