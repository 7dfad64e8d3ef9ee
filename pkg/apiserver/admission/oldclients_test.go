package admission

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestEachFieldThatTheFirstReleaseLacksIsNoticedByItself(t *testing.T) {
	stages := func(stage v1alpha1.Stage) *v1alpha1.Rollout {
		return &v1alpha1.Rollout{Stages: []v1alpha1.Stage{stage}}
	}
	content := func(c v1alpha1.Content) newerFields { return newerInBundle(&v1alpha1.BundleSpec{Content: c}) }
	for want, fields := range map[string]newerFields{
		"":                             newerInBundle(&v1alpha1.BundleSpec{Rollout: stages(v1alpha1.Stage{})}),
		"spec.charts":                  content(v1alpha1.Content{Charts: []v1alpha1.Chart{{}}}),
		"spec.restartOnChange":         content(v1alpha1.Content{RestartOnChange: true}),
		"spec.maxPrunes":               newerInBundle(&v1alpha1.BundleSpec{MaxPrunes: new(intstr.FromInt32(0))}),
		"spec.drift.undeclared":        newerInBundle(&v1alpha1.BundleSpec{Drift: v1alpha1.DriftPolicy{Undeclared: &v1alpha1.UndeclaredPolicy{}}}),
		"spec.rollout.stages[].checks": newerInBundle(&v1alpha1.BundleSpec{Rollout: stages(v1alpha1.Stage{Checks: []v1alpha1.Check{{}}})}),
		"spec.changes":                 newerInMember(&v1alpha1.MemberClusterSpec{Changes: &v1alpha1.ChangePolicy{}}),
		"spec.maintenance":             newerInMember(&v1alpha1.MemberClusterSpec{Maintenance: true}),
	} {
		if got := fields.set(); !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
