package survey

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// madeByCluster reports whether every member would make the object by itself.
func madeByCluster(object *unstructured.Unstructured, all []unstructured.Unstructured) bool {
	if len(object.GetOwnerReferences()) > 0 || object.GetDeletionTimestamp() != nil {
		return true
	}
	name := object.GetName()
	switch object.GroupVersionKind().GroupKind().String() {
	case "ConfigMap":
		return name == "kube-root-ca.crt" || name == "openshift-service-ca.crt" || name == "istio-ca-root-cert"
	case "ServiceAccount":
		return name == "default" && object.Object["imagePullSecrets"] == nil && len(object.GetAnnotations()) == 0
	case "Secret":
		kind := manifest.Text(object.Object, "type")
		return kind == string(corev1.SecretTypeServiceAccountToken) || strings.HasPrefix(kind, "helm.sh/release")
	case "EndpointSlice.discovery.k8s.io":
		return strings.HasSuffix(object.GetLabels()[discoveryv1.LabelManagedBy], "-controller.k8s.io")
	case "Endpoints":
		// Only a Service with no selector has Endpoints that somebody wrote.
		return name == "kubernetes" || !hasServiceWithoutSelector(all, name)
	case "Service":
		return name == "kubernetes" && object.GetNamespace() == corev1.NamespaceDefault
	case "PersistentVolumeClaim":
		return slices.ContainsFunc(all, func(set unstructured.Unstructured) bool { return claimsFor(&set, name) })
	}
	return false
}

func hasServiceWithoutSelector(all []unstructured.Unstructured, name string) bool {
	return slices.ContainsFunc(all, func(object unstructured.Unstructured) bool {
		isTheService := object.GetKind() == "Service" && object.GetName() == name
		return isTheService && len(manifest.Map(object.Object, "spec", "selector")) == 0
	})
}

// ordinal is the number of a StatefulSet's pod, at the end of the name of its claim.
var ordinal = regexp.MustCompile(`-\d+$`)

// claimsFor reports whether the object is a StatefulSet that makes a claim of that name.
func claimsFor(set *unstructured.Unstructured, claim string) bool {
	if set.GetKind() != "StatefulSet" || !ordinal.MatchString(claim) {
		return false
	}
	stem := ordinal.ReplaceAllString(claim, "")
	templates := manifest.Maps(set.Object, "spec", "volumeClaimTemplates")
	return slices.ContainsFunc(templates, func(template map[string]any) bool {
		return stem == manifest.Text(template, "metadata", "name")+"-"+set.GetName()
	})
}

// reasonToLeave says why an object that somebody deployed is not imported, if it is not.
func reasonToLeave(object *unstructured.Unstructured, secrets bool) string {
	kind := object.GroupVersionKind().GroupKind()
	owner := object.GetAnnotations()[v1alpha1.AnnotationOwner]
	switch {
	case owner != "" && object.GetLabels()[v1alpha1.LabelHub] != "":
		return "already part of " + owner
	case kind == manifest.Secret && !secrets:
		return "add --secrets to print Secrets, or keep them in the host and name them in fromHost"
	case finished(object):
		return "what has finished would run again in other members"
	}
	return ""
}

func finished(object *unstructured.Unstructured) bool {
	if object.GetAPIVersion() == "v1" && object.GetKind() == "Pod" {
		phase := corev1.PodPhase(manifest.Text(object.Object, "status", "phase"))
		return phase == corev1.PodSucceeded || phase == corev1.PodFailed
	}
	if object.GroupVersionKind().GroupKind() != manifest.Job {
		return false
	}
	conditions := manifest.Maps(object.Object, "status", "conditions")
	return slices.ContainsFunc(conditions, func(condition map[string]any) bool {
		isFinal := condition["type"] == "Complete" || condition["type"] == "Failed"
		return isFinal && condition["status"] == "True"
	})
}
