package validation

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestAMistakeInASourceNamesItsField(t *testing.T) {
	const git, oci = "name: app, url: 'https://git.example.com/web'", "name: app, url: 'oci://r.example.com/web'"
	const folder = ", folders: [{name: all, path: deploy}]"
	for text, want := range map[string]string{
		"sources: [{" + git + folder + "}]":                                             "",
		"sources: [{" + oci + folder + ", ref: {version: ^1.2}}]":                       "",
		"sources: [{" + git + "}]\ncharts: [{name: web, source: app, path: chart}]":     "",
		"sources: [{" + git + "}]":                                                      "sources[0].folders: Required",
		"sources: [{name: app, url: 'git@example.com:a/b'" + folder + "}]":              "ssh://git@example.com/a/b",
		"sources: [{name: app, url: 'oci://r.example.com/web:1'" + folder + "}]":        "put that in ref",
		"sources: [{" + git + folder + ", interval: 1s}]":                               "sources[0].interval",
		"sources: [{" + git + folder + ", ref: {branch: a, tag: b}}]":                   "sources[0].ref: Forbidden",
		"sources: [{" + git + folder + ", ref: {commit: abc1234}}]":                     "ref.commit",
		"sources: [{" + git + folder + ", ref: {version: soon}}]":                       "ref.version",
		"sources: [{" + oci + folder + ", ref: {branch: main}}]":                        "no branches",
		"sources: [{" + git + ", folders: [{name: all, path: ../up}]}]":                 "folders[0].path",
		"sources: [{" + git + ", folders: [{name: all, path: a, clusters: []}]}]":       "folders[0].clusters",
		"charts: [{name: web, source: app, path: chart}]":                               "charts[0].source",
		"sources: [{" + git + "}]\ncharts: [{name: web, source: app}]":                  "charts[0].path",
		"sources: [{" + git + "}]\ncharts: [{name: a, source: app, path: a, chart: b}]": "charts[0].source: Forbidden",
	} {
		var c v1alpha1.Content
		if err := yaml.UnmarshalStrict([]byte(text), &c); err != nil {
			t.Fatal(err)
		}
		_, errs := content(nil, &c, &v1alpha1.Content{}, "shop", field.NewPath("spec"))
		if len(errs) == 0 && want == "" {
			continue
		}
		if len(errs) != 1 || want == "" || !strings.Contains(errs[0].Error(), want) {
			t.Errorf("%s\nhas the errors %v, want %q", text, errs, want)
		}
	}
}
