package health

import (
	"cmp"
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/fairness/budget"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

//go:embed known.yaml
var knownYAML []byte

// rule is an entry of known.yaml.
type rule struct {
	Name    string   `json:"name"`
	Groups  []string `json:"groups"`
	Kinds   []string `json:"kinds"`
	When    string   `json:"when"`
	Healthy string   `json:"healthy"`
	Failed  string   `json:"failed"`
}

var knownRules = sync.OnceValue(func() (rules []rule) {
	if err := yaml.UnmarshalStrict(knownYAML, &rules); err != nil {
		panic(fmt.Sprintf("known.yaml: %v", err))
	}
	return rules
})

func (r *rule) covers(kind schema.GroupKind) bool {
	if len(r.Kinds) > 0 && !slices.Contains(r.Kinds, kind.Kind) {
		return false
	}
	return slices.ContainsFunc(r.Groups, func(group string) bool {
		suffix, wild := strings.CutPrefix(group, "*")
		return group == kind.Group || wild && strings.HasSuffix(kind.Group, suffix)
	})
}

// knownRule returns the rule for an object of a custom kind, or nil. With no object, it skips the rules that need one.
func knownRule(meter *budget.Meter, kind schema.GroupKind, object map[string]any) *rule {
	if manifest.BuiltIn(kind) {
		return nil
	}
	rules := knownRules()
	for i := range rules {
		r := &rules[i]
		switch {
		case !r.covers(kind):
		case r.When == "":
			return r
		case object != nil:
			// An error only means that the field is absent.
			if applies, _ := holds(meter, r.When, object); applies {
				return r
			}
		}
	}
	return nil
}

func (r *rule) judge(meter *budget.Meter, object map[string]any) Verdict {
	verdict := check{healthy: r.Healthy, failed: r.Failed}.judge(meter, object)
	if verdict.State != Ready {
		verdict.Message = r.explain(object)
	}
	return verdict
}

// explain quotes a condition that the rule names and that is not as it should be, or else the status's own words.
func (r *rule) explain(object map[string]any) string {
	status := manifest.Map(object, "status")
	holders := slices.Concat(
		[]map[string]any{status},
		manifest.Maps(status, "parents"),
		manifest.Maps(status, "listeners"),
	)
	for _, holder := range holders {
		for _, c := range manifest.Maps(holder, "conditions") {
			name := manifest.Text(c, "type")
			// Stalled is bad when it is True, and any other condition when it is not.
			bad := (c["status"] == "True") == (name == "Stalled")
			if bad && strings.Contains(r.Healthy+r.Failed, "'"+name+"'") {
				return fmt.Sprintf("%s is %s: %s", name, c["status"], explain(c))
			}
		}
	}
	return cmp.Or(
		manifest.Text(status, "message"),
		manifest.Text(status, "phase"),
		"its controller has not reported on it yet; see that the controller runs in this member",
	)
}
