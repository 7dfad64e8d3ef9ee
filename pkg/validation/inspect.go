package validation

import (
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// TreeOptions returns what is wrong with the query for a tree.
func TreeOptions(o *v1alpha1.TreeOptions) field.ErrorList {
	return requiredName("member", o.Member, validation.IsDNS1123Subdomain)
}

// LogOptions returns what is wrong with the query for a log of a Bundle in a namespace, or with "" of a ClusterBundle.
func LogOptions(o *v1alpha1.LogOptions, namespace string) field.ErrorList {
	errs := append(requiredName("member", o.Member, validation.IsDNS1123Subdomain), requiredName("pod", o.Pod, validation.IsDNS1123Subdomain)...)
	if namespace == "" {
		errs = append(errs, requiredName("podNamespace", o.PodNamespace, validation.IsDNS1123Label)...)
	} else if o.PodNamespace != "" && o.PodNamespace != namespace {
		errs = append(errs, field.Invalid(field.NewPath("podNamespace"), o.PodNamespace, "a Bundle has pods only in its own namespace"))
	}
	if o.Container != "" {
		errs = append(errs, requiredName("container", o.Container, validation.IsDNS1123Label)...)
	}
	if o.SinceSeconds != nil && o.SinceTime != nil {
		errs = append(errs, field.Forbidden(field.NewPath("sinceTime"), "cannot go with sinceSeconds"))
	}
	if o.SinceSeconds != nil && *o.SinceSeconds < 1 {
		errs = append(errs, field.Invalid(field.NewPath("sinceSeconds"), *o.SinceSeconds, "must be at least 1"))
	}
	if o.TailLines != nil && *o.TailLines < 0 {
		errs = append(errs, field.Invalid(field.NewPath("tailLines"), *o.TailLines, "must not be negative"))
	}
	if o.LimitBytes != nil && *o.LimitBytes < 1 {
		errs = append(errs, field.Invalid(field.NewPath("limitBytes"), *o.LimitBytes, "must be at least 1"))
	}
	return errs
}

func requiredName(parameter, value string, check func(string) []string) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(field.NewPath(parameter), "")}
	} else if problems := check(value); len(problems) > 0 {
		return field.ErrorList{field.Invalid(field.NewPath(parameter), value, problems[0])}
	}
	return nil
}
