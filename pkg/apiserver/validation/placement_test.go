package validation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestPreferencesAndWaitsAreRefusedWhereTheyAreMalformedOrIdle(t *testing.T) {
	const own = "{name: own, clusters: [a]}"
	for _, c := range []struct{ placement, rule, want string }{
		{"count: 1, failbackAfter: 1m, preferences: [" + own + "]", "", ""},
		{"preferences: [" + own + "]", "{strategy: Capacity, rescheduleAfter: 1m}", ""},
		{"failbackAfter: 1m", "{}", ""},
		{"preferences: [" + own + "]", "", "placement.preferences: Forbidden"},
		{"failbackAfter: 1m", "{strategy: Capacity}", "placement.preferences: Required"},
		{"count: 1, preferences: [" + own + "," + own + "]", "", "placement.preferences[1].name: Duplicate"},
		{"count: 1, preferences: [{name: Own, clusters: [a]}]", "", "placement.preferences[0].name: Invalid"},
		{"count: 1, preferences: [{name: own}]", "", "placement.preferences[0]"},
		{"count: 1, preferences: [" + strings.Repeat(own+",", 17) + "]", "", "placement.preferences: Too many"},
		{"failbackAfter: 0s", "{}", "placement.failbackAfter: Invalid"},
		{"", "{rescheduleAfter: -1m}", "replicas[0].rescheduleAfter: Invalid"},
	} {
		var b v1alpha1.Bundle
		text := fmt.Sprintf("{placement: {clusterSelector: {}, %s}, replicas: [%s]}", c.placement, c.rule)
		if err := yaml.UnmarshalStrict([]byte(text), &b.Spec); err != nil {
			t.Fatal(err)
		}
		v1alpha1.SetObjectDefaults_Bundle(&b)
		path := field.NewPath("placement")
		errs := slices.Concat(
			placement(b.Spec.Placement, path),
			preferring(b.Spec.Placement, b.Spec.Replicas, path),
			each(b.Spec.Replicas, maxRules, field.NewPath("replicas"), replicaRule),
		)
		if (len(errs) == 0) != (c.want == "") || !strings.Contains(fmt.Sprint(errs), c.want) {
			t.Errorf("%s gives %v, want %q", text, errs, c.want)
		}
	}
}
