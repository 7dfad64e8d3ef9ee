package hub

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/plan"
	"github.com/flotilla-dev/flotilla/pkg/plan/placement"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// wide returns the input for a Bundle whose placement, and that of each dependency, has a selector of so many values.
func wide(values, dependencies int) plan.Input {
	var clusters []*v1alpha1.MemberCluster
	for i := range 2000 {
		clusters = append(clusters, &v1alpha1.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("m", i)}})
	}
	bundle := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Name: "app", Generation: 1}}
	bundle.Spec.Placement.ClusterSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: "region", Operator: metav1.LabelSelectorOpIn, Values: slices.Repeat([]string{"eu"}, values)},
	}}
	in := plan.Input{Bundle: bundle, Fleet: placement.NewFleet(clusters)}
	in.Dependencies = map[manifest.Owner]*v1alpha1.Bundle{}
	for i := range dependencies {
		name := fmt.Sprint("d", i)
		bundle.Spec.DependsOn = append(bundle.Spec.DependsOn, v1alpha1.Dependency{Name: name})
		in.Dependencies[manifest.Owner{Name: name}] = bundle
	}
	return in
}

func TestADecisionIsChargedForBeforeItIsMade(t *testing.T) {
	if _, err := Decide(budget.NewLightMeter(t.Context()), wide(1, 0)); err != nil {
		t.Errorf("an ordinary decision needs a turn: %v", err)
	}
	if _, err := Decide(budget.NewLightMeter(t.Context()), wide(20_000, 0)); !budget.IsLimit(err) {
		t.Errorf("a heavy decision with no turn gives %v", err)
	}
	if _, err := Decide(nil, wide(20_000, 64)); !errors.Is(err, errTooMuchWork) {
		t.Errorf("a decision beyond the bound gives %v", err)
	}
}
