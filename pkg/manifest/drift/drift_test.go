package drift

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

func decode(t *testing.T, text string) map[string]any {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	object, err := manifest.Decode(raw)
	if err != nil {
		t.Fatal(err)
	}
	return object
}

// liveOf returns an object with the fieldsV1 of Flotilla and of a rival.
func liveOf(t *testing.T, content, ours, theirs string) map[string]any {
	t.Helper()
	live := decode(t, content)
	live["metadata"] = decode(t, fmt.Sprintf(`{resourceVersion: "7", managedFields: [
  {manager: flotilla, operation: Apply, fieldsV1: {%s}}, {manager: rival, operation: Update, fieldsV1: {%s}}]}`, ours, theirs))
	return live
}

func ignoring(t *testing.T, path string) []manifest.Ignored {
	t.Helper()
	if path == "" {
		return nil
	}
	path, unlessZero := strings.CutSuffix(path, "!")
	pointer, err := manifest.ParsePointer(path)
	if err != nil {
		t.Fatal(err)
	}
	return []manifest.Ignored{{Path: pointer, UnlessZero: unlessZero}}
}

const (
	itemA = `'k:{"name":"a"}': {.: {}, "f:name": {}, "f:v": {}}`
	itemB = `'k:{"name":"b"}': {.: {}, "f:name": {}, "f:v": {}}`
)

func TestCompare(t *testing.T) {
	for _, c := range []struct{ name, wanted, live, ours, theirs, ignored, want string }{
		{name: "fields that the manifest does not set", wanted: "{a: 1}", live: "{a: 1, b: 2}", ours: `"f:a": {}`, theirs: `"f:b": {}`},
		{name: "a changed field", wanted: "{a: 1}", live: "{a: 2}", theirs: `"f:a": {}`, want: "/a changed by rival"},
		{name: "a removed field", wanted: "{m: {a/b: 1}}", live: "{}", want: "/m/a~1b changed"},
		{name: "a change that kept our claim", wanted: "{a: x}", live: "{a: z}", ours: `"f:a": {}`, want: "/a changed"},
		{name: "the server's spelling", wanted: "{cpu: 1000m, count: 2, flag: false, none: null, list: }", live: `{cpu: "1", count: "2"}`,
			ours: `"f:cpu": {}, "f:count": {}, "f:flag": {}`},
		{name: "another's spelling", wanted: "{a: 1000m}", live: `{a: "1"}`, theirs: `"f:a": {}`, want: "/a changed by rival"},
		{name: "a removed empty map", wanted: "{emptyDir: {}}", live: "{hostPath: {path: /}}", want: "/emptyDir changed"},
		{name: "defaults in an atomic map", wanted: "{m: {a: 1}}", live: "{m: {a: 1, b: 2}}", ours: `"f:m": {}`},
		{name: "a key added to an atomic map", wanted: "{m: {a: 1}}", live: "{m: {a: 1, b: 2}}", theirs: `"f:m": {}`, want: "/m changed by rival"},
		{name: "an item added to an atomic list", wanted: "{l: [a]}", live: "{l: [a, b]}", theirs: `"f:l": {}`, want: "/l changed by rival"},
		{name: "an item added to a set", wanted: "{l: [a]}", live: "{l: [b, a]}", ours: `"f:l": {'v:"a"': {}}`},
		{name: "an item injected into a keyed list", wanted: "{l: [{name: b, v: 1}]}", live: "{l: [{name: a, v: 2}, {name: b, v: 1}]}",
			ours: `"f:l": {` + itemB + `}`, theirs: `"f:l": {` + itemA + `}`},
		{name: "a reordered keyed list", wanted: "{l: [{name: a}, {name: b}]}", live: "{l: [{name: b}, {name: a}]}",
			ours: `"f:l": {` + itemA + "," + itemB + `}`, want: "/l changed"},
		{name: "a port whose protocol is defaulted", wanted: "{l: [{port: 53, protocol: UDP}, {port: 53}]}", live: "{l: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]}",
			ours: `"f:l": {'k:{"port":53,"protocol":"TCP"}': {.: {}}}`},
		{name: "an ignored field of every item", wanted: "{l: [{name: a, v: 1}]}", live: "{l: [{name: a, v: 2}]}", theirs: `"f:l": {` + itemA + `}`, ignored: "/l/*/v"},
		{name: "an autoscaled count", wanted: "{replicas: 1}", live: "{replicas: 4}", ignored: "/replicas!"},
		{name: "an autoscaled count at zero", wanted: "{replicas: 1}", live: "{replicas: 0}", ignored: "/replicas!", want: "/replicas changed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := ""
			if found := Compare(decode(t, c.wanted), liveOf(t, c.live, c.ours, c.theirs), ignoring(t, c.ignored)); len(found) > 0 {
				got = Describe(found)
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestABaselineExcusesOnlyItsOwnValue(t *testing.T) {
	compare := func(value string) []Difference {
		return Compare(decode(t, "{image: web}"), liveOf(t, "{image: "+value+"}", `"f:image": {}`, ""), nil)
	}
	baseline := compare("mirror/web")
	if left := Without(compare("mirror/web"), baseline); len(left) != 0 {
		t.Errorf("what the webhook does counts as drift: %v", left)
	}
	if left := Without(compare("other"), baseline); len(left) != 1 {
		t.Errorf("another value gives %v", left)
	}
}

func TestVerbatim(t *testing.T) {
	const wanted = `{"metadata":{"labels":{"a":"1"}},"kind":"ConfigMap","data":{"kind":"x"}}`
	for live, want := range map[string]bool{
		`{"metadata":{"uid":"1","labels":{"a":"1"}},"data":{"kind":"x"},"more":1}`: true,
		`{"metadata":{"labels":{"a":"2"}},"data":{"kind":"x"}}`:                    false,
		`{"metadata":{"labels":{"a":"1"}},"data":{"kind":"y"}}`:                    false,
		`{"metadata":{"labels":{"a":"1"}}}`:                                        false,
	} {
		if got := Verbatim([]byte(wanted), live); got != want {
			t.Errorf("%s: got %v", live, got)
		}
	}
}

func TestYield(t *testing.T) {
	for _, c := range []struct{ name, wanted, live, ours, theirs, ignored, want string }{
		{name: "ours is sent as it is", wanted: "{s: {r: 1}}", live: "{s: {r: 3}}", ours: `"f:s": {"f:r": {}}`, ignored: "/s/r", want: "{s: {r: 3}}"},
		{name: "ours is kept when its parent is dropped", wanted: "{}", live: "{s: {r: 3, x: 1}}", ours: `"f:s": {"f:r": {}, "f:x": {}}`, ignored: "/s/r", want: "{s: {r: 3}}"},
		{name: "theirs is left out", wanted: "{s: {r: 1, x: 1}}", live: "{s: {r: 3}}", theirs: `"f:s": {"f:r": {}}`, ignored: "/s/r", want: "{s: {x: 1}}"},
		{name: "a removed one stays away", wanted: "{s: {r: 1}}", live: "{}", ignored: "/s/r", want: "{s: {}}"},
		{name: "a map is split by owner", wanted: "{d: {a: 1, b: 1, c: 1}}", live: "{d: {a: 2, b: 2}}", ours: `"f:d": {"f:a": {}}`, theirs: `"f:d": {"f:b": {}}`, ignored: "/d", want: "{d: {a: 2}}"},
		{name: "part of an atomic list is sent with the rest", wanted: "{l: [{a: 1, b: 1}]}", live: "{l: [{a: 2, b: 2}]}", theirs: `"f:l": {}`, ignored: "/l/0/a", want: "{l: [{a: 2, b: 1}]}"},
		{name: "items are matched by key, and a new one is whole", wanted: "{l: [{name: c, v: 1}, {name: b, v: 1}]}", live: "{l: [{name: a, v: 5}, {name: b, v: 6}]}",
			ours: `"f:l": {` + itemA + "," + itemB + `}`, ignored: "/l/*/v", want: "{l: [{name: c, v: 1}, {name: b, v: 6}]}"},
		{name: "zero replicas are taken back", wanted: "{r: 2}", live: "{r: 0}", ours: `"f:r": {}`, ignored: "/r!", want: "{r: 2}"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := decode(t, c.wanted)
			Yield(got, liveOf(t, c.live, c.ours, c.theirs), ignoring(t, c.ignored))
			if diff := cmp.Diff(decode(t, c.want), got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDisownEndsOnlyTheClaimsOnOurFields(t *testing.T) {
	patch := Disown(liveOf(t, "{}", `"f:a": {"f:x": {}}`, `"f:a": {".": {}, "f:x": {}}, "f:b": {}`), nil)
	if diff := cmp.Diff(liveOf(t, "{}", `"f:a": {"f:x": {}}`, `"f:b": {}`), decode(t, string(patch))); diff != "" {
		t.Error(diff)
	}
	if patch := Disown(liveOf(t, "{}", `"f:a": {}`, `"f:b": {}`), nil); patch != nil {
		t.Errorf("with nothing shared, got %s", patch)
	}
}

func TestChangesSkipBookkeepingAndHideSecrets(t *testing.T) {
	for kind, want := range map[string]string{
		"ConfigMap": `[{/data/a "1" "2" } {/data/b  "3" }]`,
		"Secret":    `[{/data/a "(hidden)" "(hidden)" } {/data/b  "(hidden)" }]`,
	} {
		before := decode(t, `{apiVersion: v1, kind: `+kind+`, metadata: {resourceVersion: "1"}, data: {a: "1"}}`)
		after := decode(t, `{apiVersion: v1, kind: `+kind+`, metadata: {resourceVersion: "2", labels: {flotilla.dev/hub: h}}, data: {a: "2", b: "3"}}`)
		if got := fmt.Sprint(Changes(before, after, nil)); got != want {
			t.Errorf("for a %s, got %s, want %s", kind, got, want)
		}
	}
}

func TestAChangeNamesTheItemsOnItsPathUnlessItIsConfidential(t *testing.T) {
	before, after := decode(t, `{spec: {env: [{name: a/b, args: [x]}]}}`), decode(t, `{spec: {env: [{name: a/b, args: [z]}]}}`)
	for want, confidential := range map[string]manifest.Fields{"/spec/env/[name=a~1b]/args/[0]": nil, "/spec/env/[0]/args/[0]": {"/spec/env"}} {
		if got := Changes(before, after, confidential); len(got) != 1 || got[0].NamedPath != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}
