package validation

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// TreeOptions returns what is wrong with the query for a tree.
func TreeOptions(o *v1alpha1.TreeOptions) field.ErrorList {
	return required(o.Member, isName, field.NewPath("member"))
}

// LogOptions returns what is wrong with the query for a log of a Bundle in a namespace, or with "" of a ClusterBundle.
func LogOptions(o *v1alpha1.LogOptions, namespace string) field.ErrorList {
	errs := slices.Concat(
		required(o.Member, isName, field.NewPath("member")),
		required(o.Pod, validation.IsDNS1123Subdomain, field.NewPath("pod")),
		optional(o.Container, validation.IsDNS1123Label, field.NewPath("container")),
		atLeast(o.SinceSeconds, 1, field.NewPath("sinceSeconds")),
		atLeast(o.TailLines, 0, field.NewPath("tailLines")),
		atLeast(o.LimitBytes, 1, field.NewPath("limitBytes")),
	)
	if namespace == "" {
		errs = append(errs, required(o.PodNamespace, validation.IsDNS1123Label, field.NewPath("podNamespace"))...)
	} else if o.PodNamespace != "" && o.PodNamespace != namespace {
		errs = append(errs, field.Invalid(field.NewPath("podNamespace"), o.PodNamespace,
			"a Bundle has pods only in its own namespace"))
	}
	if o.SinceSeconds != nil && o.SinceTime != nil {
		errs = append(errs, field.Forbidden(field.NewPath("sinceTime"), "cannot go with sinceSeconds"))
	}
	return errs
}
