package template

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement/room"
)

// PodsIn describes the pods of one workload as a member gets them, with its variables and overrides.
// An error is an *Error, or that of the meter. It is not safe for concurrent use.
type PodsIn func(Member) (room.Pods, error)

// PodsOf returns what describes the pods of a listed workload, or nil if there is no such object.
func (t *Template) PodsOf(meter *budget.Meter, id manifest.ID) PodsIn {
	workload := t.indexOfListed(id)
	if workload < 0 {
		return nil
	}
	// A Rollout can take its pod template from another object of the Bundle.
	source := workload
	if other, found := manifest.TemplateSource(id, t.objects[workload].Body); found && t.indexOfListed(other) >= 0 {
		source = t.indexOfListed(other)
	}
	described := map[*manifest.Object]room.Pods{}
	return func(member Member) (room.Pods, error) {
		object, err := t.objectIn(meter, member, source)
		if err == nil && described[object] == "" {
			described[object], err = describePods(meter, object)
		}
		if meter.Err() != nil {
			return "", meter.Err()
		}
		if err != nil {
			return "", &Error{ID: id, Err: err}
		}
		return described[object], nil
	}
}

func (t *Template) indexOfListed(id manifest.ID) int {
	return slices.IndexFunc(t.objects[:t.listed], func(object *manifest.Object) bool { return object.ID == id })
}

// objectIn renders one object for a member.
func (t *Template) objectIn(meter *budget.Meter, member Member, i int) (*manifest.Object, error) {
	if t.recipes[i] == nil {
		return t.objects[i], nil
	}
	r, err := t.newRendering(meter, member)
	if err != nil {
		return nil, err
	}
	return r.object(i, scaling{}, false)
}

// hugeQuantity finds a value whose digits would take long to work out: 1e-999999999 takes minutes.
var hugeQuantity = regexp.MustCompile(`:"?[^":]*([eE][-+]?[0-9]{3}|[0-9]{41})[^":]*"?[,}]`)

var errHugeQuantity = errors.New(
	"a quantity in the resources of its pods may have at most 40 digits, and an exponent of two")

// describePods reads the pod template at spec.template. A kind that has none takes up only pod slots.
func describePods(meter *budget.Meter, object *manifest.Object) (room.Pods, error) {
	if err := meter.Charge(manifest.Weigh(object.Body)); err != nil {
		return "", err
	}
	workload := object.Content()
	whole := manifest.Map(workload, "spec", "template", "spec")
	// Only what bears on scheduling is kept, so that a new image leaves the description as it is.
	spec := only(whole, "overhead", "resources", "nodeSelector", "affinity", "tolerations", "hostNetwork",
		"priorityClassName", "activeDeadlineSeconds")
	quantities := []any{spec["overhead"], spec["resources"]}
	for _, key := range []string{"containers", "initContainers"} {
		var containers []any
		for _, container := range manifest.Maps(whole, key) {
			containers = append(containers, only(container, "resources", "restartPolicy", "ports"))
			quantities = append(quantities, container["resources"])
		}
		spec[key] = containers
	}
	text, _ := json.Marshal(quantities) // What was decoded from JSON always encodes.
	if hugeQuantity.Match(text) {
		return "", errHugeQuantity
	}
	metadata := only(manifest.Map(workload, "spec", "template", "metadata"), "labels")
	var pod corev1.PodTemplateSpec
	trimmed := map[string]any{"metadata": metadata, "spec": spec}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(trimmed, &pod); err != nil {
		return "", fmt.Errorf("reading the template of its pods: %w", err)
	}
	return room.Describe(object.ID.Namespace, podSelector(workload), pod)
}

// only returns some fields of an object.
func only(object map[string]any, keys ...string) map[string]any {
	kept := map[string]any{}
	for _, key := range keys {
		kept[key] = object[key]
	}
	return kept
}

// podSelector goes by spec.selector where that is a label selector, and else by the labels of the pod template.
func podSelector(workload map[string]any) labels.Selector {
	for _, candidate := range []map[string]any{
		manifest.Map(workload, "spec", "selector"),
		{"matchLabels": manifest.Map(workload, "spec", "template", "metadata", "labels")},
	} {
		var spec metav1.LabelSelector
		if runtime.DefaultUnstructuredConverter.FromUnstructured(candidate, &spec) != nil {
			continue
		}
		selector, err := metav1.LabelSelectorAsSelector(&spec)
		if err == nil && !selector.Empty() {
			return selector
		}
	}
	return labels.Nothing()
}
