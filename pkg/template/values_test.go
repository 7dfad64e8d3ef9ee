package template_test

import (
	"testing"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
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
