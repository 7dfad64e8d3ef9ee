package template_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/pkg/template"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	settings   = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: "1", b: "2"}}`
	widget     = `{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}, spec: {size: 6, big: 9007199254740993, list: [{name: a}, {name: b}]}}`
	deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 4, selector: {matchLabels: {app: web}},
		template: {spec: {containers: [{name: app, image: app}, {name: log, image: log}]}}}}`
	autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
		spec: {minReplicas: 3, maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
	password = "hunter2"
	secret   = `{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: ` + password + `}}`
)

var (
	marks = manifest.Marks{Hub: "hub", Owner: manifest.Owner{Namespace: "shop", Name: "app"}}
	eu    = template.Member{Name: "eu-1", Labels: map[string]string{"region": "eu", "size": "3", "tier": "007"}}
	us    = template.Member{Name: "us-1", Labels: map[string]string{"region": "us"}}
)

func toJSON(t testing.TB, text string) []byte {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return raw
}

func value(t testing.TB, text string) any {
	t.Helper()
	decoded, err := manifest.DecodeValue(toJSON(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return decoded
}

// spec reads the fields of a spec, written as in a YAML flow mapping.
func spec(t testing.TB, fields string) *v1alpha1.BundleSpec {
	t.Helper()
	var s v1alpha1.BundleSpec
	if err := json.Unmarshal(toJSON(t, "{"+fields+"}"), &s); err != nil {
		t.Fatal(err)
	}
	return &s
}

// patched is a spec with one resource and one override for all members.
func patched(resource, patchType, patch string) string {
	return `resources: [` + resource + `], overrides: [{name: fit, clusterSelector: {}, type: ` + patchType + `, patch: ` + patch + `}]`
}

func input(t testing.TB, fields string, host ...string) template.Input {
	t.Helper()
	s := spec(t, fields)
	in := template.Input{Marks: marks, Content: &s.Content, Ignore: s.Drift.Ignore}
	for _, text := range host {
		object, _ := value(t, text).(map[string]any)
		m, errs := manifest.Identify(object, "shop", nil)
		if len(errs) > 0 {
			t.Fatal(errs)
		}
		in.Host = append(in.Host, m)
	}
	return in
}

func compile(t testing.TB, fields string, host ...string) *template.Template {
	t.Helper()
	template, err := template.Compile(input(t, fields, host...))
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func mustRender(t testing.TB, template *template.Template, member template.Member, shares ...template.Share) []*manifest.Object {
	t.Helper()
	objects, err := template.Render(nil, member, shares, nil)
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func validate(t testing.TB, fields string) field.ErrorList {
	t.Helper()
	content, path := &spec(t, fields).Content, field.NewPath("spec")
	manifests, errs := manifest.Parse(content.Resources, "shop", path.Child("resources"))
	return slices.Concat(errs, template.ValidateOverrides(nil, content, manifests, path), template.ValidateVariables(nil, content, manifests, path))
}

// expectField compares the field at a dotted path with YAML.
func expectField(t *testing.T, object *manifest.Object, path, want string) {
	t.Helper()
	keys := strings.Split(path, ".")
	got := manifest.Map(object.Content(), keys[:len(keys)-1]...)[keys[len(keys)-1]]
	if diff := cmp.Diff(value(t, want), got); diff != "" {
		t.Errorf("%s of %s (-want +got):\n%s", path, object.ID, diff)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), password) {
		t.Errorf("got %v, want an error with %q and no password", err, want)
	}
}
