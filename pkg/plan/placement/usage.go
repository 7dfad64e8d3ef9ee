package placement

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
)

// Usage is what a member's nodes offer and what its pods ask for.
type Usage struct {
	Allocatable corev1.ResourceList
	Pods        []PodGroup
}

// PodGroup sums up the pods that have the same namespace and labels.
type PodGroup struct {
	Namespace string
	Labels    map[string]string
	Count     int32
	// Requests is the sum over the pods.
	Requests corev1.ResourceList
}

// Room returns how many of the workload's pods the member fits in all. The
// workload's own pods count as room, so the answer does not change as they start.
func (u *Usage) Room(w Workload) int32 {
	if u == nil {
		return 0
	}
	pods := u.Allocatable.Pods().Value()
	free := make(map[corev1.ResourceName]int64, len(w.Requests))
	for name := range w.Requests {
		free[name] = amount(name, u.Allocatable[name])
	}
	for _, group := range u.Pods {
		if group.Namespace == w.ID.Namespace && w.Selector != nil && w.Selector.Matches(labels.Set(group.Labels)) {
			continue
		}
		pods -= int64(group.Count)
		for name := range free {
			free[name] -= amount(name, group.Requests[name])
		}
	}
	for name, request := range w.Requests {
		if each := amount(name, request); each > 0 {
			pods = min(pods, free[name]/each)
		}
	}
	return int32(min(max(pods, 0), math.MaxInt32))
}

// amount counts as the scheduler does: CPU in thousandths, and the rest in units.
func amount(name corev1.ResourceName, quantity resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}
