package validation

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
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
		oneOf(s.Type, specPath.Child("type"), v1alpha1.IntegrationChartRepository, v1alpha1.IntegrationPrometheus,
			v1alpha1.IntegrationWebhook, v1alpha1.IntegrationSlack,
			v1alpha1.IntegrationGitRepository, v1alpha1.IntegrationRegistry),
		commitStatus(s, specPath.Child("commitStatus")),
		integrationURL(s, specPath.Child("url")),
		labelSelector(s.NamespaceSelector, specPath.Child("namespaceSelector")),
		notifyPolicy(s, specPath.Child("notify")),
	)
	if s.PlainHTTP && !strings.HasPrefix(s.URL, integration.SchemeOCI+"://") {
		errs = append(errs, field.Forbidden(specPath.Child("plainHTTP"), "may be set only with an oci:// url"))
	}
	if s.SecretRef != nil {
		at := specPath.Child("secretRef", "name")
		errs = append(errs, required(s.SecretRef.Name, validation.IsDNS1123Subdomain, at)...)
	}
	return errs
}

// integrationURL does not quote the value, which may be a secret.
func integrationURL(s *v1alpha1.IntegrationSpec, path *field.Path) field.ErrorList {
	isOCI := strings.HasPrefix(s.URL, integration.SchemeOCI+"://")
	switch {
	case s.Type == v1alpha1.IntegrationChartRepository:
		return repositoryURL(s.URL, path)
	case s.Type == v1alpha1.IntegrationRegistry && !isOCI:
		return field.ErrorList{field.Invalid(path, omitted, "must begin with oci://")}
	case s.Type == v1alpha1.IntegrationGitRepository && isOCI:
		return field.ErrorList{field.Invalid(path, omitted, "may begin with oci:// only for the type Registry")}
	case s.Type == v1alpha1.IntegrationRegistry || s.Type == v1alpha1.IntegrationGitRepository:
		return sourceURL(s.URL, path)
	case s.URL == "" && s.SecretRef == nil:
		return field.ErrorList{field.Required(path, "unless the Secret of secretRef has it")}
	case s.URL == "":
		return nil
	}
	if _, err := integration.ParseEndpoint(s.URL); err != nil {
		return field.ErrorList{field.Invalid(path, omitted, err.Error())}
	}
	return nil
}

func commitStatus(s *v1alpha1.IntegrationSpec, path *field.Path) field.ErrorList {
	switch {
	case s.CommitStatus == "":
		return nil
	case s.Type != v1alpha1.IntegrationGitRepository:
		return field.ErrorList{field.Forbidden(path, "may be set only for a GitRepository")}
	case s.SecretRef == nil:
		return field.ErrorList{field.Forbidden(path, "needs a secretRef, with a token that may mark commits")}
	}
	return oneOf(s.CommitStatus, path, v1alpha1.ForgeGitHub, v1alpha1.ForgeGitLab, v1alpha1.ForgeGitea)
}

var notificationEvents = []v1alpha1.NotificationEvent{
	v1alpha1.NotifyStalled, v1alpha1.NotifyRecovered, v1alpha1.NotifyAwaitingApproval, v1alpha1.NotifyRolledBack,
	v1alpha1.NotifyComplete, v1alpha1.NotifyEmergency, v1alpha1.NotifyMemberDown, v1alpha1.NotifyMemberUp,
	v1alpha1.NotifySourceDown, v1alpha1.NotifySourceUp,
}

func notifyPolicy(s *v1alpha1.IntegrationSpec, path *field.Path) field.ErrorList {
	switch {
	case s.Notify == nil:
		return nil
	case s.Type != v1alpha1.IntegrationWebhook && s.Type != v1alpha1.IntegrationSlack:
		return field.ErrorList{field.Forbidden(path, "may be set only for a Webhook or Slack")}
	}
	seen := sets.New[string]()
	checkEvent := func(event v1alpha1.NotificationEvent, path *field.Path) field.ErrorList {
		return append(unique(seen, string(event), path), oneOf(event, path, notificationEvents...)...)
	}
	return slices.Concat(
		labelSelector(s.Notify.BundleSelector, path.Child("bundleSelector")),
		each(s.Notify.Events, maxItems, path.Child("events"), checkEvent),
	)
}
