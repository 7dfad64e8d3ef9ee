package validation

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func holdsSecretValues(m manifest.Manifest) bool {
	if m.ID.GroupKind() != manifest.Secret {
		return false
	}
	return len(manifest.Map(m.Content, "data")) > 0 || len(manifest.Map(m.Content, "stringData")) > 0
}

// warn returns what is allowed in a Bundle but probably not meant.
func warn(b *v1alpha1.Bundle, manifests []manifest.Manifest) []string {
	var warnings []string
	for _, m := range manifests {
		if repeats := manifest.Repeats(m); repeats != "" {
			warnings = append(warnings, fmt.Sprintf("%s: %s", m.Path, repeats))
		}
		if key := foreignHook(m); key != "" {
			warnings = append(warnings, fmt.Sprintf(
				"%s: %s has no effect on %s; order it with %s, run a Job with %s, or deliver the chart itself",
				m.Path, key, m.ID, v1alpha1.AnnotationWave, v1alpha1.AnnotationRun))
		}
		if holdsSecretValues(m) {
			warnings = append(warnings, fmt.Sprintf(
				"%s: this Bundle, its revisions and its backups store %s; "+
					"keep it in the host and name it in spec.fromHost", m.Path, m.ID))
		}
	}
	listed := func(t v1alpha1.Target) bool {
		if len(b.Spec.Charts)+len(b.Spec.Sources) > 0 {
			// What a chart renders and what a folder holds is not known here, so any target may match.
			return true
		}
		return slices.ContainsFunc(manifests, func(m manifest.Manifest) bool { return m.ID.Matches(t) })
	}
	fromHost := func(t v1alpha1.Target) bool {
		return slices.ContainsFunc(b.Spec.FromHost, func(ref v1alpha1.HostReference) bool {
			id := hostID(ref, cmp.Or(b.Namespace, b.Spec.DefaultNamespace))
			id.Name = cmp.Or(id.Name, t.Name) // A selector may find any name.
			return id.Matches(t)
		})
	}
	unmatched := func(list *field.Path, i int) {
		warnings = append(warnings, list.Index(i).Child("target").String()+": matches no listed object")
	}
	for i, o := range b.Spec.Overrides {
		if !listed(o.Target) && !fromHost(o.Target) {
			unmatched(specPath.Child("overrides"), i)
		}
	}
	for i, rule := range b.Spec.Replicas[:min(len(b.Spec.Replicas), maxRules)] {
		if !listed(rule.Target) {
			unmatched(specPath.Child("replicas"), i)
		}
	}
	for i, rule := range b.Spec.Drift.Ignore[:min(len(b.Spec.Drift.Ignore), maxRules)] {
		if !listed(rule.Target) && !fromHost(rule.Target) {
			unmatched(specPath.Child("drift", "ignore"), i)
		}
	}
	if more := len(warnings) - maxWarnings; more > 0 {
		warnings = append(warnings[:maxWarnings], fmt.Sprintf("and %d more warnings", more))
	}
	return warnings
}
