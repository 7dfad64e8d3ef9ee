package manifest_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/pkg/manifest"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

func toJSON(t *testing.T, text string) []byte {
	t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(text, "\t", " ")))
	if err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return raw
}

func decode(t *testing.T, text string) map[string]any {
	t.Helper()
	object, err := manifest.Decode(toJSON(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func parse(t *testing.T, resources ...string) ([]manifest.Manifest, field.ErrorList) {
	t.Helper()
	raws := make([]runtime.RawExtension, len(resources))
	for i, text := range resources {
		raws[i].Raw = toJSON(t, text)
	}
	return manifest.Parse(raws, "shop", field.NewPath("resources"))
}

func named(apiVersion, kind, metadata string) string {
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s}}`, apiVersion, kind, metadata)
}

func TestObjectsAreIdentified(t *testing.T) {
	const crd = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: moons.x.io},
		spec: {group: x.io, scope: Cluster, names: {kind: Moon}}}`
	for name, c := range map[string]struct {
		resources []string
		want      string
	}{
		"one kind in two groups": {
			[]string{named("apps/v1", "StatefulSet", "web"), named("x.io/v1", "StatefulSet", "web")},
			"[StatefulSet.apps shop/web StatefulSet.x.io shop/web]",
		},
		"names that would collide if joined": {
			[]string{named("v1", "Pod", "c, namespace: a-b"), named("v1", "Pod", "b-c, namespace: a")},
			"[Pod a-b/c Pod a/b-c]",
		},
		"a cluster-scoped kind with a namespace": {
			[]string{named("rbac.authorization.k8s.io/v1", "ClusterRole", `"system:x", namespace: a`)},
			"[ClusterRole.rbac.authorization.k8s.io system:x]",
		},
		"an instance before its cluster-scoped CRD": {
			[]string{named("x.io/v1", "Moon", "io"), crd},
			"[Moon.x.io io CustomResourceDefinition.apiextensions.k8s.io moons.x.io]",
		},
		"nested and typed Lists": {
			[]string{`{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}]}, {kind: List, items: null}]}`},
			"[ConfigMap shop/a]",
		},
		"a kind that only sounds like a List": {
			[]string{`{apiVersion: x.io/v1, kind: AllowList, metadata: {name: a}, items: [1]}`},
			"[AllowList.x.io shop/a]",
		},
	} {
		manifests, errs := parse(t, c.resources...)
		var ids []manifest.ID
		for _, m := range manifests {
			ids = append(ids, m.ID)
		}
		if got := fmt.Sprint(ids); got != c.want || len(errs) > 0 {
			t.Errorf("%s: got %s and %v, want %s", name, got, errs, c.want)
		}
	}
}

func TestBadObjectsAreRefusedByFieldAndTheRestKept(t *testing.T) {
	for resource, want := range map[string]string{
		`[]`:                                    "resources[1]: Invalid value: not a JSON object",
		`{apiVersion: v1, metadata: {name: a}}`: "resources[1].kind: Required",
		`{apiVersion: v1, kind: Pod}`:           "resources[1].metadata.name: Required",
		`{kind: List, items: [1]}`:              "resources[1].items[0]: Invalid",
		named("a/b/c", "Pod", "a"):              "resources[1].apiVersion: Invalid",
		named("v1", "Pod/status", "a"):          "resources[1].kind: Invalid",
		named("v1", "Pod", "7"):                 "resources[1].metadata.name: Invalid value: must be a string",
		named("v1", "Pod", "../secrets/a"):      "resources[1].metadata.name: Invalid",
		named("v1", "Pod", "a, namespace: A"):   "resources[1].metadata.namespace: Invalid",
		named("v1", "Pod", "a, labels: [a]"):    "resources[1].metadata.labels: Invalid",
		named("x.io/v2", "Moon", "io"):          "already listed at resources[0]",
	} {
		manifests, errs := parse(t, named("x.io/v1", "Moon", "io"), resource)
		if len(errs) != 1 || !strings.Contains(errs[0].Error(), want) || len(manifests) == 0 {
			t.Errorf("%s: got %v beside %d objects, want %q", resource, errs, len(manifests), want)
		}
	}
}

func TestTheObjectLimitCountsTheItemsOfLists(t *testing.T) {
	var items []string
	for i := range manifest.MaxObjects {
		items = append(items, fmt.Sprintf(`{"metadata":{"name":"p%d"}}`, i))
	}
	list := `{apiVersion: v1, kind: PodList, items: [` + strings.Join(items, ",") + `]}`
	if manifests, errs := parse(t, list); len(manifests) != manifest.MaxObjects || len(errs) > 0 {
		t.Errorf("at the limit: %d objects and %v", len(manifests), errs)
	}
	if _, errs := parse(t, list, named("v1", "Pod", "a")); len(errs) != 1 || !strings.Contains(errs[0].Error(), "at most 5000") {
		t.Errorf("past the limit: %v", errs)
	}
}

func TestAllSpellingsShareOneEncodingWithExactNumbers(t *testing.T) {
	got, err := manifest.Canonical([]byte(` { "b" : [ 9007199254740993, 1.0, 1e2, 0.1 ], "a" : "\u0041<" } `))
	if want := `{"a":"A\u003c","b":[9007199254740993,1,100,0.1]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestUndecodableInputIsRefusedAndNeverQuoted(t *testing.T) {
	for _, raw := range []string{``, `null`, `hunter2`, `{"hunter2":1e999}`, `{"a":"hunter2"`, `{} {}`} {
		if _, err := manifest.Decode([]byte(raw)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", raw, err)
		}
	}
}

func TestDepthIsLimitedAndBracketsInStringsDoNotCount(t *testing.T) {
	nested := func(depth int) []byte {
		return []byte(strings.Repeat("[", depth) + `"\\", "\"[[[{{{"` + strings.Repeat("]", depth))
	}
	if _, err := manifest.DecodeValue(nested(manifest.MaxDepth)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := manifest.DecodeValue(nested(manifest.MaxDepth + 1)); !errors.Is(err, manifest.ErrTooDeep) {
		t.Errorf("past the limit: %v", err)
	}
}

func TestAPartLeftOutOfATargetMatchesAnything(t *testing.T) {
	id := manifest.ID{Group: "apps", Kind: "Deployment", Namespace: "shop", Name: "web"}
	for _, target := range []v1alpha1.Target{{}, {Name: "web"}, {Group: ptr.To("apps"), Kind: "Deployment", Namespace: "shop", Name: "web"}} {
		if !id.Matches(target) {
			t.Errorf("%+v does not match", target)
		}
	}
	for _, target := range []v1alpha1.Target{{Group: ptr.To("")}, {Kind: "Pod"}, {Namespace: "a"}, {Kind: "Deployment", Name: "a"}} {
		if id.Matches(target) {
			t.Errorf("%+v matches", target)
		}
	}
}

func TestOnlyWellFormedOwnersAreRead(t *testing.T) {
	for text, want := range map[string]manifest.Owner{
		"Bundle/shop/app": {Namespace: "shop", Name: "app"}, "ClusterBundle/app": {Name: "app"},
		"": {}, "Bundle/app": {}, "Bundle//app": {}, "ClusterBundle/shop/app": {}, "ClusterBundle/": {}, "Pod/shop/app": {},
	} {
		if got, ok := manifest.ParseOwner(text); got != want || ok != (want.Name != "") {
			t.Errorf("%q: got %+v, %v", text, got, ok)
		}
	}
}

func TestPointersKeepTheirEscapes(t *testing.T) {
	const text = "/a~1b/~01/*"
	pointer, err := manifest.ParsePointer(text)
	if err != nil || !slices.Equal(pointer, manifest.Pointer{"a/b", "~1", "*"}) || pointer.String() != text {
		t.Fatalf("got %q, %v", []string(pointer), err)
	}
	if child := pointer[:1].Child("c"); child.String() != "/a~1b/c" || pointer.String() != text {
		t.Errorf("the child is %s, and the pointer has become %s", child, pointer)
	}
	for _, bad := range []string{"", "/", "spec.replicas"} {
		if _, err := manifest.ParsePointer(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func FuzzWhatParsesCanBeDelivered(f *testing.F) {
	for _, seed := range []string{
		`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a","uid":"u","labels":{}},"stringData":{"a":"b"},"data":7}`,
		`{"apiVersion":"v1","kind":"ServiceList","items":[{"metadata":{"name":"a","uid":"u"},"spec":{"ports":[1,{}]}}]}`,
		`{"apiVersion":"batch/v1","kind":"Job","metadata":{"name":"a","uid":"u","annotations":null},"spec":[-0.0,1e21]}`,
		`{"apiVersion":"admissionregistration.k8s.io/v1","kind":"MutatingWebhookConfiguration","metadata":{"name":"a"},"webhooks":[{}]}`,
		`{"a":1e999}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if once, err := manifest.Canonical(raw); err == nil {
			if twice, err := manifest.Canonical(once); err != nil || !bytes.Equal(once, twice) {
				t.Errorf("%s is not canonical: it becomes %s, %v", once, twice, err)
			}
		}
		manifests, _ := manifest.Parse([]runtime.RawExtension{{Raw: raw}}, "shop", field.NewPath("resources"))
		for _, m := range manifests {
			manifest.Clean(m.ID.GroupKind(), m.Content)
			object, err := manifest.Seal(m, marks, nil)
			if err != nil {
				t.Fatal(err)
			}
			sent, err := manifest.Decode(object.Request("uid", "1"))
			if err != nil {
				t.Fatal(err)
			}
			if manifest.Text(sent, "metadata", "name") != m.ID.Name || manifest.Text(sent, "metadata", "uid") != "uid" ||
				manifest.Text(sent, "metadata", "annotations", v1alpha1.AnnotationHash) != object.Hash {
				t.Errorf("%s would be sent as %v", m.ID, sent)
			}
		}
	})
}
