package source

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/util/json"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
)

const widget = "apiVersion: example.com/v1\nkind: Widget\nmetadata:\n  name: w\n"

func configMap(name string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\n"
}

// read writes the files into a new working directory and reads them.
func read(t *testing.T, files map[string]string, options Options) (objects []Object, warnings string, err error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o750); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	options.Warn = func(format string, args ...any) { warnings += fmt.Sprintf(format+"\n", args...) }
	objects, err = Read(options)
	return objects, warnings, err
}

func readText(text string) ([]Object, error) {
	return Read(Options{Paths: []string{"-"}, Stdin: strings.NewReader(text), Warn: func(string, ...any) {}})
}

func names(objects []Object) string {
	var all []string
	for _, object := range objects {
		all = append(all, object.ID.Name)
	}
	return strings.Join(all, " ")
}

func TestEveryWayToSaveAFileReadsTheSame(t *testing.T) {
	text := configMap("a") + "data:\n  greeting: |\n    grüß 😀\n    dich\n"
	asJSON := `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"greeting": "gr\u00fcß \ud83d\ude00\ndich\n"}}`
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		encoded, err := unicode.UTF16(order, mark).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	want := map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": "a"},
		"data": map[string]any{"greeting": "grüß 😀\ndich\n"},
	}
	for name, input := range map[string]string{
		"plain":             text,
		"empty documents":   "# licence\n---\n---\n# a\n" + text + "...\n---\nnull\n",
		"CRLF":              strings.ReplaceAll(text, "\n", "\r\n"),
		"BOM":               "\uFEFF" + text,
		"joined BOMs":       "\uFEFF# first\n---\n\uFEFF" + text,
		"UTF-16":            utf16(unicode.LittleEndian, unicode.UseBOM),
		"big-endian UTF-16": utf16(unicode.BigEndian, unicode.UseBOM),
		"directive":         "%YAML 1.1\n--- # first\n" + text,
		"JSON":              asJSON,
		"JSON array":        "[\n\t" + asJSON + "\n]",
		"JSON stream":       `{"apiVersion": "v1", "kind": "List", "items": []}` + asJSON,
		"flow YAML":         `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {greeting: "grüß 😀\ndich\n"}}`,
		"typed list":        "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: a}\n  data: {greeting: \"grüß 😀\\ndich\\n\"}\n",
		"export":            strings.Replace(text, "  name: a\n", "  name: a\n  uid: u\n  resourceVersion: '7'\nstatus: {}\n", 1),
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := readText(input)
			if err != nil || len(objects) != 1 {
				t.Fatalf("got %d objects, %v", len(objects), err)
			}
			if diff := cmp.Diff(want, objects[0].Content); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestValuesMeanWhatTheyMeanToKubectl(t *testing.T) {
	values := []string{
		"yes", "No", "on", "y", "yEs", "'yes'", "~", "", "0644", "0o17", "089", "0x1F", "0b11", "-0b11", "1_000", "1e3", "1.10", ".5", "+1",
		"1e999", "12:30:45", "2024-01-02", "2024-01-02T03:04:05Z", "1.2.3", "100m", "9223372036854775807", "-9223372036854775808",
		"9007199254740993", "9223372036854776000", "=", "<<", "!!str 5", "!!int '5'", "!!binary aGk=", "+Inf", "0x1p3", ">\n  a\n  b",
		"{8080: a, true: b, 1.5: c, 'on': d}", "[&a {p: 1, q: 2}, *a, {<<: *a, q: 3}, {<<: [{p: 9}, *a]}, {p: 1, <<: *a}]",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		const alphabet = "0011789+-._exob"
		value := make([]byte, 2+random.IntN(5))
		for i := range value {
			value[i] = alphabet[random.IntN(len(alphabet))]
		}
		values = append(values, string(value))
	}
	for _, value := range values {
		text := widget + "spec: " + value + "\n"
		theirs, err := kubeyaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatalf("%s: %v", value, err)
		}
		want, err := manifest.Canonical(theirs)
		if err != nil {
			t.Fatal(err)
		}
		objects, err := readText(text)
		if err != nil {
			t.Errorf("%s: %v", value, err)
			continue
		}
		ours, err := json.Marshal(objects[0].Content)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := manifest.Canonical(ours); err != nil || string(got) != string(want) {
			t.Errorf("%s: got %s (%v), kubectl reads %s", value, got, err, want)
		}
	}
}

func aliasBomb() string {
	bomb := widget + "spec:\n  a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return bomb
}

func TestAmbiguousInputIsRefusedWithItsLine(t *testing.T) {
	for name, test := range map[string]struct{ input, want string }{
		"duplicate key":       {widget + "spec:\n  a: 1\n  a: 2\n", `:7: the key "a" was already given on line 6`},
		"duplicate JSON key":  {"{\n\"a\": 1,\n\"a\": 2}", `:3: the key "a" was already given on line 2`},
		"no separator":        {widget + widget, ":5: apiVersion was already given on line 1; put a line of ---"},
		"boolean key":         {widget + "spec:\n  on: push\n", ":6: kubectl would read the key on as true"},
		"octal key":           {widget + "spec:\n  010: a\n", ":6: kubectl would read the key 010 as 8"},
		"late merge":          {widget + "base: &b {a: 1}\nspec:\n  a: 2\n  <<: *b\n", `:8: << brings in "a"`},
		"huge integer":        {widget + "spec: 12345678901234567890123\n", ":5: the number is too large"},
		"huge JSON number":    {"{\n\"a\": 1e999}", ":2: the value is not a valid float"},
		"infinity":            {widget + "spec: .inf\n", ":5: infinity"},
		"unknown tag":         {widget + "spec: !vault hunter2\n", ":5: has a YAML tag"},
		"template":            {widget + "spec: {{ .Values.spec }}\n", ":5: a key must be text"},
		"numeric label":       {widget + "  labels:\n    app.io/version: 1.10\n", ":6: metadata.labels[app.io/version] must be text"},
		"boolean data":        {configMap("a") + "data:\n  country: NO\n", ":6: data[country] must be text"},
		"Latin-1":             {widget + "spec: gr\xfcn\n", ":5: is not UTF-8"},
		"truncated UTF-16":    {"\xff\xfea\x00\n\x00b", ":2: is not UTF-8, or is damaged"},
		"UTF-16 with no mark": {"a\x00:\x00\n\x00", ":1: has the control character U+0000; remove it, or save the file as UTF-8"},
		"control character":   {widget + "spec: \x1b[0m\n", ":5: has the control character U+001B"},
		"tab":                 {widget + "spec:\n\ta: 1\n", ":6: not valid YAML: indent with spaces"},
		"non-breaking indent": {widget + "spec:\n\u00a0\u00a0a: 1\n", ":6: a key has a non-breaking"},
		"non-breaking space":  {"apiVersion:\u00a0v1\nkind: Pod\n", ":1: not valid YAML: replace the non-breaking"},
		"Markdown":            {"```yaml\n" + widget + "```\n", ":1: not valid YAML: remove the Markdown fence"},
		"misspelt List":       {"apiVersion: v1\nkind: list\nitems: []\n", ":2: this has items and no name"},
		"unknown alias":       {widget + "spec: *hunter2\n", ":5: not valid YAML: an alias has no anchor"},
		"truncated JSON":      {"{\n\"a\": [1,\n", ":2: not valid JSON"},
		"no kind":             {widget + "---\napiVersion: v1\nmetadata: {name: a}\n", ":6: kind: Required"},
		"item with no name":   {"apiVersion: v1\nkind: PodList\nitems:\n- metadata: {name: a}\n- metadata: {}\n", ":5: metadata.name: Required"},
		"prose":               {widget + "---\nhello\n", ":6: expected a Kubernetes object"},
		"nothing":             {"# helm failed\n", ": holds no Kubernetes objects"},
		"alias bomb":          {aliasBomb(), ":12: aliases expand to more than 8 MiB"},
		"alias of itself":     {widget + "spec: &a [*a]\n", ":5: nested more than 100"},
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := readText(test.input)
			if err == nil || !strings.Contains(err.Error(), "<stdin>"+test.want) || objects != nil {
				t.Fatalf("got %d objects and %v, want %q", len(objects), err, test.want)
			}
			if strings.Contains(err.Error(), "hunter2") {
				t.Errorf("the error quotes a value: %v", err)
			}
		})
	}
}

func TestFolderYieldsItsManifestsAndNamesWhatItLeavesOut(t *testing.T) {
	files := map[string]string{
		"app/a.yaml": configMap("a"), "app/b.YML": configMap("b"), "app/README.md": "# app", "app/._a.yaml": "\x00\x05",
		"app/values.yaml": "on: 3\n", "app/a.yaml.bak": configMap("old"), "app/setup/c.yaml": configMap("c"), "app/.git/d.yaml": configMap("d"),
	}
	objects, warnings, err := read(t, files, Options{Paths: []string{"app", "./app/a.yaml"}})
	if err != nil || names(objects) != "a b" {
		t.Errorf("got %q, %v", names(objects), err)
	}
	if want := "left out the folder app/setup; -R reads it\nleft out app/values.yaml, which holds no Kubernetes objects\n"; warnings != want {
		t.Errorf("warnings: %s", warnings)
	}

	if err := os.Symlink("..", "app/setup/loop"); err != nil {
		t.Fatal(err)
	}
	objects, err = Read(Options{Paths: []string{"app"}, Recursive: true, Warn: t.Logf})
	if err != nil || names(objects) != "a b c" {
		t.Errorf("with -R: got %q, %v", names(objects), err)
	}
}

func TestOneBadFileRefusesTheFolder(t *testing.T) {
	for file, test := range map[string]struct{ text, want string }{
		"app/b.yaml":             {"metadata: {name: b}\n", "app/b.yaml:1: kind: Required"},
		"app/b.json":             {"{\n// note\n\"kind\": \"Pod\"}", "app/b.json:2: not valid JSON"},
		"app/kustomization.yaml": {"resources: [a.yaml]\n", "build it with -k app"},
		"app/Chart.yaml":         {"apiVersion: v2\n", "--chart app"},
	} {
		objects, _, err := read(t, map[string]string{"app/a.yaml": configMap("a"), file: test.text}, Options{Paths: []string{"app"}})
		if err == nil || !strings.Contains(err.Error(), test.want) || objects != nil {
			t.Errorf("%s: got %v, want %q", file, err, test.want)
		}
	}
}

func TestHelmHooksAreLeftOutAndKeptObjectsProtected(t *testing.T) {
	annotated := func(name, annotations string) string {
		return "---\n" + configMap(name) + "  annotations: {" + annotations + "}\n"
	}
	objects, warnings, err := read(t, map[string]string{"chart.out": annotated("test", "helm.sh/hook: test") +
		annotated("cleanup", "helm.sh/hook: 'pre-delete, post-rollback'") +
		annotated("migrate", "helm.sh/hook: 'pre-upgrade,pre-rollback'") +
		annotated("kept", "helm.sh/resource-policy: keep") +
		annotated("overruled", "helm.sh/resource-policy: keep, flotilla.dev/prune: 'true'"),
	}, Options{Paths: []string{"chart.out"}})
	if err != nil || names(objects) != "migrate kept overruled" {
		t.Fatalf("got %q, %v", names(objects), err)
	}
	if !strings.Contains(warnings, "chart.out:2: left out ConfigMap test") || !strings.Contains(warnings, "ConfigMap cleanup") {
		t.Errorf("warnings: %s", warnings)
	}
	for i, want := range []string{"", "false", "true"} {
		if got := manifest.Text(objects[i].Content, "metadata", "annotations", "flotilla.dev/prune"); got != want {
			t.Errorf("%s: prune is %q, want %q", objects[i].ID, got, want)
		}
	}
}

func TestKustomizationIsBuilt(t *testing.T) {
	files := map[string]string{"k/kustomization.yaml": "namePrefix: eu-\nresources: [a.yaml]\n", "k/a.yaml": configMap("a")}
	if objects, _, err := read(t, files, Options{Kustomize: "k"}); err != nil || names(objects) != "eu-a" {
		t.Errorf("got %q, %v", names(objects), err)
	}
	files["k/a.yaml"] = aliasBomb()
	if _, _, err := read(t, files, Options{Kustomize: "k"}); err == nil || !strings.Contains(err.Error(), "a.yaml:1: aliases expand") {
		t.Errorf("alias bomb: got %v", err)
	}
}

func TestPositionFindsAFieldOrWhatSurroundsIt(t *testing.T) {
	objects, err := readText("# head\n" + widget + "spec:\n  ports:\n  - port: 1\n  - port: 2\n    name: b\n")
	if err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]int{"": 2, "metadata.name": 5, "metadata.namespace": 4, ".spec.ports[1].name": 10, "spec.ports[7]": 7} {
		if got := objects[0].Position(field).Line; got != want {
			t.Errorf("%q is on line %d, want %d", field, got, want)
		}
	}
}
