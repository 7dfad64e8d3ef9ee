package validation

import (
	"slices"

	apicontent "k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func placement(p v1alpha1.Placement, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		memberSelector(p.MemberSelector, path),
		each(p.Tolerations, maxItems, path.Child("tolerations"), toleration),
		atLeast(p.Count, 1, path.Child("count")),
		distinct(p.SpreadBy, maxItems, apicontent.IsLabelKey, path.Child("spreadBy")),
		positiveDuration(p.FailoverAfter, path.Child("failoverAfter")),
		numberOrPercent(p.MaxWithdrawals, path.Child("maxWithdrawals")),
		preferences(p.Preferences, path.Child("preferences")),
		positiveDuration(p.FailbackAfter, path.Child("failbackAfter")),
	)
	if len(p.SpreadBy) > 0 && p.Count == nil {
		errs = append(errs, field.Required(path.Child("count"), "spreadBy needs it"))
	}
	return errs
}

// maxPreferences bounds the selectors that each candidate is matched against.
const maxPreferences = 16

func preferences(groups []v1alpha1.Preference, path *field.Path) field.ErrorList {
	names := sets.New[string]()
	return each(groups, maxPreferences, path, func(group v1alpha1.Preference, path *field.Path) field.ErrorList {
		return slices.Concat(
			required(group.Name, validation.IsDNS1123Label, path.Child("name")),
			unique(names, group.Name, path.Child("name")),
			memberSelector(group.MemberSelector, path),
		)
	})
}

// preferring refuses preferences and failbackAfter where they could have no effect. path is that of the placement.
func preferring(p v1alpha1.Placement, rules []v1alpha1.ReplicaRule, path *field.Path) field.ErrorList {
	isWeighted := func(rule v1alpha1.ReplicaRule) bool { return rule.Strategy == v1alpha1.ReplicasWeighted }
	switch {
	case len(p.Preferences) > 0 && p.Count == nil && len(rules) == 0:
		return field.ErrorList{field.Forbidden(path.Child("preferences"),
			"needs placement.count or spec.replicas; without either, every candidate gets all of the Bundle")}
	case p.FailbackAfter != nil && len(p.Preferences) == 0 && !slices.ContainsFunc(rules, isWeighted):
		return field.ErrorList{field.Required(path.Child("preferences"),
			"failbackAfter needs it, unless replicas are divided by weight")}
	}
	return nil
}

func toleration(t v1alpha1.Toleration, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		optional(t.Key, apicontent.IsLabelKey, path.Child("key")),
		oneOf(t.Operator, path.Child("operator"), v1alpha1.TolerationEqual, v1alpha1.TolerationExists),
		optional(t.Value, apicontent.IsLabelValue, path.Child("value")),
	)
	if t.Effect != "" {
		errs = append(errs, taintEffect(t.Effect, path.Child("effect"))...)
	}
	if t.Operator == v1alpha1.TolerationEqual && t.Key == "" {
		errs = append(errs, field.Required(path.Child("key"), "unless operator is Exists"))
	}
	if t.Operator == v1alpha1.TolerationExists && t.Value != "" {
		errs = append(errs, field.Forbidden(path.Child("value"), "may not be set when operator is Exists"))
	}
	return errs
}

func replicaRule(rule v1alpha1.ReplicaRule, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		target(rule.Target, path.Child("target")),
		oneOf(rule.Strategy, path.Child("strategy"), v1alpha1.ReplicasWeighted, v1alpha1.ReplicasCapacity),
		positiveDuration(rule.RescheduleAfter, path.Child("rescheduleAfter")),
	)
	if rule.Strategy == v1alpha1.ReplicasCapacity && len(rule.Weights) > 0 {
		return append(errs, field.Forbidden(path.Child("weights"), "may only be set when strategy is Weighted"))
	}
	return append(errs, each(rule.Weights, maxRules, path.Child("weights"), replicaWeight)...)
}

func replicaWeight(w v1alpha1.ReplicaWeight, path *field.Path) field.ErrorList {
	return slices.Concat(
		memberSelector(w.MemberSelector, path),
		atLeast(w.Weight, 0, path.Child("weight")),
		atLeast(&w.Min, 0, path.Child("min")),
		atLeast(w.Max, max(w.Min, 0), path.Child("max")),
	)
}

func rollout(meter *budget.Meter, r *v1alpha1.Rollout, path *field.Path) field.ErrorList {
	if r == nil {
		return nil
	}
	names := sets.New[string]()
	return slices.Concat(
		each(r.Stages, maxItems, path.Child("stages"), func(s v1alpha1.Stage, path *field.Path) field.ErrorList {
			return slices.Concat(
				stage(s, path),
				unique(names, s.Name, path.Child("name")),
				checks(meter, s.Checks, path.Child("checks")),
			)
		}),
		positiveDuration(r.ProgressDeadline, path.Child("progressDeadline")),
		oneOf(r.OnFailure, path.Child("onFailure"), v1alpha1.FailurePause, v1alpha1.FailureRollback),
	)
}

func stage(s v1alpha1.Stage, path *field.Path) field.ErrorList {
	errs := slices.Concat(
		required(s.Name, validation.IsDNS1123Label, path.Child("name")),
		memberSelector(s.MemberSelector, path),
		numberOrPercent(s.MaxUnavailable, path.Child("maxUnavailable")),
	)
	if s.Name == v1alpha1.LastStage {
		errs = append(errs, field.Invalid(path.Child("name"), s.Name, "is the name of the stage of all other members"))
	}
	return append(errs, notNegative(s.Soak, path.Child("soak"))...)
}
