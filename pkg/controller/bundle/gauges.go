package bundle

import (
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/telemetry/metrics"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// count moves a Bundle in the gauges from one state to the next. Either may be nil.
func count(before, after *v1alpha1.Bundle) {
	metrics.Move(metrics.BundleState, stateLabels(before), stateLabels(after))
	states := map[v1alpha1.ClusterState]float64{}
	for i, bundle := range []*v1alpha1.Bundle{before, after} {
		if bundle == nil {
			continue
		}
		sign := float64(2*i - 1)
		metrics.Bundles.WithLabelValues(conditionLabel(bundle)).Add(sign)
		for _, source := range bundle.Status.Sources {
			if source.Failure != nil {
				metrics.SourcesFailing.WithLabelValues(source.Failure.Reason).Add(sign)
			}
		}
		for _, entry := range bundle.Status.Versions {
			if entry.Failure != nil {
				metrics.SourcesFailing.WithLabelValues(entry.Failure.Reason).Add(sign)
			}
		}
		for j := range bundle.Status.Clusters {
			states[bundle.Status.Clusters[j].State] += sign
		}
	}
	for state, change := range states {
		metrics.Deliveries.WithLabelValues(string(state)).Add(change)
	}
}

func conditionLabel(bundle *v1alpha1.Bundle) string {
	switch {
	case bundle.Spec.Suspend:
		return "suspended"
	case meta.IsStatusConditionTrue(bundle.Status.Conditions, v1alpha1.ConditionStalled):
		return "stalled"
	case meta.IsStatusConditionTrue(bundle.Status.Conditions, v1alpha1.ConditionReady):
		return "ready"
	}
	return "reconciling"
}

// stateLabels returns nil for nil.
func stateLabels(bundle *v1alpha1.Bundle) []string {
	if bundle == nil {
		return nil
	}
	state := conditionLabel(bundle)
	if state == "reconciling" && plan.WaitsAtGate(&bundle.Status) {
		state = "waiting"
	}
	return []string{bundle.Namespace, bundle.Name, state}
}
