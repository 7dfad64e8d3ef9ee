package validation

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	placementpkg "github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// The limits in this file are on what a spec makes the server do. A stored Bundle may be past
// one, so each lets an update pass that leaves the Bundle no further past it than it was.

const (
	// MaxRevisionHistory bounds spec.revisionHistoryLimit.
	MaxRevisionHistory = 100
	// maxSelectorTerms bounds the labels and values in all of a spec's selectors, because each is tried on every
	// member.
	maxSelectorTerms = 4 * MaxMembers
)

// TooHeavy is the error for content that weighs more than manifest.MaxWeight. path is that of the content.
func TooHeavy(path *field.Path) *field.Error {
	return field.Invalid(path.Child("resources"), omitted, template.ErrTooHeavy.Error())
}

// weigh refuses content that would take too much memory to parse, and else charges for parsing it.
func weigh(meter *budget.Meter, c, old *v1alpha1.Content, path *field.Path) *field.Error {
	weight := manifest.WeighContent(c)
	if weight > manifest.MaxWeight && weight > manifest.WeighContent(old) {
		return TooHeavy(path)
	}
	if err := meter.Charge(weight); err != nil {
		return field.Invalid(path, omitted, err.Error())
	}
	return nil
}

func historyLimit(limit, old *int32, path *field.Path) field.ErrorList {
	tooHigh := limit != nil && *limit > MaxRevisionHistory
	if tooHigh && (old == nil || *limit > *old) {
		return field.ErrorList{field.Invalid(path, *limit, fmt.Sprintf("may be at most %d", MaxRevisionHistory))}
	}
	return atLeast(limit, 0, path)
}

func selectorTerms(s *v1alpha1.BundleSpec) int {
	terms := placementpkg.Terms(s.Placement.MemberSelector)
	for i := range s.Placement.Preferences {
		terms += placementpkg.Terms(s.Placement.Preferences[i].MemberSelector)
	}
	for i := range s.Overrides {
		terms += placementpkg.Terms(s.Overrides[i].MemberSelector)
	}
	for i := range s.FromHost {
		terms += placementpkg.Terms(v1alpha1.MemberSelector{ClusterSelector: s.FromHost[i].ClusterSelector})
	}
	for i := range s.Sources {
		for _, folder := range s.Sources[i].Folders {
			terms += placementpkg.Terms(folder.MemberSelector)
		}
	}
	for i := range s.Charts {
		terms += placementpkg.Terms(s.Charts[i].MemberSelector)
		for _, value := range s.Charts[i].ValuesFrom {
			terms += placementpkg.Terms(value.MemberSelector)
		}
		for _, entry := range s.Charts[i].MemberValues {
			terms += placementpkg.Terms(entry.MemberSelector)
		}
	}
	for _, rule := range s.Replicas {
		for _, weight := range rule.Weights {
			terms += placementpkg.Terms(weight.MemberSelector)
		}
	}
	if s.Rollout != nil {
		for i := range s.Rollout.Stages {
			terms += placementpkg.Terms(s.Rollout.Stages[i].MemberSelector)
		}
	}
	return terms
}

func selectorSize(s, old *v1alpha1.BundleSpec) field.ErrorList {
	terms := selectorTerms(s)
	if terms > maxSelectorTerms && terms > selectorTerms(old) {
		return field.ErrorList{field.Invalid(specPath, omitted, fmt.Sprintf(
			"its clusterSelectors may hold at most %d labels and values in all, and hold %d", maxSelectorTerms, terms))}
	}
	return nil
}

// trial renders a valid spec for a made-up member, and refuses it if that exceeds a limit. It consumes the manifests.
func trial(meter *budget.Meter, s *v1alpha1.BundleSpec, manifests []manifest.Manifest) *field.Error {
	if len(s.Overrides) == 0 && !s.Substitute {
		return template.CheckMatches(manifests, nil, s.Drift.Ignore, specPath)
	}
	paths := make([]*field.Path, len(manifests))
	ids := make([]manifest.ID, len(manifests))
	for i, m := range manifests {
		paths[i] = m.Path
		ids[i] = m.ID
	}
	input := template.Input{Content: &s.Content, Ignore: s.Drift.Ignore, Meter: meter}
	compiled, err := template.CompileParsed(input, manifests)
	if invalid, ok := errors.AsType[*field.Error](err); ok {
		return invalid
	}
	if err == nil {
		err = compiled.Try(meter, s.Overrides)
	}
	failure, ofObject := errors.AsType[*template.Error](err)
	switch {
	case err == nil:
		return nil
	case !ofObject:
		return field.Invalid(specPath, omitted, err.Error())
	case len(s.Overrides) > 0:
		return field.Invalid(specPath.Child("overrides"), omitted, err.Error())
	}
	return field.Invalid(paths[slices.Index(ids, failure.ID)], omitted, failure.Err.Error())
}

// exceededAlready reports whether a stored Bundle fails the trial.
func exceededAlready(meter *budget.Meter, old *v1alpha1.Bundle) bool {
	if weigh(meter, &old.Spec.Content, &v1alpha1.Content{}, specPath) != nil {
		return true
	}
	manifests, _ := parse(&old.Spec.Content, old.Namespace, specPath)
	return trial(meter, &old.Spec, manifests) != nil
}
