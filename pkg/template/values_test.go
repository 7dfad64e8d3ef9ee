package template_test

import (
	"slices"
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestTheValuesOfAChartAreMergedInOrderForEachMember(t *testing.T) {
	in := input(t, `substitute: true, charts: [{name: app, reseed: one, values: {a: {kept: 1, secret: plain}, name: "${{ cluster.name }}"},
  valuesFrom: [{path: a.secret, secret: db, key: password}],
  memberValues: [{name: all, clusterSelector: {}, values: {b: 1}}, {name: one, clusters: [eu-1], values: {a: {kept: null}, b: 2}}]}]`)
	archive := v1alpha1.Artifact{Kind: v1alpha1.ArtifactChart, Name: "app", Digest: chart.Digest([]byte("archive"))}
	in.Artifacts = []template.Artifact{{Artifact: archive}}
	in.Texts = [][]string{{"${{ hunter }}"}}
	compiled, err := template.Compile(in)
	if err != nil {
		t.Fatal(err)
	}
	inputs, err := compiled.Tasks(nil, &template.Member{Name: "eu-1"})
	if err != nil {
		t.Fatal(err)
	}
	got := inputs[0].(*template.ChartInput)
	if string(got.Values) != `{"a":{"kept":null,"secret":"${{ hunter }}"},"b":2,"name":"eu-1"}` ||
		string(got.StandInValues) != `{"a":{"kept":null,"secret":"(hidden)"},"b":2,"name":"eu-1"}` {
		t.Errorf("the values are %s, and are shown as %s", got.Values, got.StandInValues)
	}
	// Members' records hold these digests. With others, an upgrade of Flotilla would run every chart's hooks.
	if got.Digest() != "60ba10bf6564fbd5e6e4351263becd78" || got.Declared != "a3c0fcba767deb1d90de84a8cf308535" {
		t.Errorf("the digests are %s and %s", got.Digest(), got.Declared)
	}
}

// chartInput returns what a member's first chart is given, or nil if the member has no chart.
func chartInput(t *testing.T, compiled *template.Template, member template.Member) *template.ChartInput {
	t.Helper()
	tasks, err := compiled.Tasks(nil, &member)
	if err != nil {
		t.Fatal(err)
	}
	in, _ := tasks[0].(*template.ChartInput)
	return in
}

func TestAChartsInputChangesOnlyWithWhatConcernsTheMember(t *testing.T) {
	digestWith := func(fields string) string {
		chart := `charts: [{name: app, archive: YQ==, values: {tag: 1, ports: [80]},
			memberValues: [{name: us, clusters: [us-1], values: {size: 2}}], ` + fields + `}]`
		return chartInput(t, compile(t, chart), eu).Digest()
	}
	for fields, changes := range map[string]bool{
		"rerender: now":        true,
		"skipCRDs: true":       true,
		"integers: [/tag]":     true,
		"integers: [/ports/0]": true,
		"integers: [/size]":    false,
	} {
		if changed := digestWith(fields) != digestWith(""); changed != changes {
			t.Errorf("with %s, the digest has changed: %t", fields, changed)
		}
	}
}

func TestAFieldThatAChartSetsOnceIsLeftToTheMember(t *testing.T) {
	compiled := compile(t, `charts: [{name: app, archive: YQ==}]`)
	for _, fields := range []manifest.Fields{nil, {"/data/a"}} {
		document := chart.Document{Source: "a.yaml", JSON: toJSON(t, settings)}
		document.Origin = manifest.Origin{Chart: "app", SetOnce: fields}
		bound, err := compiled.With(nil, []template.Output{{Namespace: "shop", Documents: []chart.Document{document}}})
		if err != nil {
			t.Fatal(err)
		}
		var ignored manifest.Fields
		for _, field := range mustRender(t, bound, eu)[0].Ignored {
			ignored = append(ignored, field.Path.String())
		}
		if !slices.Equal(ignored, fields) {
			t.Errorf("%v are ignored, want %v", ignored, fields)
		}
	}
}
