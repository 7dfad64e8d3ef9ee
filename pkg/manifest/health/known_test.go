package health

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func parseCondition(text string) map[string]any {
	text, generation, counted := strings.Cut(text, "@")
	text, reason, _ := strings.Cut(text, "/")
	name, status, _ := strings.Cut(text, "=")
	c := map[string]any{"type": name, "status": status, "reason": reason}
	if counted {
		c["observedGeneration"], _ = strconv.ParseInt(generation, 10, 64)
	}
	return c
}

func TestEachKnownKindIsJudgedByItsRule(t *testing.T) {
	text, err := os.ReadFile("testdata/known.yaml")
	if err == nil {
		text, err = yaml.YAMLToJSON(append([]byte("cases:\n"), text...))
	}
	if err != nil {
		t.Fatal(err)
	}
	file, err := manifest.Decode(text)
	if err != nil {
		t.Fatal(err)
	}
	tested := map[string]bool{}
	for i, c := range manifest.Maps(file, "cases") {
		kind, status := schema.ParseGroupKind(manifest.Text(c, "kind")), manifest.Map(c, "status")
		object := map[string]any{"metadata": map[string]any{"namespace": "shop", "generation": int64(2)}, "spec": c["spec"]}
		if conditions, ok := c["conditions"].([]any); ok {
			for j := range conditions {
				conditions[j] = parseCondition(conditions[j].(string))
			}
			if status == nil {
				status = map[string]any{}
			}
			status["conditions"] = conditions
		}
		if status != nil {
			object["status"] = status
		}
		tested[manifest.Text(c, "rule")] = true
		r, got := knownRule(nil, kind, object), (*Checks)(nil).Judge(nil, kind, object)
		if r == nil || r.Name != c["rule"] || got.State.String() != c["state"] || !strings.Contains(got.Message, manifest.Text(c, "message")) {
			t.Errorf("case %d, %v: got %+v by rule %+v", i, c, got, r)
		}
	}
	for _, r := range knownRules() {
		if !tested[r.Name] {
			t.Errorf("rule %q has no case", r.Name)
		}
		for _, source := range []string{r.When, r.Healthy, r.Failed} {
			if err := checkExpression(nil, source); source != "" && err != nil {
				t.Errorf("rule %q: %v", r.Name, err)
			}
		}
	}
}
