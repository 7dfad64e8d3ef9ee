package validation

import (
	"encoding/base64"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func TestErrorsOfChartsAndWavesNameTheirField(t *testing.T) {
	const remote = "name: a, repository: 'oci://r.example', chart: a, version: 1.0.0"
	inline := "name: a, archive: " + base64.StdEncoding.EncodeToString(charttest.Of(""))
	annotated := func(kind, annotations string) string {
		return "resources: [{" + kind + ", metadata: {name: a, annotations: {" + annotations + "}}}]"
	}
	for fields, want := range map[string]string{
		"resources: null, charts: [{" + remote + "}]":                                                                         "",
		"charts: [{" + inline + "}]":                                                                                          "",
		"charts: [{" + inline + "}, {" + remote + "}]":                                                                        "[1].name",
		"charts: [{name: " + strings.Repeat("a", 54) + "}]":                                                                   "[0].name [0]",
		"charts: [{name: a, repository: 'r.example', chart: a/b, version: 1.0.0, digest: a}]":                                 "[0].repository [0].chart [0].digest",
		"charts: [{name: a, repository: 'oci://r.example', chart: a, version: ^1.0}]":                                         "",
		"charts: [{name: a, repository: 'oci://r.example', chart: a, version: soon}]":                                         "[0].version",
		"charts: [{name: a, repository: 'oci://r.example', chart: a, version: ^1.0, digest: a}]":                              "[0].digest",
		"charts: [{" + inline + ", version: 1.0.0}]":                                                                          "[0].archive",
		"charts: [{name: a, archive: YWJj}]":                                                                                  "[0].archive",
		"charts: [{" + remote + ", namespace: other, lookupNamespaces: [other]}]":                                             "[0].namespace [0].lookupNamespaces",
		"charts: [{" + remote + ", valuesFrom: [{path: a, secret: a, key: a}, {path: a, secret: b, key: b}]}]":                "[0].valuesFrom[1].path",
		"charts: [{" + remote + ", valuesFrom: [{path: 'a[0]', secret: A}]}]":                                                 "[0].valuesFrom[0].path [0].valuesFrom[0].secret [0].valuesFrom[0].key",
		"charts: [{" + remote + ", memberValues: [{name: a}]}]":                                                               "[0].memberValues[0] [0].memberValues[0].values",
		"charts: [{" + remote + ", memberValues: [{name: a, clusters: [a], version: 0.9.0}]}]":                                "",
		"charts: [{" + remote + ", memberValues: [{name: a, clusters: [a], version: '1'}]}]":                                  "[0].memberValues[0].version",
		"charts: [{" + inline + ", memberValues: [{name: a, clusters: [a], version: 0.9.0}]}]":                                "[0].memberValues[0].version",
		"charts: [{" + remote + ", memberValues: [{name: a, clusters: [a], values: {}, digest: a}]}]":                         "[0].memberValues[0].digest",
		"charts: [{" + remote + ", clusters: [a], clusterSelector: {}}]":                                                      "[0].clusterSelector",
		"charts: [{" + remote + ", rerender: " + strings.Repeat("a", 257) + ", integers: [/a, b, /a]}]":                       "[0].rerender [0].integers[1] [0].integers[2]",
		"charts: [{" + remote + ", valuesFrom: [{path: a, secret: a, key: a}, {path: a, secret: b, key: b, clusters: [a]}]}]": "",
		annotated("apiVersion: batch/v1, kind: Job", "flotilla.dev/wave: '-1', flotilla.dev/run: Once"):                       "",
		annotated("apiVersion: batch/v1, kind: Job", "flotilla.dev/wave: first"):                                              "spec.resources[0].metadata.annotations[flotilla.dev/wave]",
		annotated("apiVersion: batch/v1, kind: Job", "flotilla.dev/run: Twice"):                                               "spec.resources[0].metadata.annotations[flotilla.dev/run]",
		annotated("apiVersion: v1, kind: Pod", "flotilla.dev/run: Once"):                                                      "spec.resources[0].metadata.annotations[flotilla.dev/run]",
	} {
		errs, _ := Bundle(nil, bundleWith(t, "shop", fields))
		wantPaths(t, fields, errs, strings.TrimSpace(strings.ReplaceAll(" "+want, " [", " spec.charts[")))
	}
}

func TestIntegrationErrorsNameTheirField(t *testing.T) {
	for spec, want := range map[string]string{
		"{type: ChartRepository, url: 'oci://r.example/team', plainHTTP: true, secretRef: {name: a}, namespaceSelector: {}}": "",
		"{}": "spec.type spec.url",
		"{type: Webhook, url: 'https://hooks.example', notify: {events: [Stalled, Stalled]}}":         "spec.notify.events[1]",
		"{type: ChartRepository, url: 'https://me:hunter@r.example', plainHTTP: true, secretRef: {}}": "spec.url spec.plainHTTP spec.secretRef.name",
	} {
		i := &v1alpha1.Integration{ObjectMeta: metav1.ObjectMeta{Name: "charts"}}
		unmarshal(t, spec, &i.Spec)
		errs := Integration(i)
		if wantPaths(t, spec, errs, want); len(errs) > 0 && strings.Contains(errs.ToAggregate().Error(), "hunter") {
			t.Errorf("the password is quoted: %v", errs)
		}
	}
}
