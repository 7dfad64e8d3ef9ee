package template

import (
	"fmt"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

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

// measure fills in the replicas of the workload at an index.
func (t *Template) measure(w *placement.Workload, i int, path manifest.Pointer) error {
	object := t.objects[i].Content()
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
