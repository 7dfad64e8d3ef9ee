package room

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

const (
	podCount     corev1.ResourceName = "count/pods"
	limitsPrefix corev1.ResourceName = "limits."
)

// quota is what a ResourceQuota leaves. It is worked out from the pods, because the quota's own status lags behind.
type quota struct {
	// name has the namespace too.
	name   string
	scopes []corev1.ScopedResourceSelectorRequirement
	// left has an entry for each resource that the quota bounds.
	left amounts
}

func newQuota(source *corev1.ResourceQuota) *quota {
	q := &quota{name: source.Namespace + "/" + source.Name, left: amounts{}}
	q.left.add(source.Spec.Hard, 1)
	for _, scope := range source.Spec.Scopes {
		q.scopes = append(q.scopes, corev1.ScopedResourceSelectorRequirement{
			ScopeName: scope, Operator: corev1.ScopeSelectorOpExists,
		})
	}
	if source.Spec.ScopeSelector != nil {
		q.scopes = append(q.scopes, source.Spec.ScopeSelector.MatchExpressions...)
	}
	return q
}

// covers reports whether a pod counts towards the quota.
func (q *quota) covers(pod *corev1.Pod) bool {
	for _, scope := range q.scopes {
		if !inScope(pod, scope) {
			return false
		}
	}
	return true
}

func inScope(pod *corev1.Pod, scope corev1.ScopedResourceSelectorRequirement) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return isBestEffort(pod)
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !isBestEffort(pod)
	case corev1.ResourceQuotaScopePriorityClass:
		return hasPriorityClass(pod.Spec.PriorityClassName, scope)
	}
	return false
}

func hasPriorityClass(class string, scope corev1.ScopedResourceSelectorRequirement) bool {
	switch scope.Operator {
	case corev1.ScopeSelectorOpIn:
		return slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpNotIn:
		return !slices.Contains(scope.Values, class)
	case corev1.ScopeSelectorOpDoesNotExist:
		return class == ""
	}
	return class != ""
}

func isBestEffort(pod *corev1.Pod) bool {
	usage := usageOf(pod)
	requested := usage[corev1.ResourceRequestsCPU] + usage[corev1.ResourceRequestsMemory]
	return requested+usage[corev1.ResourceLimitsCPU]+usage[corev1.ResourceLimitsMemory] == 0
}

// usageOf returns what a pod takes of a quota, under each name that a quota can have for it.
func usageOf(pod *corev1.Pod) amounts {
	usage := amounts{corev1.ResourcePods: 1, podCount: 1}
	for name, quantity := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		usage[name] = amountOf(name, quantity)
		usage[corev1.DefaultResourceRequestsPrefix+name] = usage[name]
	}
	for name, quantity := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		usage[limitsPrefix+name] = amountOf(name, quantity)
	}
	return usage
}

// charge takes a pod of another workload off what is left.
func (q *quota) charge(pod *corev1.Pod) {
	if !q.covers(pod) {
		return
	}
	usage := usageOf(pod)
	for name := range q.left {
		q.left[name] -= usage[name]
	}
}

// room returns how many pods like this one the quota admits.
func (q *quota) room(pod *corev1.Pod) int64 {
	usage := usageOf(pod)
	room := int64(math.MaxInt32)
	for name, left := range q.left {
		if lacksSetting(pod, name) {
			return 0
		}
		if usage[name] > 0 {
			room = min(room, left/usage[name])
		}
	}
	return max(room, 0)
}

// lacksSetting reports whether a quota refuses a pod because it bounds CPU or memory, which a container leaves unset.
func lacksSetting(pod *corev1.Pod, bounded corev1.ResourceName) bool {
	text, isLimit := strings.CutPrefix(string(bounded), string(limitsPrefix))
	name := corev1.ResourceName(strings.TrimPrefix(text, corev1.DefaultResourceRequestsPrefix))
	isRequired := name == corev1.ResourceCPU || name == corev1.ResourceMemory
	if !isRequired || resourcehelper.IsPodLevelResourcesSet(pod) {
		return false
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	return slices.ContainsFunc(containers, func(c corev1.Container) bool {
		settings := c.Resources.Requests
		if isLimit {
			settings = c.Resources.Limits
		}
		_, isSet := settings[name]
		return !isSet
	})
}

// applyDefaults gives a pod the requests and limits that the member's API server would, in the same order.
func applyDefaults(pod *corev1.Pod, ranges []corev1.LimitRange) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			defaultResources(&containers[i].Resources, ranges)
		}
	}
	if whole := pod.Spec.Resources; whole != nil {
		ofContainers := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
		whole.Requests = withDefaults(withDefaults(whole.Requests, ofContainers), whole.Limits)
	}
}

func defaultResources(resources *corev1.ResourceRequirements, ranges []corev1.LimitRange) {
	resources.Requests = withDefaults(resources.Requests, resources.Limits)
	for _, limitRange := range ranges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				resources.Limits = withDefaults(resources.Limits, item.Default)
				resources.Requests = withDefaults(resources.Requests, item.DefaultRequest)
			}
		}
	}
}

func withDefaults(list, defaults corev1.ResourceList) corev1.ResourceList {
	if list == nil {
		list = corev1.ResourceList{}
	}
	for name, quantity := range defaults {
		if _, isSet := list[name]; !isSet {
			list[name] = quantity
		}
	}
	return list
}
