package manifest

import (
	"bytes"
	"encoding/json"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

var (
	serverMetadata = []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "selfLink", "managedFields", "ownerReferences", "generateName",
	}
	// A GitOps tool in the member would take an object with its tracking marks for its own, and prune it.
	sourceLabels = []string{
		v1alpha1.LabelHub, "applyset.kubernetes.io/part-of", "argocd.argoproj.io/instance",
		"kustomize.toolkit.fluxcd.io/name", "kustomize.toolkit.fluxcd.io/namespace",
		"helm.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/namespace",
	}
	sourceAnnotations = []string{
		v1alpha1.AnnotationOwner, v1alpha1.AnnotationHash, v1alpha1.AnnotationAdopted,
		v1alpha1.AnnotationCreatedBy, v1alpha1.AnnotationHold, v1alpha1.AnnotationReleasedBy, lastApplied,
		v1alpha1.AnnotationHook, v1alpha1.AnnotationConfidential, v1alpha1.AnnotationSharedWith,
		v1alpha1.AnnotationHelmRelease, v1alpha1.AnnotationChartVersion,
		"deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation",
		"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/installation-id",
		"meta.helm.sh/release-name", "meta.helm.sh/release-namespace", "config.k8s.io/owning-inventory",
	}
	jobLabels = []string{
		"controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name",
	}
)

// Clean removes, in place, what belongs to the cluster that an object was read
// from. A value that a cluster allocates is removed only from an object that has
// a uid: in any other, somebody wrote it on purpose.
func Clean(kind schema.GroupKind, object map[string]any) {
	metadata := Map(object, "metadata")
	if Text(metadata, "uid") != "" {
		delete(metadata, "finalizers")
		cleanAllocated(kind, object)
	}
	delete(object, "status")
	drop(metadata, serverMetadata...)
	drop(Map(metadata, "labels"), sourceLabels...)
	drop(Map(metadata, "annotations"), sourceAnnotations...)
	for _, key := range []string{"labels", "annotations"} {
		if len(Map(metadata, key)) == 0 {
			delete(metadata, key)
		}
	}
}

func cleanAllocated(kind schema.GroupKind, object map[string]any) {
	spec := Map(object, "spec")
	switch kind {
	case Service:
		cleanService(object, spec)
	case Job:
		if spec["manualSelector"] != true {
			delete(spec, "selector")
			drop(Map(spec, "template", "metadata", "labels"), jobLabels...)
			drop(Map(object, "metadata", "labels"), jobLabels...)
		}
	case Claim, volume:
		delete(spec, "volumeName")
		drop(Map(spec, "claimRef"), "uid", "resourceVersion")
		maps.DeleteFunc(Map(object, "metadata", "annotations"), func(key string, _ any) bool {
			return strings.HasPrefix(key, "pv.kubernetes.io/") || strings.HasPrefix(key, "volume.kubernetes.io/") ||
				key == "volume.beta.kubernetes.io/storage-provisioner"
		})
	case serviceAccount:
		delete(object, "secrets")
	case Pod:
		delete(spec, "nodeName")
	case Namespace:
		delete(object, "spec")
	}
}

func cleanService(object, spec map[string]any) {
	drop(spec, "healthCheckNodePort", "ipFamilies")
	if spec["clusterIP"] != "None" {
		drop(spec, "clusterIP", "clusterIPs")
	}
	// A node port that its author chose shows in the record of what was written.
	managedFields := Map(object, "metadata")["managedFields"]
	written, _ := json.Marshal([]any{managedFields, Text(object, "metadata", "annotations", lastApplied)})
	if !bytes.Contains(written, []byte("nodePort")) {
		for _, port := range Maps(spec, "ports") {
			delete(port, "nodePort")
		}
	}
}

func drop(object map[string]any, keys ...string) {
	for _, key := range keys {
		delete(object, key)
	}
}
