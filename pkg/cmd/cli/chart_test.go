package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func valuesOf(c v1alpha1.Chart) string { return fmt.Sprintf("%s %v", c.Values.Raw, c.Integers) }

func TestValuesCountInHelmsOrderAndOnlySetMakesIntegers(t *testing.T) {
	script := filepath.Join(t.TempDir(), "script")
	if err := os.WriteFile(script, []byte("run\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	out, errOut, code := offline(t, "{a: 1, b: 1, c: 1, d: 1, e: 1}",
		"flotilla apply web -n shop --all-clusters --chart oci://r.example/web:1.0.0 --dry-run -o yaml --skip-crds"+
			" --set-file e="+script+" --set-string d=4,e=4 --set c=20240115,d=3,e=3,ports[0]=80"+
			` --set-json b=2,c=2 --set-json {"f":{"g":2}} --values -`)
	var b v1alpha1.Bundle
	if err := yaml.Unmarshal([]byte(out), &b); err != nil || code != 0 {
		t.Fatal(err, errOut)
	}
	const want = `{"a":1,"b":2,"c":20240115,"d":"4","e":"run\n","f":{"g":2},"ports":[80]} [/c /ports/0]`
	if got := valuesOf(b.Spec.Charts[0]); got != want || !b.Spec.Charts[0].SkipCRDs {
		t.Errorf("got %s in\n%s", got, out)
	}
}

func TestAnEditChangesOnlyWhatItNamesOfAChart(t *testing.T) {
	const stored = `{"a":{"kept":1,"tag":2},"size":3}`
	given := map[string]any{"a": map[string]any{"tag": "latest"}, "size": 4.0, "new": int64(5)}
	for want, edit := range map[string]chartEdit{
		`2.0.0  ` + stored + ` [/a/kept /a/tag /elsewhere /size]`:                                   {version: "2.0.0"},
		`1.0.0 sha256:a {"a":{"tag":"latest"},"new":5,"size":4} [/elsewhere /new]`:                  {values: given},
		`1.0.0 sha256:a {"a":{"kept":1,"tag":"latest"},"new":5,"size":4} [/a/kept /elsewhere /new]`: {values: given, reuseValues: true},
	} {
		c := v1alpha1.Chart{
			Repository: "oci://r.example", Chart: "web", Version: "1.0.0", Digest: "sha256:a",
			Values: &v1alpha1.Values{Raw: []byte(stored)}, Integers: []string{"/a/kept", "/a/tag", "/elsewhere", "/size"},
		}
		if _, err := edit.applyTo(&c); err != nil {
			t.Fatal(err)
		}
		if got := c.Version + " " + c.Digest + " " + valuesOf(c); got != want || c.Chart != "web" {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestReplacingAMemberNamesWhatIsInstalledAfresh(t *testing.T) {
	on := func(name, member string) *v1alpha1.Bundle {
		b := &v1alpha1.Bundle{}
		b.Name = name
		b.Spec.Charts = []v1alpha1.Chart{{Name: "postgres"}}
		b.Status.Clusters = []v1alpha1.ClusterStatus{{Name: member, Placement: v1alpha1.PlacementPlaced}}
		return b
	}
	text := installedAfresh("eu-1", []*v1alpha1.Bundle{on("here", "eu-1"), on("elsewhere", "us-1")})
	if !strings.Contains(text, "here, chart postgres") || !strings.Contains(text, "new passwords") || strings.Contains(text, "elsewhere") {
		t.Error(text)
	}
}

func TestRerenderWithoutAChartIsForAllCharts(t *testing.T) {
	b := &v1alpha1.Bundle{}
	b.Spec.Charts = []v1alpha1.Chart{{Name: "front"}, {Name: "back"}}
	d := &draft{chart: &chartEdit{name: "web", rerender: "now"}}
	patch, err := d.editCharts(b)
	const want = "[{test /spec/charts/0/name front} {add /spec/charts/0/rerender now} " +
		"{test /spec/charts/1/name back} {add /spec/charts/1/rerender now}]"
	if err != nil || fmt.Sprint(patch) != want {
		t.Errorf("got %v, %v", patch, err)
	}
}

func TestAnEmptyListOfClustersIsRefusedBeforeItIsEncoded(t *testing.T) {
	const bundle = `{apiVersion: federation.flotilla.dev/v1alpha1, kind: Bundle, metadata: {name: web},
  spec: {placement: {clusters: [a]}, charts: [{name: web, clusters: []}]}}`
	_, errOut, code := offline(t, bundle, "flotilla apply -n shop -f - --dry-run")
	if code == 0 || !strings.Contains(errOut, "spec.charts[0].clusters") {
		t.Errorf("it exits with %d: %s", code, errOut)
	}
}

func TestAChartOfASourceHasNoVersionAndCanBeReplaced(t *testing.T) {
	c := v1alpha1.Chart{Source: "app", Path: "charts/web"}
	if _, err := (&chartEdit{version: "2.0.0"}).applyTo(&c); !strings.Contains(fmt.Sprint(err), "with --ref") {
		t.Errorf("--version gives %v", err)
	}
	edit := &chartEdit{source: &v1alpha1.Chart{Repository: "oci://r.example", Chart: "web", Version: "2.0.0"}}
	steps, err := edit.applyTo(&c)
	if err != nil || c.Source+c.Path != "" || !strings.Contains(fmt.Sprint(steps), "{add source } {add path }") {
		t.Errorf("--chart gives %v, %v", steps, err)
	}
}
