package helm

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/Masterminds/sprig/v3"
	"github.com/tidwall/gjson"

	"github.com/flotilla-dev/flotilla/pkg/builder/chart"
	"github.com/flotilla-dev/flotilla/pkg/builder/chart/charttest"
)

func render(archive []byte, request chart.Request) *chart.Output {
	request.Name = "app"
	request.Values = json.RawMessage("{}")
	return Render(archive, &request, func(string) {})
}

func drawsOf(output *chart.Output) chart.Draws {
	draws := chart.Draws{}
	for _, call := range output.Calls {
		draws[call.Key] = call.Draw
	}
	return draws
}

// valueOf returns the field value of the document that comes from a template.
func valueOf(t *testing.T, output *chart.Output, template string) string {
	t.Helper()
	for _, document := range output.Documents {
		if strings.HasSuffix(document.Source, "/"+template) {
			return gjson.GetBytes(document.JSON, "value").Raw
		}
	}
	t.Fatalf("%s gave nothing: %v", template, output.Failure)
	return ""
}

func TestWhatAChartDrawsIsTheSameInEveryLaterRender(t *testing.T) {
	for _, call := range []string{
		"randAlpha 20", "randAlphaNum 20", "randAscii 20", "randNumeric 20", "randBytes 20", "randInt 0 1000000000",
		"uuidv4", `shuffle "abcdefghijklmnopqrstuvwxyz"`,
		"now", `date "15:04:05.000000000" ""`, `genPrivateKey "ed25519"`, `genCAWithKey "ca" 1 (genPrivateKey "ecdsa")`,
		`htpasswd "a" "b"`, `encryptAES "key" "text"`,
		`genSignedCertWithKey "a" nil nil 1 (genCAWithKey "ca" 1 (genPrivateKey "ecdsa")) (genPrivateKey "ecdsa")`,
		`tpl "{{ uuidv4 }}" .`,
	} {
		archive := charttest.Of("value: {{ " + call + " | toJson }}")
		first := render(archive, chart.Request{})
		again := render(archive, chart.Request{Draws: drawsOf(first)})
		reseeded := render(archive, chart.Request{Draws: drawsOf(first), Reseed: "new"})
		want := valueOf(t, first, "all.yaml")
		if valueOf(t, again, "all.yaml") != want || again.Drew() || valueOf(t, reseeded, "all.yaml") == want {
			t.Errorf("%s gives %s, then %s, and reseeded %s", call, want, valueOf(t, again, "all.yaml"),
				valueOf(t, reseeded, "all.yaml"))
		}
		shown := render(archive, chart.Request{Draws: drawsOf(first), StandIn: true})
		got := valueOf(t, shown, "all.yaml")
		if got == valueOf(t, first, "all.yaml") ||
			got != valueOf(t, render(archive, chart.Request{StandIn: true}), "all.yaml") {
			t.Errorf("the stand-in of %s is %s", call, got)
		}
	}
}

func TestNoFunctionThatLooksRandomIsOverlooked(t *testing.T) {
	for name := range sprig.TxtFuncMap() {
		if (strings.HasPrefix(name, "rand") || strings.HasPrefix(name, "gen") || strings.HasPrefix(name, "uuid")) &&
			!slices.Contains(drawing, name) {
			t.Errorf("%s is not among the functions that draw", name)
		}
	}
	output := render(charttest.Of(`{{ $d := dict "c" 1 "a" 2 "e" 3 "b" 4 "d" 5 }}value: {{ list (keys $d) (values $d) | toJson }}`), chart.Request{})
	if got := valueOf(t, output, "all.yaml"); got != `[["a","b","c","d","e"],[2,4,1,5,3]]` {
		t.Errorf("keys and values give %s", got)
	}
}

func TestDrawsOutlastAnUpgradeOfTheChart(t *testing.T) {
	const two = "value: [{{ randAlpha 9 }}, {{ randAlpha 9 }}]"
	first := render(charttest.With(charttest.Files{"templates/secret.yaml": two}), chart.Request{})
	// Members' records hold draws under these keys, so they must never change.
	if keys := strings.Join(slices.Sorted(maps.Keys(drawsOf(first))), " "); keys != "2743493409b0cfb23b5c35c2 7b92637dd78cc2fbefe5e063" {
		t.Errorf("the keys are %s", keys)
	}
	upgraded := render(charttest.With(charttest.Files{
		"Chart.yaml":            "{apiVersion: v2, name: fork, version: 2.0.0}",
		"templates/secret.yaml": "new: {{ randAlpha 10 }}\n" + two,
		"templates/user.yaml":   `value: {{ (include (print .Template.BasePath "/secret.yaml") . | fromYaml).value | toJson }}`,
		"templates/z.yaml":      two,
	}), chart.Request{Draws: drawsOf(first)})
	want := valueOf(t, first, "secret.yaml")
	kept := valueOf(t, upgraded, "secret.yaml")
	included := valueOf(t, upgraded, "user.yaml")
	other := valueOf(t, upgraded, "z.yaml")
	if kept != want || included != want || other == want {
		t.Errorf("%s became %s, is included as %s, and another template has %s", want, kept, included, other)
	}
}

func TestLookupAsksAndIsAnswered(t *testing.T) {
	archive := charttest.Of(`value: {{ dig "spec" "replicas" "none" (lookup "apps/v1" "Deployment" "shop" "web") }}`)
	first := render(archive, chart.Request{})
	if len(first.Questions) != 1 || first.Questions[0].Key() != "apps/v1 Deployment shop web" ||
		valueOf(t, first, "all.yaml") != `"none"` {
		t.Fatalf("it asks %v", first.Questions)
	}
	answers := map[string]json.RawMessage{first.Questions[0].Key(): json.RawMessage(`{"spec":{"replicas":12000000}}`)}
	if got := valueOf(t, render(archive, chart.Request{Answers: answers}), "all.yaml"); got != "12000000" {
		t.Errorf("it finds %s", got)
	}
}

func TestAFailureSaysWhatAndWhere(t *testing.T) {
	described := func(more string) []byte {
		return charttest.With(charttest.Files{
			"Chart.yaml": "{apiVersion: v2, name: app, version: 1.0.0, " + more + "}",
		})
	}
	for _, c := range []struct {
		archive        []byte
		message, place string
	}{
		{charttest.Of("\n\n{{ fail \"no\" }}"), "no", "app/templates/all.yaml:3"},
		{charttest.Of("\n{{ nothing }}"), `"nothing" not defined`, "app/templates/all.yaml:2"},
		{charttest.Of("{{ if true }}\n"), "unexpected EOF", "app/templates/all.yaml:2"},
		{charttest.Of(`{{ env "HOME" }}`), `"env" not defined`, "app/templates/all.yaml:1"},
		{charttest.Of("a: b\n c: d: e"), "line 2", "app/templates/all.yaml"},
		{
			charttest.Of("{{ range until 1001 }}{{ uuidv4 }}{{ end }}"), "at most 1000 random values",
			"app/templates/all.yaml:1",
		},
		{
			charttest.Of(`{{ range until 101 }}{{ lookup "v1" "Pod" "a" (print .) }}{{ end }}`), "at most 100 things",
			"app/templates/all.yaml:1",
		},
		{charttest.Of("{{ range until 5001 }}a: b\n---\n{{ end }}"), "more than 5000 objects", ""},
		{
			charttest.With(charttest.Files{"values.schema.json": `{"$ref": "https://example.com/schema.json"}`}),
			"skipSchemaValidation", "",
		},
		{described("type: library"), "library chart", ""},
		{described("kubeVersion: '>=1.99'"), "the member has v1.30.0", ""},
		{described("dependencies: [{name: db, version: 1.0.0}]"), "helm dependency build", ""},
	} {
		failure := render(c.archive, chart.Request{
			Capabilities: chart.Capabilities{KubernetesVersion: "v1.30.0"},
		}).Failure
		if failure == nil || !strings.Contains(failure.Message, c.message) || failure.Place != c.place {
			t.Errorf("got %#v, want %q at %q", failure, c.message, c.place)
		}
	}
}

func TestAFileThatIsIncludedForEachAccountKeepsTheOneValueOfTheSecondRelease(t *testing.T) {
	archive := charttest.With(charttest.Files{
		"templates/one.yaml": "value: {{ randAlpha 16 }}",
		"templates/all.yaml": `{{ $one := print .Template.BasePath "/one.yaml" }}
value: [{ {{ include $one (dict "user" 1) }} }, { {{ include $one (dict "user" 2) }} }]`,
	})
	first := render(archive, chart.Request{})
	if len(first.Calls) != 3 {
		t.Fatalf("the file and its two inclusions make %d draws", len(first.Calls))
	}
	i := slices.IndexFunc(first.Calls, func(call chart.Call) bool { return !strings.Contains(call.Site, "#") })
	stored := chart.Draws{first.Calls[i].Key: {Function: "randAlpha", Value: json.RawMessage(`"old"`)}}
	if got := valueOf(t, render(archive, chart.Request{Draws: stored}), "all.yaml"); strings.Count(got, `"old"`) != 2 {
		t.Errorf("the accounts have %s", got)
	}
}

func TestThePlacesOfTheMostDrawsAreFoundInFewRenders(t *testing.T) {
	archive := charttest.Of(`{apiVersion: v1, kind: Secret, metadata: {name: app}, stringData: {
  shared: "{{ uuidv4 }}{{ uuidv4 }}", {{ range until 998 }}key{{ . }}: {{ randAlpha 9 }}, {{ end }} }}`)
	renders := 0
	layout := Render(archive, &chart.Request{Values: []byte("{}"), FindLayout: true}, func(string) { renders++ }).Layout
	if renders != 16 || layout == nil {
		t.Fatalf("it takes %d renders, and finds %v", renders, layout)
	}
	for n := range 998 {
		own := layout.Of(fmt.Sprint("templates/all.yaml randAlpha ", n+1)).Own
		if len(own) != 1 || own[0].Label != fmt.Sprintf("the key key%d of Secret app", n) || own[0].Form != chart.Plain {
			t.Fatalf("draw %d lands in %+v", n, own)
		}
	}
	// Members' records hold these IDs, so they must never change.
	const shared = "f9df66feec1f8bae"
	for site, want := range map[string]string{"uuidv4 1": shared, "uuidv4 2": shared + "/1"} {
		if own := layout.Of("templates/all.yaml " + site).Own; len(own) != 1 || own[0].ID != want || !own[0].Shared {
			t.Errorf("%s, which shares its key, lands in %+v", site, own)
		}
	}
}

func TestNotesAreKeptAndCRDsLeftOutOnRequest(t *testing.T) {
	archive := charttest.With(charttest.Files{
		"templates/NOTES.txt":           "Visit {{ .Release.Name }}.",
		"charts/db/Chart.yaml":          "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/templates/NOTES.txt": "Helm does not show this.",
		"crds/widget.yaml":              "{kind: CustomResourceDefinition}",
	})
	if output := render(archive, chart.Request{}); output.Notes != "Visit app." || len(output.Documents) != 1 {
		t.Errorf("got %+v", output)
	}
	if output := render(archive, chart.Request{SkipCRDs: true}); output.Failure != nil || len(output.Documents) != 0 {
		t.Errorf("got %+v", output)
	}
}
