package build

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-dev/flotilla/hack/test/golden"
	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
)

var everySortOfTarget = sources.Files{
	"plain/b.yaml": configMap("b") + "data:\n  text: \"<ü> & more\"\n  long: |\n    two\n    lines\n",
	"plain/deeper/a.json": `{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"},
  "spec": {"big": 9007199254740993, "half": 0.5, "whole": 1.0, "none": null, "on": true}}`,
	"plain/list.yaml": "{apiVersion: v1, kind: List, " +
		"items: [{apiVersion: v1, kind: Namespace, metadata: {name: shop}}]}",

	"overlay/kustomization.yaml": "{namePrefix: eu-, resources: [base.yaml], " +
		"configMapGenerator: [{name: generated, literals: [a=b]}]}",
	"overlay/base.yaml": configMap("base"),

	"web/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0, " +
		"dependencies: [{name: common, version: 1.0.0, repository: \"file://../common\"}]}",
	"web/values.yaml":        "replicas: 1\n",
	"web/templates/all.yaml": configMap("{{ .Release.Name }}"),
	"common/Chart.yaml":      "{apiVersion: v2, name: common, version: 1.0.0, type: library}",

	"values.yaml": "b: {big: 9007199254740993, none: null}\na: [\"<\", 1.5, yes]\n",
}

// The hub builds a commit again after each start. Other bytes would make a new revision, and run a chart's hooks.
// A new Go, kustomize or Helm can change them too.
func TestTheSameFilesGiveTheArtifactsThatAreStored(t *testing.T) {
	top := treeOf(t, everySortOfTarget)
	var got strings.Builder
	for _, target := range []Target{
		{Kind: Folder, Path: "plain"}, {Kind: Folder, Path: "overlay"},
		{Kind: Values, Path: "values.yaml"}, {Kind: Chart, Path: "web"},
	} {
		built := new(testBuilder).build(t, top, target, nil)
		if len(built.Faults) > 0 {
			t.Fatal(built.Faults)
		}
		fmt.Fprintln(&got, target.Kind, target.Path, chart.Digest(built.Data))
		if target.Kind == Chart {
			stored := golden.Read(t, "release-3-chart.tgz", func() []byte { return built.Data })
			check(t, chart.CheckArchive(stored, nil))
			continue
		}
		for line := range strings.Lines(string(built.Data)) {
			fmt.Fprintf(&got, "  %s\n", strings.TrimSuffix(line, "\n"))
		}
	}
	golden.Expect(t, "release-3-artifacts.txt", got.String())
}
