package build

import (
	"bytes"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-dev/flotilla/hack/test/sources"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
)

var webChart = Target{Kind: Chart, Path: "charts/web"}

func chartFile(name, version string) string {
	return "apiVersion: v2\nname: " + name + "\nversion: " + version + "\n"
}

// describing is a template that shows which chart it is in, and which files that has.
var describing = configMap(`"{{ .Chart.Name }}-{{ .Chart.Version }}"`) +
	"data:\n{{- range $name, $text := .Files }}\n  {{ $name }}: {{ toString $text | quote }}\n{{- end }}\n"

func dbArchive(version string) []byte {
	return charttest.Pack(charttest.Files{"db/Chart.yaml": chartFile("db", version), "db/templates/a.yaml": describing})
}

func TestAChartGivesWhatHelmDependencyBuildDoes(t *testing.T) {
	dir := t.TempDir()
	server := httptest.NewServer(http.FileServer(http.Dir(filepath.Join(dir, "published"))))
	defer server.Close()
	var b testBuilder
	b.charts = map[Dependency][]byte{}
	publish := func(version string) {
		b.charts[Dependency{server.URL, "db", version}] = dbArchive(version)
		check(t, sources.Files{"published/db-" + version + ".tgz": string(dbArchive(version))}.Write(dir))
		runTool(t, dir, "helm", "repo", "index", "published")
	}
	publish("1.1.0")
	publish("2.0.0")
	files := sources.Files{
		"charts/web/Chart.yaml": chartFile("web", "1.0.0") + "dependencies:\n" +
			"- {name: db, version: 1.x, repository: " + server.URL + "}\n" +
			"- {name: db, alias: newer, version: ^2, repository: " + server.URL + "}\n" +
			"- {name: common, version: '*', repository: 'file://../common'}\n" +
			"- {name: own, version: 0.1.0}\n",
		"charts/web/templates/a.yaml":            describing,
		"charts/web/templates/.a.yaml.swp":       "{{",
		"charts/web/.helmignore":                 "*.bak\nci/\n",
		"charts/web/values.bak":                  "",
		"charts/web/ci/secrets.yaml":             "a: " + encrypted,
		"charts/web/notes.txt":                   "\uFEFFa\r\n",
		"charts/web/LICENSE":                     sources.Link("../../LICENSE"),
		"charts/web/charts/own/Chart.yaml":       chartFile("own", "0.1.0"),
		"charts/web/charts/own/templates/a.yaml": describing,
		"charts/common/Chart.yaml":               chartFile("common", "0.3.0"),
		"charts/common/templates/a.yaml":         describing,
		"LICENSE":                                "free",
	}
	check(t, files.Write(dir))
	runTool(t, dir, "helm", "repo", "add", "published", server.URL)
	runTool(t, dir, "helm", "dependency", "update", webChart.Path)
	lock, err := os.ReadFile(filepath.Join(dir, "charts/web/Chart.lock"))
	check(t, err)
	files["charts/web/Chart.lock"] = string(lock)
	// The lock holds against a newer version, and against an older one that somebody has committed.
	publish("1.2.0")
	files["charts/web/charts/db-1.0.0.tgz"] = string(dbArchive("1.0.0"))
	check(t, os.RemoveAll(filepath.Join(dir, "charts")))
	check(t, files.Write(dir))
	runTool(t, dir, "helm", "dependency", "build", webChart.Path)
	want := runTool(t, dir, "helm", "template", "web", webChart.Path)

	built := b.build(t, treeOf(t, files), webChart, nil)
	if built.Faults != nil {
		t.Fatal(built.Faults)
	}
	check(t, sources.Files{"built.tgz": string(built.Data)}.Write(dir))
	got := runTool(t, dir, "helm", "template", "web", "built.tgz")
	if diff := cmp.Diff(want, got); diff != "" || !strings.Contains(got, "db-1.1.0") {
		t.Errorf("%s\n%s", diff, got)
	}

	files["charts/web/values.bak"] = "changed"
	if again := b.build(t, treeOf(t, files), webChart, nil); !bytes.Equal(again.Data, built.Data) {
		t.Error("the same chart gives other bytes")
	}
	if !built.HoldsFor(treeOf(t, files)) {
		t.Error("a change to an ignored file needs a build")
	}
	files["charts/common/templates/a.yaml"] = ""
	if built.HoldsFor(treeOf(t, files)) {
		t.Error("a change to a dependency needs no build")
	}
}

func TestADependencyThatIsCommittedIsNotFetched(t *testing.T) {
	files := sources.Files{
		"charts/web/Chart.yaml": chartFile("web", "1.0.0") +
			"dependencies: [{name: db, version: 1.1.0, repository: 'oci://example.invalid'}]",
	}
	var b testBuilder
	_, err := Builder{Run: b.run, FetchChart: b.fetchChart}.Complete(t.Context(), treeOf(t, files), webChart, nil)
	if err == nil || err.Error() != "the dependency db 1.1.0 from oci://example.invalid: the repository is down" {
		t.Errorf("got %v", err)
	}
	files["charts/web/charts/db-1.1.0.tgz"] = string(dbArchive("1.1.0"))
	if built := b.build(t, treeOf(t, files), webChart, nil); built.Faults != nil {
		t.Error(built.Faults)
	}
}

func TestABadChartStallsWithItsLine(t *testing.T) {
	const at = "charts/web/Chart.yaml:5: the dependency db: "
	const staleLock = "dependencies: [{name: db, version: 1.1.0, repository: 'https://example.invalid'}]"
	dependsOnWeb := chartFile("db", "1.0.0") + "dependencies: [{name: web, repository: 'file://../web'}]"
	for name, c := range map[string]struct {
		dependency string
		more       sources.Files
		want       string
	}{
		"no lock":       {"version: ^2, repository: 'https://example.invalid'", nil, at + "it needs a URL and an exact version"},
		"stale lock":    {"version: ^2, repository: 'https://example.invalid'", sources.Files{"charts/web/Chart.lock": staleLock}, at + "the lock does not fit it"},
		"credentials":   {"version: 1.0.0, repository: 'https://a:hunter2@example.invalid'", nil, at + "its repository must be a URL with no"},
		"no repository": {"version: 1.0.0", nil, at + "it has no repository"},
		"outside":       {"repository: 'file://../../../db'", nil, at + "its path leads out of the repository"},
		"missing":       {"repository: 'file://../db'", nil, at + "charts/db is not in the repository"},
		"other version": {"version: ^2, repository: 'file://../db'", sources.Files{"charts/db/Chart.yaml": chartFile("db", "1.0.0")}, at + "charts/db has db 1.0.0"},
		"circle":        {"repository: 'file://../db'", sources.Files{"charts/db/Chart.yaml": dependsOnWeb}, "charts/web: a link or a dependency leads back"},
		"values":        {"", sources.Files{"charts/web/values.yaml": "a: b\nc: d: e"}, "charts/web/values.yaml:2: not valid YAML"},
		"submodule":     {"", sources.Files{"charts/web/charts/db": submodule}, "charts/web/charts/db: is a submodule"},
		"LFS":           {"", sources.Files{"charts/web/charts/db-1.0.0.tgz": lfs}, "charts/web/charts/db-1.0.0.tgz:1: is a pointer"},
	} {
		t.Run(name, func(t *testing.T) {
			files := sources.Files{
				"charts/web/Chart.yaml": chartFile("web", "1.0.0") + "dependencies:\n- {name: db, " + c.dependency + "}\n",
			}
			maps.Copy(files, c.more)
			wantFault(t, new(testBuilder).build(t, treeOf(t, files), webChart, nil), c.want)
		})
	}
	empty := treeOf(t, sources.Files{"charts/web/README.md": ""})
	wantFault(t, new(testBuilder).build(t, empty, webChart, nil), "charts/web: has no Chart.yaml")
}
