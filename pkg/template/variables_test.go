package template_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/template"
)

func holding(text string) string {
	return `substitute: true, resources: [{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {list: [` + strconv.Quote(text) + `]}}]`
}

func TestSubstitution(t *testing.T) {
	member := eu
	member.Annotations = map[string]string{"example.com/note": `", "kind": "Pod", x: ${{ cluster.name }}`}
	for text, want := range map[string]string{
		`${{ cluster.name }}`:                                `eu-1`,
		`${{cluster.labels.region}}.${{ cluster.name }}/x`:   `eu.eu-1/x`,
		`${{ cluster.labels.tier }}`:                         `"007"`,
		`${{ int(cluster.labels.size) * 2 }}`:                `6`,
		`${{ 9007199254740993u }}`:                           `9007199254740993`,
		`${{ 0.5 }}`:                                         `0.5`,
		`${{ "gpu" in cluster.labels }}`:                     `false`,
		`${{ 1 }}${{ 1e7 }} ${{ true }}`:                     `"110000000 true"`,
		`${{ cluster.labels.?zone.orValue("none") }}`:        `none`,
		`${{ has(cluster.labels.region) }}`:                  `true`,
		`${{ {"eu": {"x": "a"}}[cluster.labels.region].x }}`: `a`,
		`${{ "}}" + '\'' }}`:                                 `"}}'"`,
		`${{ cluster.labels.map(k, k).join(",") }}`:          `"region,size,tier"`,
		`${{ cluster.annotations["example.com/note"] }}`:     `'", "kind": "Pod", x: ${{ cluster.name }}'`,
		`$${{ github.sha }} ${{ cluster.name }}`:             `"${{ github.sha }} eu-1"`,
		`$$ ${HOME} {{ .Value }} $(X)`:                       `"$$ ${HOME} {{ .Value }} $(X)"`,
	} {
		t.Run(text, func(t *testing.T) {
			expectField(t, mustRender(t, compile(t, holding(text)), member)[0], "spec.list", "["+want+"]")
		})
	}
}

func TestNothingIsSubstitutedUnlessAskedFor(t *testing.T) {
	fields := strings.Replace(holding("${{ nonsense $${{"), "true", "false", 1)
	if errs := validate(t, fields); len(errs) > 0 {
		t.Fatal(errs)
	}
	expectField(t, mustRender(t, compile(t, fields), eu)[0], "spec.list", `["${{ nonsense $${{"]`)
}

func TestEqualTextOfAnotherTypeIsAnotherVariant(t *testing.T) {
	template := compile(t, holding(`${{ cluster.name == "eu-1" ? dyn(1) : dyn("1") }}`))
	number, text := mustRender(t, template, eu), mustRender(t, template, us)
	expectField(t, number[0], "spec.list", `[1]`)
	expectField(t, text[0], "spec.list", `["1"]`)
}

func TestAnExpressionFailsOnlyForTheMemberThatItFailsFor(t *testing.T) {
	for expression, want := range map[string]string{
		`cluster.labels.size`:                        "Widget.example.com shop/w: ${{ cluster.labels.size }}: no such key: size",
		`int(cluster.labels["tier"])`:                "no such key: tier",
		`cluster.name == "eu-1" ? dyn(1) : dyn([1])`: "not list",
		`cluster.name == "eu-1" ? 1.0 : 1.0 / 0.0`:   "out of range",
		`cluster.name == "eu-1" || "` + strings.Repeat("a", 40) + `".split("").all(a, "` + strings.Repeat("a", 400) + `".split("").all(b, a == b))`: "cost limit",
	} {
		template := compile(t, holding("${{ "+expression+" }}"))
		mustRender(t, template, eu)
		_, err := template.Render(nil, us, nil, nil)
		expectError(t, err, want)
	}
}

func TestAFailedExpressionInASecretIsNotQuoted(t *testing.T) {
	resource := strings.Replace(secret, password, `"${{ cluster.labels.size + '`+password+`' }}"`, 1)
	_, err := compile(t, `substitute: true, resources: [`+resource+`]`).Render(nil, us, nil, nil)
	expectError(t, err, "no such key: size")
}

func TestAnOverrideForOthersIsNotEvaluated(t *testing.T) {
	template := compile(t, `substitute: true, resources: [`+settings+`], overrides: [
		{name: size, clusters: [eu-1], type: JSON, patch: [{op: add, path: /data/a, value: "${{ cluster.labels.size }}"}]}]`)
	expectField(t, mustRender(t, template, eu)[0], "data.a", `"3"`)
	expectField(t, mustRender(t, template, us)[0], "data.a", `"1"`)
}

func TestBadExpressionsAreRefusedByField(t *testing.T) {
	var many strings.Builder
	for i := range 257 {
		fmt.Fprintf(&many, "${{ %d }}", i)
	}
	const on = "substitute: true, "
	for fields, want := range map[string]string{
		holding(`${{ cluster.name`):                          "spec.resources[0].spec.list[0]: Invalid value: has a ${{ without its }}",
		holding(`${{ }}`):                                    "Syntax error",
		holding(`${{ cluster.region }}`):                     "the variables are cluster.name",
		holding(`${{ cluster.labels }}`):                     "must yield a string, a number or a bool",
		holding(`${{ null }}`):                               "must yield a string, a number or a bool",
		holding(`${{ ` + strings.Repeat("1+", 600) + `1 }}`): "at most 1024 bytes",
		holding(many.String()):                               "at most 256 different expressions",
		on + patched(strings.Replace(secret, password, `"${{ `+password+` }}"`, 1), "Merge", "{}"): "spec.resources[0].stringData.password",
		on + patched(secret, "Merge", `{stringData: {a: "${{ `+password+` }}"}}`):                  "spec.overrides[0].patch.stringData.a",
		on + patched(settings, "Merge", `{metadata: {name: "${{ cluster.name }}"}}`):               "identity",
		on + patched(secret, "JSON", `[{op: copy, from: "/${{ 'data' }}", path: /a}]`):             "only the value of an operation",
	} {
		expectError(t, validate(t, fields).ToAggregate(), want)
		_, err := template.Compile(input(t, fields))
		expectError(t, err, "")
	}
	named := on + `resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: "a-${{ cluster.name }}"}}]`
	expectError(t, validate(t, named).ToAggregate(), "spec.resources[0].metadata.name: Forbidden")
}
