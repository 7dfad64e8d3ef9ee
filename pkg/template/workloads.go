package template

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func firstRule(rules []v1alpha1.ReplicaRule, id manifest.ID) int {
	return slices.IndexFunc(rules, func(rule v1alpha1.ReplicaRule) bool { return id.Matches(rule.Target) })
}

// Targets returns the kinds that a rule matches and of which only a member can
// tell whether they scale, and where they keep their replicas.
func (t *Template) Targets(rules []v1alpha1.ReplicaRule) []schema.GroupKind {
	var kinds []schema.GroupKind
	for _, object := range t.objects[:t.listed] {
		kind := object.ID.GroupKind()
		if firstRule(rules, object.ID) < 0 || slices.Contains(kinds, kind) {
			continue
		}
		if !t.KnowsScale(kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// KnowsScale reports whether the template can tell by itself if a kind scales, and how.
func (t *Template) KnowsScale(kind schema.GroupKind) bool {
	_, known := t.scalePath(kind, nil)
	return known
}

// Workloads returns the listed objects whose replicas the rules divide. scale
// has those kinds of Targets that scale. An error is an *Error, or that of the meter.
func (t *Template) Workloads(
	meter *budget.Meter, rules []v1alpha1.ReplicaRule, scale map[schema.GroupKind]manifest.Pointer,
) ([]placement.Workload, error) {
	if err := meter.Charge(matchWork * t.listed * len(rules)); err != nil {
		return nil, err
	}
	var workloads []placement.Workload
	// scaling has the rules that are known to match some object that scales.
	scaling := map[int]bool{}
	for i, object := range t.objects[:t.listed] {
		n := firstRule(rules, object.ID)
		if n < 0 {
			continue
		}
		path, _ := t.scalePath(object.ID.GroupKind(), scale)
		if path == nil {
			// If a rule names a kind that cannot be divided, a copy in each member would silently multiply
			// its replicas.
			if rules[n].Target.Kind != "" && !scaling[n] && !t.scalesAny(rules[n].Target, scale) {
				return nil, &Error{ID: object.ID, Err: errNotScalable}
			}
			scaling[n] = true
			continue
		}
		if err := meter.Charge(manifest.Weigh(object.Body)); err != nil {
			return nil, err
		}
		w := placement.Workload{ID: object.ID, Rule: &rules[n]}
		if err := t.measure(&w, i, path); err != nil {
			return nil, &Error{ID: object.ID, Err: err}
		}
		workloads = append(workloads, w)
	}
	return workloads, nil
}

func (t *Template) scalesAny(target v1alpha1.Target, scale map[schema.GroupKind]manifest.Pointer) bool {
	return slices.ContainsFunc(t.objects[:t.listed], func(object *manifest.Object) bool {
		if !object.ID.Matches(target) {
			return false
		}
		path, _ := t.scalePath(object.ID.GroupKind(), scale)
		return path != nil
	})
}

// measure fills in the replicas of the workload at an index, and what its pods need if they are divided by capacity.
func (t *Template) measure(w *placement.Workload, i int, path manifest.Pointer) error {
	object := t.objects[i].Content()
	if w.Rule.Strategy == v1alpha1.ReplicasCapacity {
		if err := measurePods(w, t.withPodTemplate(i, object)); err != nil {
			return err
		}
	}
	n, autoscaled := t.autoscalers[i]
	if !autoscaled {
		var err error
		w.Replicas, err = count(object, path)
		return err
	}
	autoscaler := t.objects[n].Content()
	least, err := count(autoscaler, minReplicas)
	if err != nil {
		return fmt.Errorf("its autoscaler: %w", err)
	}
	most, err := count(autoscaler, maxReplicas)
	if err != nil {
		return fmt.Errorf("its autoscaler: %w", err)
	}
	// A member whose share of the minimum is 0 gets no autoscaler, and some member needs one.
	w.Replicas = max(least, 1)
	w.MaxReplicas = &most
	return nil
}

// withPodTemplate returns the content of the object that has the pod template of the workload at an index.
// That is the workload itself, unless it is a Rollout that takes its template from another object of the Bundle.
func (t *Template) withPodTemplate(i int, workload map[string]any) map[string]any {
	source, found := manifest.TemplateSource(t.objects[i].ID, t.objects[i].Body)
	if !found {
		return workload
	}
	for _, object := range t.objects[:t.listed] {
		if object.ID == source {
			return object.Content()
		}
	}
	return workload
}

// count reads a number of replicas. As in Kubernetes, a missing number means 1.
func count(object map[string]any, path manifest.Pointer) (int32, error) {
	value, _ := lookup(object, path)
	if value == nil {
		return 1, nil
	}
	number, ok := value.(int64)
	if !ok || number < 0 || number > math.MaxInt32 {
		return 0, fmt.Errorf("%s is the total to divide, so it must be a whole number from 0 to %d, and no expression",
			path, math.MaxInt32)
	}
	return int32(number), nil
}

// hugeQuantity finds a value whose digits would take long to work out: 1e-999999999 takes minutes.
var hugeQuantity = regexp.MustCompile(`:"?[^":]*([eE][-+]?[0-9]{3}|[0-9]{41})[^":]*"?[,}]`)

// measurePods reads the pod template at spec.template. A kind that has none takes up only pod slots.
func measurePods(w *placement.Workload, workload map[string]any) error {
	// Only these fields are converted, so that others may hold expressions.
	template := manifest.Map(workload, "spec", "template", "spec")
	trimmed := map[string]any{"overhead": template["overhead"], "resources": template["resources"]}
	for _, key := range []string{"containers", "initContainers"} {
		var containers []any
		for _, container := range manifest.Maps(template, key) {
			containers = append(containers, map[string]any{
				"resources":     container["resources"],
				"restartPolicy": container["restartPolicy"],
			})
		}
		trimmed[key] = containers
	}
	text, _ := json.Marshal(trimmed) // What was decoded from JSON always encodes.
	if hugeQuantity.Match(text) {
		return errors.New("a quantity in the resources of its pods may have at most 40 digits, and an exponent of two")
	}
	var pod corev1.Pod
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(trimmed, &pod.Spec); err != nil {
		return fmt.Errorf("reading the resources of its pods: %w", err)
	}
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			defaultRequests(&containers[i].Resources)
		}
	}
	w.Requests = resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})
	w.Selector = podSelector(workload)
	return nil
}

// defaultRequests lets a limit stand for a missing request, as the member will.
func defaultRequests(resources *corev1.ResourceRequirements) {
	for name, limit := range resources.Limits {
		if _, set := resources.Requests[name]; set {
			continue
		}
		if resources.Requests == nil {
			resources.Requests = corev1.ResourceList{}
		}
		resources.Requests[name] = limit
	}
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
