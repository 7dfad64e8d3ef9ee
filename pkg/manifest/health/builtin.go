package health

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// staticKinds lists, by group, the kinds that have nothing to wait for. A load
// balancer's address is not waited for: many clusters never assign one.
var staticKinds = map[string][]string{
	"": {"ConfigMap", "Endpoints", "LimitRange", "PodTemplate", "ResourceQuota", "Secret", "Service", "ServiceAccount"},
	"admissionregistration.k8s.io": {
		"MutatingWebhookConfiguration", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	"autoscaling":               {"HorizontalPodAutoscaler"},
	"batch":                     {"CronJob"},
	"discovery.k8s.io":          {"EndpointSlice"},
	"networking.k8s.io":         {"Ingress", "IngressClass", "NetworkPolicy"},
	"node.k8s.io":               {"RuntimeClass"},
	"policy":                    {"PodDisruptionBudget"},
	"rbac.authorization.k8s.io": {"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"},
	"scheduling.k8s.io":         {"PriorityClass"},
	"storage.k8s.io":            {"CSIDriver", "StorageClass"},
}

// static is true of Flotilla's own kinds too. A delivered Bundle reports on itself, and one
// that waits for an approval must not hold up the commit that follows.
func static(kind schema.GroupKind) bool {
	return manifest.OwnKind(kind) || slices.Contains(staticKinds[kind.Group], kind.Kind)
}

// judgeBuiltIn follows kstatus, except where that calls an object current before it runs, or reads the clock.
func judgeBuiltIn(kind schema.GroupKind, object map[string]any) Verdict {
	switch kind {
	case manifest.Job:
		return judgeJob(object)
	case schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}:
		if available := condition(object, "Available"); available["status"] != "True" {
			return progressing("not available: %s", explain(available))
		}
		return Verdict{}
	case schema.GroupKind{Kind: "Pod"}:
		if manifest.Text(object, "status", "phase") == "Failed" {
			return Verdict{State: Failed, Message: "the Pod failed: " + explain(manifest.Map(object, "status"))}
		}
		if crashLoops(object) {
			return Verdict{State: Failed, Message: keepsExiting}
		}
		if scheduled := condition(object, "PodScheduled"); scheduled["status"] == "False" {
			return progressing("not scheduled: %s", explain(scheduled))
		}
	case schema.GroupKind{Kind: "ReplicationController"}:
		return judgeReplicas(object)
	case schema.GroupKind{Group: "apps", Kind: "StatefulSet"}:
		if manifest.Text(object, "spec", "updateStrategy", "type") == "OnDelete" {
			return judgeReplicas(object)
		}
	case schema.GroupKind{Group: "apps", Kind: "DaemonSet"}:
		if manifest.Text(object, "spec", "updateStrategy", "type") == "OnDelete" {
			return judgeDaemons(manifest.Map(object, "status"))
		}
	case schema.GroupKind{Group: "apps", Kind: "Deployment"}:
		if manifest.Map(object, "spec")["paused"] == true {
			return judgeReplicas(object)
		}
		// The controller leaves this condition as it is until the next revision makes some progress.
		c := condition(object, "Progressing")
		if c["reason"] == "ProgressDeadlineExceeded" && predatesApply(object, c) {
			return progressing("it has made no progress since it was last changed")
		}
	case manifest.Claim:
		if mayAwaitPod(object) {
			return Verdict{State: Progressing, Message: "the claim is not Bound", ReadyIf: ClassBindsLate}
		}
	}
	return judgeByKStatus(kind, object)
}

// mayAwaitPod reports whether a claim may be Pending only because no pod uses it yet.
func mayAwaitPod(claim map[string]any) bool {
	pending := manifest.Text(claim, "status", "phase") == "Pending"
	hasClass := manifest.Text(claim, "spec", "storageClassName") != ""
	hasVolume := manifest.Text(claim, "spec", "volumeName") != ""
	// The scheduler names a node once a pod needs the volume.
	hasNode := manifest.Text(claim, "metadata", "annotations", "volume.kubernetes.io/selected-node") != ""
	return pending && hasClass && !hasVolume && !hasNode
}

func judgeByKStatus(kind schema.GroupKind, object map[string]any) Verdict {
	// The items of a list come without their type, which kstatus goes by.
	typed := &unstructured.Unstructured{Object: map[string]any{
		"metadata": object["metadata"], "spec": object["spec"], "status": object["status"],
	}}
	typed.SetGroupVersionKind(kind.WithVersion("v1"))
	result, err := status.Compute(typed)
	switch {
	case err != nil:
		return progressing("its status is not of the usual form, so it needs a check in spec.health: %v", err)
	case result.Status == status.CurrentStatus:
		return Verdict{}
	case result.Status == status.FailedStatus:
		return Verdict{State: Failed, Message: result.Message}
	}
	// A quota or an admission policy that refuses the pods shows only here.
	if failure := condition(object, "ReplicaFailure"); failure["status"] == "True" {
		return progressing("%s: %s", result.Message, explain(failure))
	}
	return Verdict{State: Progressing, Message: result.Message}
}

func judgeJob(job map[string]any) Verdict {
	if failed := condition(job, "Failed"); failed["status"] == "True" {
		return Verdict{State: Failed, Message: "the Job failed: " + explain(failed)}
	}
	// A suspended Job is as it was declared, and would never complete.
	if condition(job, "Complete")["status"] == "True" || manifest.Map(job, "spec")["suspend"] == true {
		return Verdict{}
	}
	return progressing("the Job has not completed")
}

// JudgeRun returns the verdict on a Job or a Pod that others wait for. It is Ready only once it has succeeded.
func JudgeRun(kind schema.GroupKind, object map[string]any) Verdict {
	verdict := discreet(judgeBuiltIn(kind, object), kind, object)
	switch {
	case kind == manifest.Job && verdict.State == Ready && condition(object, "Complete")["status"] != "True":
		return progressing("the Job is suspended")
	case kind == manifest.Job || manifest.Text(object, "status", "phase") == "Failed":
		return verdict
	case manifest.Text(object, "status", "phase") == "Succeeded":
		return Verdict{}
	}
	annotation := manifest.Text(object, "metadata", "annotations", v1alpha1.AnnotationConfidential)
	confidential := manifest.ParseFields(annotation)
	return progressing("%s", cmp.Or(ExplainPod(object, confidential.Quotable()), "the Pod has not succeeded"))
}

func judgeReplicas(workload map[string]any) Verdict {
	wanted, set := manifest.Map(workload, "spec")["replicas"].(int64)
	if !set {
		wanted = 1
	}
	if ready, _ := manifest.Map(workload, "status")["readyReplicas"].(int64); ready < wanted {
		return progressing("Ready: %d/%d", ready, wanted)
	}
	return Verdict{}
}

func judgeDaemons(status map[string]any) Verdict {
	wanted, _ := status["desiredNumberScheduled"].(int64)
	ready, _ := status["numberReady"].(int64)
	if ready < wanted || status["observedGeneration"] == nil {
		return progressing("Ready: %d/%d", ready, wanted)
	}
	return Verdict{}
}

func condition(object map[string]any, conditionType string) map[string]any {
	for _, c := range manifest.Maps(object, "status", "conditions") {
		if c["type"] == conditionType {
			return c
		}
	}
	return nil
}

func explain(condition map[string]any) string {
	return cmp.Or(manifest.Text(condition, "message"), manifest.Text(condition, "reason"), "no reason is given yet")
}
