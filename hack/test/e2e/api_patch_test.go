package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-dev/flotilla/hack/test/fleet"
	"github.com/flotilla-dev/flotilla/staging-apis/federation/v1alpha1"
)

// apiPatchSpec sets top-level fields of a spec with a patch of the given type. A nil value removes one.
// An apply states the whole of base too.
func apiPatchSpec(t *testing.T, client dynamic.ResourceInterface, kind, name string, patchType types.PatchType, base, fields map[string]any) map[string]any {
	t.Helper()
	var patch any = map[string]any{"spec": fields}
	switch patchType {
	case types.JSONPatchType:
		var operations []map[string]any
		for key, value := range fields {
			operation := map[string]any{"op": "add", "path": "/spec/" + key, "value": value}
			if value == nil {
				operation = map[string]any{"op": "remove", "path": "/spec/" + key}
			}
			operations = append(operations, operation)
		}
		patch = operations
	case types.ApplyPatchType:
		spec := map[string]any{}
		for _, from := range []map[string]any{base, fields} {
			for key, value := range from {
				if spec[key] = value; value == nil {
					delete(spec, key)
				}
			}
		}
		patch = map[string]any{"apiVersion": v1alpha1.SchemeGroupVersion.String(), "kind": kind, "metadata": map[string]any{"name": name}, "spec": spec}
	}
	body, err := json.Marshal(patch)
	must(t, err)
	object, err := client.Patch(t.Context(), name, patchType, body, metav1.PatchOptions{FieldManager: "e2e", FieldValidation: metav1.FieldValidationStrict})
	must(t, err)
	return object.Object["spec"].(map[string]any)
}

func apiFields(t *testing.T, text string) (fields map[string]any) {
	t.Helper()
	must(t, yaml.UnmarshalStrict([]byte(text), &fields))
	return fields
}

var apiPatchTypes = []types.PatchType{types.JSONPatchType, types.MergePatchType, types.StrategicMergePatchType, types.ApplyPatchType}

// Members that come and go would show in the status of other tests' Bundles, so this test is serial.
func TestDefaultsAreBackAfterEveryKindOfPatch(t *testing.T) {
	const bundle = `
placement: {clusters: [nowhere]}
resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]
adoption: Always
revisionHistoryLimit: 3`
	const bundlePatch = `
adoption: null
revisionHistoryLimit: null
overrides: [{name: o, clusters: [a], patch: {data: {a: b}}}]
replicas: [{weights: [{clusters: [a]}]}]
dependsOn: [{name: other}]
rollout: {stages: [{name: s, clusters: [a]}]}`
	const bundleWant = `
adoption: Never
revisionHistoryLimit: 10
overrides: [{name: o, clusters: [a], target: {}, type: Strategic, patch: {data: {a: b}}}]
replicas: [{target: {}, strategy: Weighted, weights: [{clusters: [a], weight: 1}]}]
dependsOn: [{name: other, kind: %s}]
rollout: {stages: [{name: s, clusters: [a], maxUnavailable: 25%%}], progressDeadline: 10m0s, onFailure: Pause}`
	for _, c := range []struct {
		kind               string
		client             dynamic.ResourceInterface
		base, patch, wants string
	}{
		{"Bundle", shared.bundles(shared.namespace(t)), bundle, bundlePatch, fmt.Sprintf(bundleWant, "Bundle")},
		{"ClusterBundle", shared.bundles(""), bundle + "\ndefaultNamespace: x", bundlePatch + "\ndefaultNamespace: null",
			fmt.Sprintf(bundleWant, "ClusterBundle") + "\ndefaultNamespace: default"},
		// The taint keeps away what other tests have left behind.
		{"MemberCluster", shared.Host.Dynamic.Resource(v1alpha1.SchemeGroupVersion.WithResource("memberclusters")),
			"{kubeconfigSecretRef: {name: none, key: k}, deletionPolicy: Delete, taints: [{key: e2e.flotilla.dev/absent, effect: NoSchedule}]}",
			`{kubeconfigSecretRef: {name: none, key: ""}, deletionPolicy: null}`,
			"{kubeconfigSecretRef: {name: none, key: kubeconfig}, deletionPolicy: Orphan}"},
	} {
		for _, patchType := range apiPatchTypes {
			t.Run(c.kind+" "+string(patchType), func(t *testing.T) {
				name, base := uniqueName(t), apiFields(t, c.base)
				apiPatchSpec(t, c.client, c.kind, name, types.ApplyPatchType, base, nil)
				spec := apiPatchSpec(t, c.client, c.kind, name, patchType, base, apiFields(t, c.patch))
				must(t, c.client.Delete(t.Context(), name, metav1.DeleteOptions{}))
				for key, want := range apiFields(t, c.wants) {
					if got := spec[key]; fmt.Sprint(got) != fmt.Sprint(want) {
						t.Errorf("spec.%s is %v, want %v", key, got, want)
					}
				}
				waitNotFound(t, c.client, name)
			})
		}
	}
}

func TestAnOverridesPatchIsReplacedWholeAndKeepsItsNulls(t *testing.T) {
	t.Parallel()
	bundles := shared.bundles(shared.namespace(t))
	base := apiFields(t, "{placement: {clusters: [nowhere]}, resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]}")
	for i, patchType := range apiPatchTypes {
		name := fmt.Sprint("b", i)
		apiPatchSpec(t, bundles, "Bundle", name, types.ApplyPatchType, base, nil)
		for _, override := range []string{
			"type: Merge, patch: {data: {a: b, gone: null}}",
			"type: Merge, patch: {data: {c: d}, binaryData: null}",
			"type: JSON, patch: [{op: remove, path: /data}]",
			"type: JSON, patch: [{op: add, path: /data, value: null}]",
			"type: Strategic, patch: {data: {$patch: replace}}",
			"type: Merge, patch: {data: {}}",
		} {
			fields := apiFields(t, "overrides: [{name: o, clusters: [a], target: {}, "+override+"}]")
			spec := apiPatchSpec(t, bundles, "Bundle", name, patchType, base, fields)
			if diff := cmp.Diff(fields["overrides"], spec["overrides"]); diff != "" {
				t.Errorf("%s (-want +got):\n%s", patchType, diff)
			}
		}
	}
}

func TestClientSideApplyStoresWhatWasWrittenOrIsRefused(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	for _, overrides := range []string{
		"null",
		"[{name: o, type: Merge, patch: {data: {a: null}}}]",
		"[{name: o, type: Strategic, patch: {data: {a: null}, binaryData: {$patch: replace}}}]",
		"[{name: o, type: Merge, patch: {data: {c: d, gone: null}}}]",
		"[{name: p, type: JSON, patch: [{op: remove, path: /data}]}, {name: o, type: Merge, patch: {data: {a: null}}}]",
		"[{name: p, type: JSON, patch: [{op: add, path: /data, value: null}]}, {name: o, type: Merge, patch: {data: {}}}]",
		"[{name: p, type: Strategic, patch: {spec: {containers: [{name: a, $patch: delete}]}}}]",
		"[{name: p, type: Strategic, patch: {spec: {$patch: replace, a: b}}}, {name: q, type: Merge, patch: {data: {a: null}}}]",
	} {
		overrides = strings.ReplaceAll(overrides, "type:", "clusters: [a], target: {}, type:")
		_, err := fleet.Kubectl(t.Context(), shared.Host.Kubeconfig, `
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata: {name: b}
spec:
  placement: {clusters: [nowhere]}
  resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}]
  overrides: `+overrides, "apply", "-f", "-", "-n", namespace)
		// Whether kubectl sends a directive on depends on what else changed.
		if strings.Contains(overrides, "$patch") && strings.Contains(fmt.Sprint(err), "use kubectl apply --server-side") {
			continue
		}
		must(t, err)
		b, err := shared.bundles(namespace).Get(t.Context(), "b", metav1.GetOptions{})
		must(t, err)
		if diff := cmp.Diff(apiFields(t, "overrides: "+overrides)["overrides"], b.Object["spec"].(map[string]any)["overrides"]); diff != "" {
			t.Errorf("%s (-want +got):\n%s", overrides, diff)
		}
	}
}

func TestOnlyAChangeOfMeaningMakesAGenerationOrARevision(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	bundles := shared.api.Bundles(namespace)
	created := apiCreate(t, namespace, "b", apiSpec(`{ "metadata": {"name": "a"}, "kind": "K", "apiVersion": "x.io/v1", "n": 9007199254740993, "s": "<\u0061>" }`))
	if want := `{"apiVersion":"x.io/v1","kind":"K","metadata":{"name":"a"},"n":9007199254740993,"s":"\u003ca\u003e"}`; string(created.Spec.Resources[0].Raw) != want {
		t.Errorf("stored %s, want %s", created.Spec.Resources[0].Raw, want)
	}
	for _, c := range []struct {
		patchType            types.PatchType
		patch                string
		generation, revision int64
	}{
		{types.JSONPatchType, `[{"op":"add","path":"/metadata/labels","value":{"a":"1"}}]`, 1, 1},
		{types.MergePatchType, `{"metadata":{"labels":{"a":"2"},"finalizers":null},"status":{"revision":7}}`, 1, 1},
		{types.StrategicMergePatchType, `{"metadata":{"labels":{"a":"3"}}}`, 1, 1},
		{types.ApplyPatchType, `{"apiVersion":"federation.flotilla.dev/v1alpha1","kind":"Bundle","metadata":{"name":"b","labels":{"b":"4"}}}`, 1, 1},
		{types.MergePatchType, `{"spec":{"adoption":"Always"}}`, 2, 1},
		{types.JSONPatchType, `[{"op":"replace","path":"/spec/resources/0/s","value":"b"}]`, 3, 2},
	} {
		b, err := bundles.Patch(t.Context(), "b", c.patchType, []byte(c.patch), metav1.PatchOptions{FieldManager: "e2e"})
		must(t, err)
		if b.Generation != c.generation || b.Status.Revision != c.revision || !slices.Contains(b.Finalizers, v1alpha1.Finalizer) {
			t.Errorf("after %s: generation %d, revision %d, finalizers %v", c.patch, b.Generation, b.Status.Revision, b.Finalizers)
		}
		if ready := meta.FindStatusCondition(b.Status.Conditions, v1alpha1.ConditionReady); ready.ObservedGeneration != b.Generation || ready.Status != metav1.ConditionFalse {
			t.Errorf("after %s: Ready is %+v", c.patch, ready)
		}
	}
}

func TestApplyingTheSameBundleAgainChangesNothing(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	// The stage gets a default that the apply lacks, so only the defaulted result shows that nothing changed.
	const spec = `{placement: {clusters: [nowhere]}, rollout: {stages: [{name: s, clusters: [a]}]}, resources: [{kind: K, apiVersion: x.io/v1, metadata: {name: a}}]}`
	shared.applyBundle(t, namespace, "b", spec)
	before := apiGet(t, namespace, "b")
	eventually(t, func() error {
		if time.Since(before.ManagedFields[0].Time.Time) < time.Second {
			return fmt.Errorf("a new timestamp would be the same as %s", before.ManagedFields[0].Time)
		}
		return nil
	})
	shared.applyBundle(t, namespace, "b", spec)
	after := apiGet(t, namespace, "b")
	before.ResourceVersion = after.ResourceVersion // The controller writes status.
	if diff := cmp.Diff(before.ObjectMeta, after.ObjectMeta); diff != "" {
		t.Errorf("(-before +after):\n%s", diff)
	}
}

func TestAStatusWriteNeedsNoSpecAndChangesNothingElse(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	created := apiCreate(t, namespace, "b", apiSpec(apiConfigMap("a", "b")))
	var written *v1alpha1.Bundle
	must(t, retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		b := apiGet(t, namespace, "b")
		b.Status.Summary.Placed, b.Status.Revision = 7, 7
		written, err = shared.api.Bundles(namespace).UpdateStatus(t.Context(), &v1alpha1.Bundle{
			ObjectMeta: metav1.ObjectMeta{Name: "b", ResourceVersion: b.ResourceVersion, Labels: map[string]string{"a": "b"}}, Status: b.Status,
		}, metav1.UpdateOptions{})
		return err
	}))
	if written.Status.Summary.Placed != 7 || written.Status.Revision != 1 {
		t.Errorf("status is %+v, want 7 placed and revision 1", written.Status)
	}
	created.ResourceVersion, created.Status = written.ResourceVersion, written.Status
	if diff := cmp.Diff(created, written); diff != "" {
		t.Errorf("(-before +after):\n%s", diff)
	}

	status := &unstructured.Unstructured{Object: apiFields(t, "{metadata: {name: b}, status: {summary: {ready: 5}}}")}
	status.SetGroupVersionKind(v1alpha1.SchemeGroupVersion.WithKind("Bundle"))
	applied, err := shared.bundles(namespace).ApplyStatus(t.Context(), "b", status, metav1.ApplyOptions{FieldManager: "e2e"})
	must(t, err)
	if ready, _, _ := unstructured.NestedInt64(applied.Object, "status", "summary", "ready"); ready != 5 || len(applied.GetManagedFields()) != 1 {
		t.Errorf("after an apply: %d ready, managed fields %v", ready, applied.GetManagedFields())
	}
}

func TestCascadeOrphanOutlastsItsFinalizer(t *testing.T) {
	t.Parallel()
	namespace := shared.namespace(t)
	bundles, b := shared.api.Bundles(namespace), apiBundle("b", apiSpec(apiConfigMap("a", "b")))
	b.Finalizers = []string{"e2e.flotilla.dev/keep"}
	_, err := bundles.Create(t.Context(), b, metav1.CreateOptions{})
	must(t, err)
	kubectl(t, shared.Host, "delete", "-n", namespace, "fb", "b", "--cascade=orphan", "--wait=false")
	// This is what deleting the namespace does, and it takes the orphan finalizer off.
	kubectl(t, shared.Host, "delete", "-n", namespace, "fb", "b", "--cascade=background", "--wait=false")
	if b = apiGet(t, namespace, "b"); b.Spec.DeletionPolicy != v1alpha1.DeletionOrphan || slices.Contains(b.Finalizers, metav1.FinalizerOrphanDependents) {
		t.Errorf("the policy is %s, with finalizers %v", b.Spec.DeletionPolicy, b.Finalizers)
	}
	kubectl(t, shared.Host, "patch", "-n", namespace, "fb", "b", "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	waitNotFound(t, shared.bundles(namespace), "b")
}
