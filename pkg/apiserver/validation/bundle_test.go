package validation

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

const (
	validSpec = `{placement: {clusterSelector: {}}, resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}`
	configMap = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}`
)

// bundleWith returns a defaulted Bundle named web, whose top-level spec fields are those given, or else valid.
func bundleWith(t testing.TB, namespace, fields string) *v1alpha1.Bundle {
	t.Helper()
	spec := map[string]any{}
	for _, text := range []string{validSpec, "{" + fields + "}"} {
		var layer map[string]any
		unmarshal(t, text, &layer)
		for key, value := range layer {
			spec[key] = value
		}
	}
	text, err := yaml.Marshal(spec)
	if err != nil {
		t.Fatal(err)
	}
	b := &v1alpha1.Bundle{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"}}
	unmarshal(t, string(text), &b.Spec)
	if namespace == "" {
		v1alpha1.SetObjectDefaults_ClusterBundle((*v1alpha1.ClusterBundle)(b))
	} else {
		v1alpha1.SetObjectDefaults_Bundle(b)
	}
	return b
}

func unmarshal(t testing.TB, text string, into any) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), into); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
}

// wantPaths checks the paths of the errors, given with spaces between them.
func wantPaths(t *testing.T, input string, errs field.ErrorList, want string) {
	t.Helper()
	var paths []string
	for _, err := range errs {
		paths = append(paths, err.Field)
	}
	if got := strings.Join(slices.Compact(paths), " "); got != want {
		t.Errorf("%.200s:\n got errors at %q\nwant errors at %q\n%v", input, got, want, errs)
	}
}

func TestBundleErrorsNameTheirField(t *testing.T) {
	for fields, want := range map[string]string{
		``: "",
		`resources: null, fromHost: [{apiVersion: v1, kind: Secret, labelSelector: {}}, {apiVersion: v1, kind: Secret, namespace: shop, name: a}]`:  "",
		`resources: [{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: a}}, {apiVersion: x.io/v1, kind: StatefulSet, metadata: {name: a}}]`: "",

		`resources: []`: "spec.resources",
		`resources: [{apiVersion: v1, kind: List, items: []}]`: "spec.resources",
		`resources: [null]`: "spec.resources[0]",
		`resources: [{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Pod}]}]`:       "spec.resources[0].items[0].metadata.name",
		`resources: [{apiVersion: v1, kind: Node, metadata: {name: a}}]`:                        "spec.resources[0].kind",
		`resources: [{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: kube-system}}]`: "spec.resources[0].metadata.namespace",
		`defaultNamespace: shop`: "spec.defaultNamespace",

		`fromHost: [{name: a}]`:                                                                                         "spec.fromHost[0].apiVersion spec.fromHost[0].kind",
		`fromHost: [{apiVersion: v1, kind: Secret}]`:                                                                    "spec.fromHost[0]",
		`fromHost: [{apiVersion: v1, kind: Secret, name: a/b}]`:                                                         "spec.fromHost[0].name",
		`fromHost: [{apiVersion: v1, kind: Secret, name: a, labelSelector: {}}]`:                                        "spec.fromHost[0].labelSelector",
		`fromHost: [{apiVersion: v1, kind: Secret, name: a, namespace: other}]`:                                         "spec.fromHost[0].namespace",
		`fromHost: [{apiVersion: v1, kind: Namespace, name: a}]`:                                                        "spec.fromHost[0].kind",
		`fromHost: [{apiVersion: v1, kind: ConfigMap, name: a}]`:                                                        "spec.fromHost[0]",
		`fromHost: [{apiVersion: v1, kind: Secret, name: a}, {apiVersion: v1, kind: Secret, name: a, namespace: shop}]`: "spec.fromHost[1]",

		`overrides: [{name: a, clusters: [a], patch: {a: b}}, {name: a, clusters: [a], patch: {a: b}}]`:    "spec.overrides[1].name",
		`overrides: [{type: Other, target: {group: "a b"}}]`:                                               "spec.overrides[0].name spec.overrides[0] spec.overrides[0].target.group spec.overrides[0].type",
		`overrides: [{name: a, clusters: [a]}]`:                                                            "spec.overrides[0].patch",
		`overrides: [{name: a, clusters: [a], type: JSON, patch: {a: b}}]`:                                 "spec.overrides[0].patch",
		`health: [{kind: Pod, healthy: "object."}]`:                                                        "spec.health[0].healthy",
		`substitute: true, resources: [{apiVersion: v1, kind: Pod, metadata: {name: a}, x: "${{ 1 + }}"}]`: "spec.resources[0].x",

		`placement: {clusters: []}`:                                                  "spec.placement",
		`placement: {clusters: [a], clusterSelector: {}}`:                            "spec.placement.clusterSelector",
		`placement: {clusters: [a, A, a]}`:                                           "spec.placement.clusters[1] spec.placement.clusters[2]",
		`placement: {clusterSelector: {matchExpressions: [{key: a, operator: In}]}}`: "spec.placement.clusterSelector.matchExpressions[0].values",
		`placement: {clusters: [a], count: 0, failoverAfter: 0s}`:                    "spec.placement.count spec.placement.failoverAfter",
		`placement: {clusters: [a], spreadBy: ["a b"]}`:                              "spec.placement.spreadBy[0] spec.placement.count",
		`placement: {clusters: [a], maxWithdrawals: 0}`:                              "",
		`placement: {clusters: [a], maxWithdrawals: 100%}`:                           "",
		`placement: {clusters: [a], maxWithdrawals: 101%}`:                           "spec.placement.maxWithdrawals",
		`placement: {clusters: [a], maxWithdrawals: "5"}`:                            "spec.placement.maxWithdrawals",
		`placement: {clusters: [a], maxWithdrawals: -1}`:                             "spec.placement.maxWithdrawals",
		`placement: {clusters: [a], tolerations: [{operator: Exists}, {}, {key: a, operator: Exists, value: b}, {key: a, effect: Never}]}`: "spec.placement.tolerations[1].key spec.placement.tolerations[2].value spec.placement.tolerations[3].effect",

		`replicas: [{strategy: Capacity, weights: [{clusters: [a]}]}, {strategy: Other}]`:   "spec.replicas[0].weights spec.replicas[1].strategy",
		`replicas: [{weights: [{clusters: [a], weight: -1, min: 2, max: 1}, {weight: 0}]}]`: "spec.replicas[0].weights[0].weight spec.replicas[0].weights[0].max spec.replicas[0].weights[1]",

		`dependsOn: [{name: web, kind: ClusterBundle}, {name: db}]`:            "",
		`dependsOn: [{name: web}, {name: a, kind: Pod}, {name: b}, {name: b}]`: "spec.dependsOn[0].name spec.dependsOn[1].kind spec.dependsOn[3]",

		`rollout: {}`: "",
		`rollout: {stages: [{name: rest, clusters: [a]}, {name: a}, {name: a, clusters: [a]}]}`: "spec.rollout.stages[0].name spec.rollout.stages[1] spec.rollout.stages[2].name",
		`rollout: {stages: [{name: a, clusters: [a], maxUnavailable: x, soak: -1s}]}`:           "spec.rollout.stages[0].maxUnavailable spec.rollout.stages[0].soak",
		`rollout: {progressDeadline: 0s, onFailure: Panic}`:                                     "spec.rollout.progressDeadline spec.rollout.onFailure",

		`drift: {ignore: [{paths: [/spec/replicas, /metadata/labels/team, /metadata/name/x]}]}`: "",
		`drift: {mode: Other, ignore: [{}]}`:                                                    "spec.drift.mode spec.drift.ignore[0].paths",
		`drift: {ignore: [{paths: [spec, /kind, "/*", /metadata/labels]}]}`:                     "spec.drift.ignore[0].paths[0] spec.drift.ignore[0].paths[1] spec.drift.ignore[0].paths[2] spec.drift.ignore[0].paths[3]",
		`drift: {ignore: [{paths: ["/metadata/*/flotilla.dev~1owner"]}]}`:                       "spec.drift.ignore[0].paths[0]",
		`adoption: Maybe, deletionPolicy: Keep, revisionHistoryLimit: -1`:                       "spec.adoption spec.deletionPolicy spec.revisionHistoryLimit",

		"dependsOn: [" + strings.Repeat("{},", maxItems+1) + "]":         "spec.dependsOn",
		"fromHost: [" + strings.Repeat("{},", maxHostReferences+1) + "]": "spec.fromHost",
		"overrides: [" + strings.Repeat("{},", maxRules+1) + "]":         "spec.overrides",
	} {
		errs, _ := Bundle(nil, bundleWith(t, "shop", fields))
		wantPaths(t, fields, errs, want)
	}
}

func TestAClusterBundleMayDeliverAnywhere(t *testing.T) {
	for fields, want := range map[string]string{
		`resources: [{apiVersion: v1, kind: Node, metadata: {name: a}}, {apiVersion: v1, kind: Pod, metadata: {name: a, namespace: kube-system}}]`: "",
		`fromHost: [{apiVersion: v1, kind: ConfigMap, namespace: other, name: a}]`:                                                                 "",
		`fromHost: [{apiVersion: v1, kind: ConfigMap, namespace: default, name: a}]`:                                                               "spec.fromHost[0]",
		`defaultNamespace: Not_One`:                         "spec.defaultNamespace",
		`dependsOn: [{name: a, kind: Bundle}, {name: web}]`: "spec.dependsOn[0].kind spec.dependsOn[1].name",
	} {
		errs, _ := Bundle(nil, bundleWith(t, "", fields))
		wantPaths(t, fields, errs, want)
	}
}

func TestABundleNeedsAShortNameAndAnOrdinaryNamespace(t *testing.T) {
	b := bundleWith(t, "kube-public", "")
	b.Name = strings.Repeat("a", MaxNameLength+1)
	errs, _ := Bundle(nil, b)
	wantPaths(t, b.Name, errs, "metadata.name metadata.namespace")
}

func TestAStoredBundleThatBreaksRulesCanStillBeOrphanedAndFinalized(t *testing.T) {
	old := bundleWith(t, "shop", "placement: {}")
	old.Spec.Resources = []runtime.RawExtension{{Raw: []byte(noise(2 * MaxStoredBytes))}}
	old.Finalizers = []string{v1alpha1.Finalizer}
	b := old.DeepCopy()
	b.Finalizers, b.Spec.Suspend, b.Spec.DeletionPolicy = nil, true, v1alpha1.DeletionOrphan
	errs, _ := BundleUpdate(nil, b, old)
	wantPaths(t, "the ways out", errs, "")

	b.Spec.DeletionPolicy, b.Annotations = "Keep", map[string]string{"a": "b"}
	errs, _ = BundleUpdate(nil, b, old)
	wantPaths(t, "more metadata", errs, "spec.deletionPolicy spec")
}

func TestAnUpdateIsCheckedWhereItChanges(t *testing.T) {
	old := bundleWith(t, "shop", "")
	for fields, want := range map[string]string{`placement: {}`: "spec.placement", `resources: []`: "spec.resources", `adoption: Always`: ""} {
		errs, _ := BundleUpdate(nil, bundleWith(t, "shop", fields), old)
		wantPaths(t, fields, errs, want)
	}
	if _, warnings := BundleUpdate(nil, bundleWith(t, "shop", `replicas: [{target: {name: typo}}]`), old); len(warnings) != 1 {
		t.Errorf("a new rule that matches nothing got the warnings %q", warnings)
	}
}

func TestWarningsPointAtLikelyMistakes(t *testing.T) {
	_, warnings := Bundle(nil, bundleWith(t, "shop", `
resources: [{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: Yg==}}, {apiVersion: v1, kind: Secret, metadata: {name: empty}}],
fromHost: [{apiVersion: v1, kind: ConfigMap, labelSelector: {}}],
overrides: [{name: a, clusters: [a], target: {kind: ConfigMap, name: any}, patch: {a: b}}, {name: b, clusters: [a], target: {kind: Pod}, patch: {a: b}}],
replicas: [{target: {kind: ConfigMap}}],
drift: {ignore: [{target: {name: s}, paths: [/a]}, {target: {group: apps}, paths: [/a]}]}`))
	want := []string{
		"spec.resources[0]: this Bundle, its revisions and its backups store Secret shop/s; keep it in the host and name it in spec.fromHost",
		"spec.overrides[1].target: matches no listed object",
		"spec.replicas[0].target: matches no listed object",
		"spec.drift.ignore[1].target: matches no listed object",
	}
	if diff := cmp.Diff(want, warnings); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestScreeningLeavesOnlyWhatParses(t *testing.T) {
	for raw, want := range map[string]string{
		" " + configMap: "",
		`{"a":1e308,"b":"1e999","c":"\"[","d":true}`: "",
		`{"a":1e999}`:                            "out of range",
		`{"a":-1.5E+999}`:                        "out of range",
		`{"a":` + strings.Repeat("9", 400) + `}`: "out of range",
		`{"a":`:                                  "not valid JSON",
		`"{}"`:                                   "not a JSON object",
		strings.Repeat("[", 101):                 "levels deep",
		`{"a":"` + strings.Repeat(" ", MaxContentBytes) + `"}`: "8 MiB",
		`{"a":` + strings.Repeat(" ", MaxContentBytes) + `1}`:  "",
	} {
		c := v1alpha1.Content{Resources: []runtime.RawExtension{{Raw: []byte(raw)}}}
		Screen(&c, specPath)
		errs := Screened(c.DeepCopy())
		if (want == "") != (errs == nil) || !strings.Contains(fmt.Sprint(errs), want) {
			t.Errorf("%.50s: got %v, want %q", raw, errs, want)
		}
	}
}

// FuzzBundle holds that no input panics, that screened content survives the conversion that the field manager makes, and that answers are small.
func FuzzBundle(f *testing.F) {
	f.Add([]byte(configMap), []byte(`{"data":{"a":"${{ cluster.name }}"}}`), "/spec/*", false)
	f.Add([]byte(`{"apiVersion":"v1","kind":"SecretList","items":[{"metadata":{"name":"a"}},3]}`), []byte(`[{"op":"copy","from":"/data","path":"/a"}]`), "", true)
	f.Add([]byte(`{"a":1e999}`), []byte{0xd9, 0xd9, 0xf7}, "/", true)
	base := bundleWith(f, "shop", `substitute: true, overrides: [{name: a, clusters: [a]}], drift: {ignore: [{paths: [/a]}]}`)
	f.Fuzz(func(t *testing.T, resource, patch []byte, pointer string, jsonPatch bool) {
		b := base.DeepCopy()
		b.Spec.Resources[0].Raw, b.Spec.Overrides[0].Patch.Raw, b.Spec.Drift.Ignore[0].Paths[0] = resource, patch, pointer
		if jsonPatch {
			b.Spec.Overrides[0].Type = v1alpha1.PatchJSON
		}
		Screen(&b.Spec.Content, specPath)
		if _, err := runtime.DefaultUnstructuredConverter.ToUnstructured(b); err != nil {
			t.Errorf("screened content does not convert: %v", err)
		}
		if errs, warnings := Bundle(nil, b); len(errs) > maxErrors+1 || len(warnings) > maxWarnings+1 {
			t.Errorf("got %d errors and %d warnings", len(errs), len(warnings))
		}
	})
}
