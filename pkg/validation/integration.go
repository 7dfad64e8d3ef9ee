package validation

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/flotilla-dev/flotilla/pkg/integration"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// Integration checks a new Integration.
func Integration(i *v1alpha1.Integration) field.ErrorList {
	return capped(append(objectMeta(&i.ObjectMeta, false), integrationSpec(&i.Spec)...))
}

// IntegrationUpdate checks the spec of an Integration, if it changes.
func IntegrationUpdate(i, old *v1alpha1.Integration) field.ErrorList {
	if equality.Semantic.DeepEqual(i.Spec, old.Spec) {
		return nil
	}
	return capped(integrationSpec(&i.Spec))
}

// IntegrationStatus checks the status of an Integration.
func IntegrationStatus(s *v1alpha1.IntegrationStatus) field.ErrorList {
	return capped(conditions(s.Conditions, statusPath.Child("conditions")))
}

func integrationSpec(s *v1alpha1.IntegrationSpec) field.ErrorList {
	errs := slices.Concat(
		oneOf(s.Type, specPath.Child("type"), v1alpha1.IntegrationChartRepository),
		repositoryURL(s.URL, specPath.Child("url")),
		labelSelector(s.NamespaceSelector, specPath.Child("namespaceSelector")),
	)
	if s.PlainHTTP && !strings.HasPrefix(s.URL, integration.SchemeOCI+"://") {
		errs = append(errs, field.Forbidden(specPath.Child("plainHTTP"), "may be set only with an oci:// url"))
	}
	if s.SecretRef != nil {
		errs = append(errs, required(s.SecretRef.Name, validation.IsDNS1123Subdomain, specPath.Child("secretRef", "name"))...)
	}
	return errs
}
