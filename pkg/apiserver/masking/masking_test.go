package masking

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func contentOf(t *testing.T, text string) (content v1alpha1.Content) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &content); err != nil {
		t.Fatal(err)
	}
	return content
}

// maskedAsManifest returns the JSON of a Bundle that another delivers, given its spec.
func maskedAsManifest(t *testing.T, spec string) string {
	t.Helper()
	var bundle map[string]any
	if err := yaml.Unmarshal([]byte("{kind: Bundle, spec: {"+spec+"}}"), &bundle); err != nil {
		t.Fatal(err)
	}
	Delivered(bundle)
	masked, _ := json.Marshal(bundle)
	return string(masked)
}

// In each case, exactly the texts SECRET are to be masked.
func TestSecretsAreMaskedAndNothingElse(t *testing.T) {
	for text, place := range map[string]string{
		`resources: [{kind: ConfigMap, data: {a: b}}, {kind: Secret, type: Opaque, data: {a: SECRET}, stringData: {b: SECRET}}]`: "spec.resources[1]",
		`resources: [{kind: Secret, metadata: {labels: {a: b}, annotations: {copy: SECRET, flotilla.dev/wave: "1"}}}]`:           "spec.resources[0]",
		`resources: [{kind: List, items: [{kind: List, items: [{kind: Secret, data: {a: SECRET}}]}]}]`:                           "spec.resources[0]",
		`resources: [{kind: SecretList, items: [{data: {a: SECRET}}]}]`:                                                          "spec.resources[0]",
		`resources: [{kind: Certificate, spec: {ref: {kind: Secret, name: a}}}]`:                                                 "",
		`overrides: [{target: {kind: Secret}, patch: {stringData: {a: SECRET, b: null}, metadata: {labels: {a: b}}}}]`:           "spec.overrides[0].patch",
		`overrides: [{target: {name: db}, patch: {data: {a: SECRET}, spec: {replicas: 1}}}]`:                                     "spec.overrides[0].patch",
		`overrides: [{patch: [{op: add, path: /data/a, value: SECRET}, {op: add, path: /type, value: b}]}]`:                      "spec.overrides[0].patch",
		`overrides: [{patch: [{op: replace, path: "", value: SECRET}]}]`:                                                         "spec.overrides[0].patch",
		`overrides: [{patch: [{op: add, path: /metadata, value: {name: a, annotations: {a: SECRET}}}]}]`:                         "spec.overrides[0].patch",
		`overrides: [{target: {kind: ConfigMap}, patch: {data: {a: b}}}, {target: {group: apps}, patch: {data: {a: b}}}]`:        "",
		`charts: [{version: "1", values: {a: SECRET, b: [SECRET, {c: SECRET}], d: 9007199254740993, e: true, f: null}}]`:         "spec.charts[0].values",
		`resources: [{kind: Bundle, spec: {charts: [{name: a, archive: SECRET, values: {a: SECRET}}]}}]`:                         "spec.resources[0]",
		`resources: [{kind: ClusterBundle, spec: {overrides: [{patch: {data: {a: SECRET}}}]}}]`:                                  "spec.resources[0]",
		`overrides: [{target: {kind: Bundle}, patch: {spec: {charts: [{name: a, values: {a: SECRET}}]}}}]`:                       "spec.overrides[0].patch",
		`overrides: [{target: {kind: Bundle}, patch: {spec: {resources: [{kind: Secret, data: {a: SECRET}}]}}}]`:                 "spec.overrides[0].patch",
		`overrides: [{target: {name: db}, patch: [{op: add, path: /spec/charts/0/values/a, value: SECRET}]}]`:                    "spec.overrides[0].patch",
		`overrides: [{target: {kind: Bundle}, patch: [{op: add, path: /spec/adoption, value: Always}]}]`:                         "",
		`charts: [{memberValues: [{name: eu, values: {a: SECRET}}]}]`:                                                            "spec.charts[0].memberValues[0].values",
	} {
		original := contentOf(t, text)
		want := contentOf(t, strings.ReplaceAll(text, "SECRET", Marker))
		got, masked := Content(original)
		gotJSON, _ := json.Marshal(got)
		wantJSON, _ := json.Marshal(want)
		if string(gotJSON) != string(wantJSON) || masked != (place != "") {
			t.Errorf("%s: got %s, masked: %t", text, gotJSON, masked)
		}
		if difference := cmp.Diff(contentOf(t, text), original); difference != "" {
			t.Errorf("%s: the original has changed: %s", text, difference)
		}
		if delivered := maskedAsManifest(t, text); delivered != maskedAsManifest(t, strings.ReplaceAll(text, "SECRET", Marker)) {
			t.Errorf("%s: as the manifest of a Bundle it is %s", text, delivered)
		}
		found := Find(&got, field.NewPath("spec"))
		if masked && found.String() != place || !masked && found != nil {
			t.Errorf("%s: the marker was found at %s", text, found)
		}
	}
}

func TestAPackedChartAndACopyOfTheSpecAreMasked(t *testing.T) {
	content, _ := Content(v1alpha1.Content{Charts: []v1alpha1.Chart{{Archive: []byte("packed")}}})
	if string(content.Charts[0].Archive) != Marker || !Holds(&content) {
		t.Errorf("the archive is %q", content.Charts[0].Archive)
	}
	b := &v1alpha1.Bundle{}
	b.Annotations, _ = Annotations(map[string]string{"kapp.k14s.io/original": `{"spec":{}}`, "note": "spec"})
	if b.Annotations["kapp.k14s.io/original"] != Marker || b.Annotations["note"] != "spec" || FindInBundle(b) == nil {
		t.Errorf("the annotations are %v", b.Annotations)
	}
}

func TestBundlesWithinBundlesAreMaskedInLittleTime(t *testing.T) {
	patch := `{"kind":"Secret","data":{"a":"SECRET"}}`
	for range 200 {
		patch = `{"kind":"Bundle","spec":{"overrides":[{"patch":` + patch + `}]}}`
	}
	content, _ := Content(v1alpha1.Content{Overrides: []v1alpha1.Override{{Patch: v1alpha1.Patch{Raw: []byte(patch)}}}})
	if strings.Contains(string(content.Overrides[0].Patch.Raw), "SECRET") {
		t.Error("the innermost Secret is not masked")
	}
}
