// Package room counts how many pods of a workload fit in a member, node by node, as its scheduler would place them.
// It is given the member's objects one at a time, and keeps none of them.
package room

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// maxPodsBytes bounds a description, because each node of a member is matched against it.
const maxPodsBytes = 16 << 10

// Pods describes the pods of a workload. It is text, so that two descriptions can be compared and used as keys.
type Pods string

type description struct {
	Namespace string
	// Selector matches the workload's pods. If it is empty, no pod is known to be the workload's.
	Selector string
	Pod      corev1.PodTemplateSpec
}

// Describe returns the description of the pods that are made from a template.
func Describe(namespace string, selector labels.Selector, pod corev1.PodTemplateSpec) (Pods, error) {
	text, err := json.Marshal(description{Namespace: namespace, Selector: selector.String(), Pod: pod})
	if err != nil {
		return "", fmt.Errorf("describing its pods: %w", err)
	}
	if len(text) > maxPodsBytes {
		return "", fmt.Errorf("the labels, resources, affinity and tolerations of its pods take more than %d KiB",
			maxPodsBytes>>10)
	}
	return Pods(text), nil
}

// Count is what has been found out about one workload in one member.
type Count struct {
	// Room is how many of its pods fit in all. Its own pods count as room, so this does not change as they start.
	Room int32
	// Scheduled is how many of its pods have a node.
	Scheduled int32
	// Updating is true if its pods have more than one controller, as those of a Deployment have in a rolling update.
	Updating bool
	// UnschedulableSince is when the scheduler first refused the oldest of its pods that still have no node.
	// It is zero if there is no such pod.
	UnschedulableSince time.Time
	// Supplies are what the room is made of. They are set only if Room is not 0.
	Supplies []Supply
}

// Own counts the pods that a workload has. That takes only those pods, and says nothing of room.
type Own struct {
	pod      *corev1.Pod
	selector labels.Selector
	count    Count
	// controller is the name of that of the last pod which had one.
	controller string
}

// NewOwn returns a counter that has seen no pod yet.
func NewOwn(pods Pods) (*Own, error) {
	var d description
	if err := json.Unmarshal([]byte(pods), &d); err != nil {
		return nil, fmt.Errorf("reading the description of the pods: %w", err)
	}
	own := &Own{pod: &corev1.Pod{ObjectMeta: d.Pod.ObjectMeta, Spec: d.Pod.Spec}, selector: labels.Nothing()}
	own.pod.Namespace = d.Namespace
	if d.Selector == "" {
		return own, nil
	}
	var err error
	own.selector, err = labels.Parse(d.Selector)
	if err != nil {
		return nil, fmt.Errorf("reading the selector of the pods: %w", err)
	}
	return own, nil
}

// Namespace returns that of the workload.
func (o *Own) Namespace() string { return o.pod.Namespace }

// Selector returns the label selector of the workload's pods, or "" if none is known to be its own.
func (o *Own) Selector() string { return o.selector.String() }

// AddPod counts a pod if it is the workload's, and reports whether it is.
func (o *Own) AddPod(pod *corev1.Pod) bool {
	if pod.Namespace != o.pod.Namespace || !o.selector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	if pod.DeletionTimestamp != nil {
		return true
	}
	if controller := metav1.GetControllerOfNoCopy(pod); controller != nil {
		o.count.Updating = o.count.Updating || o.controller != "" && o.controller != controller.Name
		o.controller = controller.Name
	}
	if pod.Spec.NodeName != "" {
		o.count.Scheduled++
		return true
	}
	refusal := slices.IndexFunc(pod.Status.Conditions, saysUnschedulable)
	if refusal < 0 {
		return true
	}
	since := pod.Status.Conditions[refusal].LastTransitionTime.Time
	if o.count.UnschedulableSince.IsZero() || since.Before(o.count.UnschedulableSince) {
		o.count.UnschedulableSince = since
	}
	return true
}

// Count returns what the pods so far come to.
func (o *Own) Count() Count { return o.count }

func saysUnschedulable(c corev1.PodCondition) bool {
	return c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable
}

// onePerNode reports whether no two pods like this one can share a node.
func onePerNode(pod *corev1.Pod) bool {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.HostPort != 0 || pod.Spec.HostNetwork {
				return true
			}
		}
	}
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	repelsItself := func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err != nil || term.TopologyKey != corev1.LabelHostname {
			return false
		}
		inOwnNamespace := len(term.Namespaces) == 0 && term.NamespaceSelector == nil
		return inOwnNamespace && selector.Matches(labels.Set(pod.Labels))
	}
	terms := pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	return slices.ContainsFunc(terms, repelsItself)
}
