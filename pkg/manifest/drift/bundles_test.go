package drift

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func TestAChangeToADeliveredBundleShowsNoneOfItsSecrets(t *testing.T) {
	bundle := func(spec string) (object map[string]any) {
		text := "{apiVersion: federation.flotilla.dev/v1alpha1, kind: Bundle, spec: {" + spec + "}}"
		if err := yaml.Unmarshal([]byte(text), &object); err != nil {
			t.Fatal(err)
		}
		return object
	}
	for before, after := range map[string]string{
		"resources: [{kind: Secret, data: {a: SECRET}}]":  "resources: [{kind: ConfigMap}]",
		"overrides: [{patch: {stringData: {a: SECRET}}}]": "overrides: []",
		"charts: [{name: a, values: {b: SECRET}}]":        "charts: [{name: z}, {name: a}]",
		"charts: []": "charts: [{name: a, memberValues: [{values: {b: SECRET}}]}]",
	} {
		changes := fmt.Sprint(Changes(bundle(before), bundle(after+", maxPrunes: SHOWN"), nil))
		if strings.Contains(changes, "SECRET") || !strings.Contains(changes, Hidden) || !strings.Contains(changes, "SHOWN") {
			t.Errorf("from %s: %s", before, changes)
		}
	}
}
