package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	genericadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/initializer"
	mutatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/mutating"
	validatingpolicy "k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/resourcequota"
	genericquota "k8s.io/apiserver/pkg/quota/v1/generic"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
)

// addQuotaPlugin has the host's ResourceQuotas enforced.
// The plugin comes last, so that no other refuses what it has counted.
func addQuotaPlugin(o *genericoptions.AdmissionOptions) {
	resourcequota.Register(o.Plugins)
	o.RecommendedPluginOrder = append(o.RecommendedPluginOrder, resourcequota.PluginName)
}

// countingObjects configures the quota plugin, which counts the objects of any kind that it has no other rule for.
type countingObjects struct{}

func (countingObjects) Initialize(plugin genericadmission.Interface) {
	if quotas, ok := plugin.(initializer.WantsQuotaConfiguration); ok {
		quotas.SetQuotaConfiguration(genericquota.NewConfiguration(nil, nil))
	}
}

// unusablePlugins returns the admission plugins that watch an API which the host lacks, or does not let the server
// use. With one of them on, the server would never be ready, and every create would hang.
func unusablePlugins(ctx context.Context, host *kubernetes.Clientset) ([]string, error) {
	groupVersion := admissionregistrationv1.SchemeGroupVersion.String()
	list, err := host.ServerResourcesForGroupVersionWithContext(ctx, groupVersion)
	if err != nil {
		return nil, fmt.Errorf("asking the host which admission APIs it serves: %w", err)
	}
	// Each of these plugins is named after the kind that it watches.
	policyPlugins := []string{mutatingpolicy.PluginName, validatingpolicy.PluginName}
	unusable := slices.DeleteFunc(policyPlugins, func(kind string) bool {
		return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind })
	})
	allowed, err := mayEnforceQuotas(ctx, host)
	if err != nil {
		return nil, err
	}
	if !allowed {
		unusable = append(unusable, resourcequota.PluginName)
	}
	return unusable, nil
}

// mayEnforceQuotas reports whether the server has the rights that the quota plugin needs. It logs the first it lacks.
func mayEnforceQuotas(ctx context.Context, host *kubernetes.Clientset) (bool, error) {
	rights := []authorizationv1.ResourceAttributes{
		{Verb: "list", Resource: "resourcequotas"},
		{Verb: "watch", Resource: "resourcequotas"},
		{Verb: "update", Resource: "resourcequotas", Subresource: "status"},
	}
	for _, right := range rights {
		review := &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &right},
		}
		review, err := host.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err != nil {
			return false, fmt.Errorf("asking the host for the server's own rights: %w", err)
		}
		if !review.Status.Allowed {
			klog.InfoS("ResourceQuotas are not enforced, because the server lacks a right in the host; "+
				"upgrade its RBAC and restart it",
				"verb", right.Verb, "resource", right.Resource, "subresource", right.Subresource)
			return false, nil
		}
	}
	return true, nil
}

// withoutParameters keeps the informers of admission policies' parameters out of a factory, so the plugins make their
// own. The server is ready only once all informers of its factory are, and the host may have a policy whose parameters
// the server cannot list.
type withoutParameters struct {
	informers.SharedInformerFactory
}

func (withoutParameters) ForResource(schema.GroupVersionResource) (informers.GenericInformer, error) {
	return nil, errors.New("parameters have informers of their own")
}
